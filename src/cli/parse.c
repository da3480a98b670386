/* From argv to a command's exit status. Options may stand anywhere before "--", so the command is found
 * first, by skipping whatever any command would take for an option's value, and only then are they read. */
#include "cli/parse.h"
#include "base/fiber.h"
#include "cluster/envtest.h"

#include <fcntl.h>
#include <stdio.h>

const Command *const cli_commands[] = {
#define COMMAND(name) &command_##name,
#include "cli/commands.def"
#undef COMMAND
    NULL,
};

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

/* The option that "--name", "--name=VALUE", "-n", "-nVALUE" or "-n=VALUE" names, and the VALUE or NULL. */
static const Option *option_named(const Command *command, const char *word, const char **ret_value)
{
    const char *name = NULL;
    if (word[1] != '-')
        *ret_value = word[2] ? word + 2 + (word[2] == '=') : NULL;
    else if (!str_cut(word + 2, "=", &name, ret_value))
        *ret_value = NULL;
    for (const Option *option = command->options; option && option->name; option++)
        if (name ? str_eq(option->name, name) : option->letter == word[1])
            return option;
    return NULL;
}

bool cli_option_takes_next_word(const char *word)
{
    if (!is_option(word))
        return false;
    for (const Command *const *command = cli_commands; *command; command++) {
        const char *value;
        const Option *option = option_named(*command, word, &value);
        if (option)
            return option->value && !value;
    }
    return false;
}

/* Remove the first word that is no option, and return it; or NULL. */
static const char *take_word(StrList *words)
{
    for (size_t i = 0; i < words->len && !str_eq(words->items[i], "--"); i++) {
        const char *word = words->items[i];
        if (is_option(word)) {
            i += cli_option_takes_next_word(word);
            continue;
        }
        memmove(words->items + i, words->items + i + 1, (--words->len - i) * sizeof(*words->items));
        return word;
    }
    return NULL;
}

/* Is one of these among the words before "--"? */
static bool asks(StrList words, const char *const *options)
{
    for (size_t i = 0; i < words.len && !str_eq(words.items[i], "--"); i++)
        if (str_among(words.items[i], options))
            return true;
    return false;
}

const Command *cli_command_named(const char *name)
{
    for (const Command *const *command = cli_commands; *command; command++)
        if (str_eq((*command)->name, name))
            return *command;
    return NULL;
}

/* The names of the commands that start with `prefix`, and the first words of those that have two. */
static StrList command_names(const char *prefix)
{
    StrList names = { 0 };
    for (const Command *const *command = cli_commands; *command; command++) {
        const char *name = (*command)->name, *group, *rest;
        if (!str_starts(name, prefix))
            continue;
        str_list_add(&names, name);
        if (!*prefix && str_cut(name, " ", &group, &rest))
            str_list_add(&names, group);
    }
    return names;
}

static int unknown_command(const char *name, const char *prefix, Error *err)
{
    /* What other tools call them. */
    static const char *const synonyms[][2] = {
        { "create", "up" }, { "start", "up" },      { "stop", "down" },      { "rm", "delete" },
        { "ls", "list" },   { "remove", "delete" }, { "destroy", "delete" }, { "load", "image load" },
    };
    const char *meant = name;
    for (size_t i = 0; i < COUNT(synonyms); i++)
        if (str_eq(name, synonyms[i][0]))
            meant = synonyms[i][1];
    return error_set(err, REASON_BAD_REQUEST, "unknown command %s%s", str_quote(name),
                     str_or(cli_suggestion(meant, command_names(prefix)), "; see `coracle --help`"));
}

static int unknown_option(const Command *command, const char *word, Error *err)
{
    StrList names = { 0 };
    for (const Option *option = command->options; option && option->name; option++)
        str_list_add(&names, str_cat("--", option->name));
    const char *name, *value;
    str_cut(word, "=", &name, &value);
    return error_set(err, REASON_BAD_REQUEST, "%s has no option %s%s", command->name, name,
                     str_or(cli_suggestion(name, names), strf("; see `coracle %s --help`", command->name)));
}

/* Read the option at words.items[*at], moving *at to its value if that is the next word. */
static int read_option(Invocation *call, StrList words, size_t *at, Error *err)
{
    const char *value;
    const Option *option = option_named(call->command, words.items[*at], &value);
    if (!option)
        return unknown_option(call->command, words.items[*at], err);
    if (!option->value) {
        if (value && !str_in(value, "true", "false"))
            return error_set(err, REASON_BAD_REQUEST, "--%s takes no value but true or false", option->name);
        value = str_or(value, "true");
    } else if (!value && *at + 1 < words.len && !str_starts(words.items[*at + 1], "--")) {
        value = words.items[++*at];
    }
    if (str_empty(value))
        return error_set(err, REASON_BAD_REQUEST, "--%s needs a value: %s", option->name, option->value);
    doc_append(&call->options, option->name, doc_of_str(value));
    return 0;
}

static int read_words(Invocation *call, StrList words, Error *err)
{
    const Command *command = call->command;
    bool dashes = false;
    for (size_t i = 0; i < words.len; i++) {
        const char *word = words.items[i];
        if (dashes)
            str_list_add(command->runs_program ? &call->program : &call->arguments, word);
        else if (str_eq(word, "--"))
            dashes = true;
        else if (!is_option(word))
            str_list_add(&call->arguments, word);
        else if (read_option(call, words, &i, err) < 0)
            return -1;
    }
    const char *usage = str_trim(strf("usage: coracle %s %s", command->name, str_or(command->usage, "")));
    if (call->arguments.len > command->max_arguments)
        return error_set(err, REASON_BAD_REQUEST, "unexpected argument %s; %s",
                         str_quote(call->arguments.items[command->max_arguments]), usage);
    if (call->arguments.len < command->min_arguments)
        return error_set(err, REASON_BAD_REQUEST, "an argument is missing; %s", usage);
    return 0;
}

typedef struct {
    const Invocation *call;
    Error *err;
    int status;
} Run;

static void run_command(void *data)
{
    Run *run = data;
    run->status = run->call->command->run(run->call, run->err);
}

static int dispatch(StrList words, Error *err)
{
    bool help = asks(words, STRINGS("--help", "-h"));
    const char *name = take_word(&words);
    if (str_eq(name, "help")) {
        help = true;
        name = take_word(&words);
    }
    if (!name && asks(words, STRINGS("--version")))
        return command_version.run(NULL, err);
    if (!name) {
        if (words.len && !help)
            return error_set(err, REASON_BAD_REQUEST, "a command is missing; see `coracle --help`");
        cli_help_overview(NULL);
        return help ? 0 : 2;
    }

    const char *prefix = str_cat(name, " ");
    if (cli_command_named(name) || !command_names(prefix).len) {
        prefix = "";
    } else {
        const char *second = take_word(&words);
        if (!second) {
            cli_help_overview(name);
            return help ? 0 : 2;
        }
        name = str_cat(prefix, second);
    }

    Invocation call = { .command = cli_command_named(name) };
    if (!call.command)
        return unknown_command(name, prefix, err);
    if (help) {
        cli_help_command(call.command);
        return 0;
    }
    if (read_words(&call, words, err) < 0)
        return -1;
    Run run = { &call, err };
    if (call.command->in_fiber)
        fiber_main(run_command, &run);
    else
        run_command(&run);
    return run.status;
}

int cli_main(int argc, char **argv)
{
    SCRATCH_SCOPE;
    /* Otherwise the first files that we open would pass for the standard streams. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return 1;

    StrList words = { 0 };
    for (int i = 1; i < argc; i++)
        str_list_add(&words, argv[i]);

    g_auto(Error) err = { 0 };
    g_autofree char *program = g_path_get_basename(str_or(argv[0], "coracle"));
    int status =
        str_among(program, ENVTEST_PROGRAMS) ? envtest_main(program, words, &err) : dispatch(words, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status >= 0)
        status = error_errno(&err, "write the output");
    if (status >= 0)
        return status;
    cli_say("coracle: %s", err.message);
    return err.reason == REASON_BAD_REQUEST ? 2 : 1;
}

StrList cli_values(const Invocation *call, const char *option)
{
    return doc_strings(call->options, option);
}

const char *cli_value(const Invocation *call, const char *option)
{
    StrList values = cli_values(call, option);
    return values.len ? values.items[values.len - 1] : NULL;
}

bool cli_flag(const Invocation *call, const char *option)
{
    const char *value = cli_value(call, option);
    return value && !str_eq(value, "false");
}

int cli_number(const Invocation *call, const char *option, int min, int max, int *ret, Error *err)
{
    const char *text = cli_value(call, option);
    int64_t number;
    if (!text)
        return 0;
    if (!str_to_int(text, &number) || number < min || number > max)
        return error_set(err, REASON_BAD_REQUEST, "--%s must be a number from %d to %d, not %s", option, min,
                         max, str_quote(text));
    *ret = (int)number;
    return 0;
}

int cli_duration(const Invocation *call, const char *option, Duration *ret, Error *err)
{
    const char *text = cli_value(call, option);
    Duration duration;
    if (!text)
        return 0;
    if (!duration_parse(text, &duration) || duration < 0)
        return error_set(err, REASON_BAD_REQUEST, "--%s must be a duration such as 30s or 2m, not %s", option,
                         str_quote(text));
    *ret = duration;
    return 0;
}

const char *cli_cluster_name(const Invocation *call)
{
    return call->arguments.len ? call->arguments.items[0] : "default";
}
