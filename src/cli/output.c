/* What commands print: messages and tables. Names and errors come from files and servers, so nothing in them
 * reaches the terminal as a control sequence. */
#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>

const char *cli_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = scratch_buffer();
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character) && character != '\n' && character != '\t')
            g_string_append_printf(out, "\\x%02x", character);
        else
            g_string_append_unichar(out, character);
    }
    return out->str;
}

bool cli_colour(int fd)
{
    return isatty(fd) && str_empty(getenv("NO_COLOR")) && !str_eq(getenv("TERM"), "dumb");
}

void cli_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s\n", cli_printable(strfv(format, args)));
    va_end(args);
}

void cli_table(DocList rows)
{
    size_t columns = 0;
    FOR_EACH (row, rows)
        columns = MAX(columns, row->len);
    long *widths = scratch_new(long, columns);
    FOR_EACH (row, rows)
        DOC_EACH (cell, row, "")
            widths[cell_index] = MAX(widths[cell_index], g_utf8_strlen(cli_printable(doc_str(cell, "")), -1));

    FOR_EACH (row, rows) {
        DOC_EACH (cell, row, "") {
            const char *text = cli_printable(doc_str(cell, ""));
            long padding = cell_index + 1 < row->len ? widths[cell_index] - g_utf8_strlen(text, -1) + 3 : 0;
            printf("%s%*s", text, (int)padding, "");
        }
        putchar('\n');
    }
}
