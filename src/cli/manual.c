/* coracle manual: the manual page, in roff, made from the table of commands. */
#include "cli/cli.h"

#include <stdio.h>

static const char opening[] =
    ".TH CORACLE 1 \"\" \"coracle " CORACLE_VERSION "\"\n"
    ".SH NAME\ncoracle \\- Kubernetes as one small program\n"
    ".SH SYNOPSIS\n.B coracle\n.IR COMMAND \" [\" ARGUMENTS \"] [\" OPTIONS ]\n"
    ".SH DESCRIPTION\n"
    "coracle runs Kubernetes clusters on this machine: the API server, controllers, scheduler, real containers,\n"
    "Services and DNS. kubectl, Helm and operators use them unchanged.\n"
    "Options may stand before or after the command.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B CORACLE_HOME\nWhere clusters and images are kept; by default\n.IR \\(ti/.local/share/coracle .\n"
    ".TP\n.B KUBECONFIG\nThe file that gets a cluster's context; by default\n.IR \\(ti/.kube/config .\n"
    ".TP\n.B CORACLE_DEBUG\nIf set when a cluster starts, its server logs each request.\n"
    ".TP\n.B NO_COLOR\nIf set, output has no colour.\n"
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nFine.\n"
    ".TP\n.B 1\nThe command failed, or something is wrong with the cluster.\n"
    ".TP\n.B 2\nBad usage or unreadable input.\n"
    ".SH SEE ALSO\n.BR kubectl (1),\n.BR subuid (5)\n";

/* Text that roff prints as it is, and that can be pasted into a shell. */
static const char *escaped(const char *text)
{
    static const char *const replacements[][2] = {
        { "\\", "\\e" },   { "-", "\\-" },   { "'", "\\(aq" },    { "`", "\\(ga" },
        { "\"", "\\(dq" }, { "~", "\\(ti" }, { "\n.", "\n\\&." },
    };
    GString *out = g_string_append(scratch_buffer(), text);
    for (size_t i = 0; i < COUNT(replacements); i++)
        g_string_replace(out, replacements[i][0], replacements[i][1], 0);
    return str_cat("\\&", out->str);
}

static void print_command(const Command *command)
{
    printf(".SS \"%s\"\n",
           escaped(str_trim(strf("coracle %s %s", command->name, str_or(command->usage, "")))));
    printf("%s.\n", escaped(strf("%c%s", g_ascii_toupper(command->summary[0]), command->summary + 1)));
    if (command->details)
        puts(escaped(command->details));
    for (const Option *option = command->options; option && option->name; option++) {
        const char *letter = option->letter ? strf("-%c, ", option->letter) : "";
        printf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", escaped(strf("%s--%s", letter, option->name)),
               escaped(str_or(option->value, "")), escaped(option->help));
    }
    printf(".PP\n.RS 4\n.EX\n%s\n.EE\n.RE\n", escaped(command->example));
}

static int manual(const Invocation *call, Error *err)
{
    fputs(opening, stdout);
    for (const Command *const *command = cli_commands; *command; command++)
        print_command(*command);
    fputs(closing, stdout);
    return 0;
}

const Command command_manual = {
    .name = "manual",
    .summary = "print the manual page, for man",
    .example = "coracle manual | man -l -",
    .run = manual,
};
