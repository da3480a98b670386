/* What the parser knows that completion needs too. */
#pragma once

#include "cli/cli.h"

/* The command of this full name, or NULL. */
const Command *cli_command_named(const char *name);
/* Is `word` some command's option whose value is still to come? */
bool cli_option_takes_next_word(const char *word);
