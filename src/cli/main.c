#include <stdio.h>

int main(void)
{
    puts("coracle " CORACLE_VERSION);
    return 0;
}
