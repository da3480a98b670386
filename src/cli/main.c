/* The entry point, apart from the rest so that unit tests can link all of that. */
#include "cli/cli.h"

int main(int argc, char **argv)
{
    return cli_main(argc, argv);
}
