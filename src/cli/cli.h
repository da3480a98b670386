/* The command line. A command is a Command, defined in a file of its own, and a line in commands.def. The
 * parser, the help and the suggestions all work from those. */
#pragma once

#include "doc/doc.h"

typedef struct {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* what its value is called in the help, "FILE"; NULL if it takes none */
    const char *help;
} Option;

typedef struct Command Command;

/* A parsed command line. */
typedef struct {
    const Command *command;
    StrList arguments;  /* what is neither the command nor an option */
    StrList program;    /* what follows "--", for a command that runs one */
    const Doc *options; /* read it through the functions below */
} Invocation;

struct Command {
    const char *name;      /* one word or two: "up", "image load" */
    const char *usage;     /* what follows the name: "[NAME] [-f FILE|DIR]..." */
    const char *summary;   /* one line, in lower case */
    const char *details;   /* paragraphs for its own help, or NULL */
    const char *example;   /* one or more lines */
    const Option *options; /* ends with { 0 }; may be NULL */
    size_t min_arguments, max_arguments;
    bool runs_program;
    bool in_fiber; /* without it, the loop is not yet made, so `run` may fork */
    /* Returns the exit status, or -1 with an error to print. That exits with 2 if its reason is
     * REASON_BAD_REQUEST, and otherwise with 1. */
    int (*run)(const Invocation *call, Error *err);
};

#define COMMAND(name) extern const Command command_##name;
#include "cli/commands.def"
#undef COMMAND

/* In the order of the help, followed by NULL. */
extern const Command *const cli_commands[];

/* Parse and run; returns the exit status. */
int cli_main(int argc, char **argv);

/* Was this option given? Its last value, or NULL; and all its values. */
bool cli_flag(const Invocation *call, const char *option);
const char *cli_value(const Invocation *call, const char *option);
StrList cli_values(const Invocation *call, const char *option);
/* These leave *ret alone if the option was not given, and fail with REASON_BAD_REQUEST. */
int cli_number(const Invocation *call, const char *option, int min, int max, int *ret, Error *err);
int cli_duration(const Invocation *call, const char *option, Duration *ret, Error *err);
/* The first argument, or "default". */
const char *cli_cluster_name(const Invocation *call);

/* ---- Output ---- */

/* The help of one command, or of those whose first word is `group` (NULL: all), on standard output. */
void cli_help_command(const Command *command);
void cli_help_overview(const char *group);
/* `; did you mean "X"?` if one of `choices` is close to `word`, or else "". */
const char *cli_suggestion(const char *word, StrList choices);

/* `text` with control characters, other than line breaks, made harmless to a terminal. */
const char *cli_printable(const char *text);
/* Is `fd` a terminal on which the user accepts colour? */
bool cli_colour(int fd);
/* A line on standard error, for the person and not for a pipe. */
void cli_say(const char *format, ...) PRINTF(1, 2);
/* Print an array of rows, each an array of strings, in aligned columns. */
void cli_table(DocList rows);
