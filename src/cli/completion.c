/* coracle completion. Each shell's script only passes the words typed so far back to this command, which
 * answers from the table of commands. Where it has no answer, the shell offers files. */
#include "base/fs.h"
#include "cli/parse.h"
#include "cluster/home.h"

#include <stdio.h>

static const char *const scripts[][2] = {
    { "bash",
      "_coracle() {\n"
      "    mapfile -t COMPREPLY < <(\"$1\" completion -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null | cut -f1)\n"
      "}\n"
      "complete -o default -F _coracle coracle\n" },
    { "zsh",
      "#compdef coracle\n"
      "_coracle() {\n"
      "    local -a found=(${(f)\"$($words[1] completion -- \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
      "    found=(\"${(@)found/$'\\t'/:}\")\n"
      "    if (($#found)); then _describe coracle found; else _files; fi\n"
      "}\n"
      "if [[ $funcstack[1] == _coracle ]]; then _coracle; else compdef _coracle coracle; fi\n" },
    { "fish", "function __coracle_complete\n"
              "    set -l words (commandline -opc)\n"
              "    set -l current (commandline -ct)\n"
              "    $words[1] completion -- $words[2..] \"$current\" 2>/dev/null | string match '*'\n"
              "end\n"
              "complete -c coracle -f -n '__coracle_complete >/dev/null' -a '(__coracle_complete)'\n" },
};

static void offer(const char *typed, const char *word, const char *description)
{
    if (str_starts(word, typed))
        printf("%s\t%s\n", word, description);
}

/* The next word of each command that starts with `before`, which is "" or a word and a space. */
static void offer_commands(const char *typed, const char *before)
{
    StrList groups = { 0 };
    for (const Command *const *command = cli_commands; *command; command++) {
        const char *rest = str_after((*command)->name, before), *group, *second;
        if (!rest)
            continue;
        if (!str_cut(rest, " ", &group, &second))
            offer(typed, rest, (*command)->summary);
        else
            str_list_add(&groups, group);
    }
    STR_EACH (group, str_list_sorted(groups))
        offer(typed, group, strf("the %s commands", group));
}

static void offer_clusters(const char *typed)
{
    const char *home = NULL;
    StrList names = { 0 };
    if (home_open(&home, NULL) == 0)
        home_list(home, &names, NULL);
    STR_EACH (name, names)
        offer(typed, str_printable(name), "a cluster");
}

static void complete(StrList words)
{
    const char *typed = words.items[--words.len], *before = "";
    const Command *command = NULL;
    size_t arguments = 0;
    for (size_t i = 0; i < words.len; i++) {
        const char *word = words.items[i];
        if (str_in(word, "--", "="))
            return; /* the second is how bash splits --option=VALUE */
        if (word[0] == '-') {
            if (cli_option_takes_next_word(word) && ++i == words.len)
                return;
        } else if (command) {
            arguments++;
        } else if (!str_eq(word, "help") && !(command = cli_command_named(str_cat(before, word)))) {
            before = str_cat(before, word, " ");
        }
    }
    if (!command) {
        offer_commands(typed, before);
    } else if (typed[0] == '-') {
        for (const Option *option = command->options; option && option->name; option++)
            offer(typed, str_cat("--", option->name), option->help);
        offer(typed, "--help", "show the command's help");
    } else if (!arguments && str_starts(str_or(command->usage, ""), "[NAME]")) {
        offer_clusters(typed);
    }
}

static int completion(const Invocation *call, Error *err)
{
    if (call->program.len) {
        complete(call->program);
        return 0;
    }
    for (size_t i = 0; call->arguments.len && i < COUNT(scripts); i++)
        if (str_eq(call->arguments.items[0], scripts[i][0]))
            return fd_write_all(STDOUT_FILENO, bytes_of(scripts[i][1]), err);
    return error_set(err, REASON_BAD_REQUEST, "name a shell: bash, zsh or fish");
}

const Command command_completion = {
    .name = "completion",
    .usage = "bash|zsh|fish",
    .summary = "print a shell's script for completing coracle's commands",
    .details = "`make install` and the package put these where each shell finds them.",
    .example = "source <(coracle completion bash)",
    .max_arguments = 1,
    .runs_program = true,
    .run = completion,
};
