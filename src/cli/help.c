/* Help and suggestions, made from the table of commands. */
#include "cli/cli.h"

#include <stdio.h>

static void heading(const char *title)
{
    printf(cli_colour(STDOUT_FILENO) ? "\n\033[1m%s\033[0m\n" : "\n%s\n", title);
}

static void print_indented(const char *lines)
{
    STR_EACH (line, str_split(lines, "\n"))
        printf("  %s\n", line);
}

void cli_help_command(const Command *command)
{
    printf("coracle %s: %s\n", command->name, command->summary);
    heading("Usage:");
    print_indented(str_trim(strf("coracle %s %s", command->name, str_or(command->usage, ""))));
    if (command->details)
        printf("\n%s\n", command->details);

    DocList rows = { 0 };
    for (const Option *option = command->options; option && option->name; option++) {
        const char *letter = option->letter ? strf("-%c,", option->letter) : "";
        const char *form = strf("  %3s --%s %s", letter, option->name, str_or(option->value, ""));
        doc_list_add(&rows, doc_build("[%s, %s]", form, option->help));
    }
    if (rows.len) {
        heading("Options:");
        cli_table(rows);
    }
    heading("Example:");
    print_indented(command->example);
}

void cli_help_overview(const char *group)
{
    DocList rows = { 0 };
    const char *example = NULL;
    for (const Command *const *command = cli_commands; *command; command++) {
        if (group && !str_starts((*command)->name, str_cat(group, " ")))
            continue;
        doc_list_add(&rows, doc_build("[%s, %s]", str_cat("  ", (*command)->name), (*command)->summary));
        example = str_or(example, (*command)->example);
    }
    puts("coracle: Kubernetes as one small program");
    heading("Usage:");
    print_indented("coracle COMMAND [ARGUMENTS] [OPTIONS]");
    heading("Commands:");
    cli_table(rows);
    heading("Example:");
    print_indented(example);
    puts("\n`coracle COMMAND --help` says more about each.");
}

/* How many insertions, deletions, changes and swaps of neighbours turn `a` into `b`. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strlen(a) + 1, width = strlen(b) + 1;
    size_t *cost = scratch_new(size_t, rows * width);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < width; j++) {
            size_t at = i * width + j;
            if (!i || !j) {
                cost[at] = i + j;
                continue;
            }
            cost[at] =
                MIN(MIN(cost[at - 1], cost[at - width]) + 1, cost[at - width - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[at] = MIN(cost[at], cost[at - 2 * width - 2] + 1);
        }
    }
    return cost[rows * width - 1];
}

const char *cli_suggestion(const char *word, StrList choices)
{
    const char *typed = str_lower(str_copy_n(word, MIN(strlen(word), 64))), *best = NULL;
    size_t len = strlen(typed), limit = len > 4 ? 3 : 2;
    STR_EACH (choice, choices) {
        size_t distance = edit_distance(typed, choice);
        if (len > 2 && str_starts(choice, typed))
            distance = MIN(distance, 1);
        if (distance < limit) {
            best = choice;
            limit = distance;
        }
    }
    return best ? strf("; did you mean \"%s\"?", best) : "";
}
