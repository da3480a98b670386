/* Regular expressions as Go has them (RE2's syntax), matched in time linear in the text. */
#pragma once

#include "base/base.h"

typedef struct Regex Regex;

/* Fails with REASON_BAD_REQUEST and Go's message. The result is on the heap. */
int regex_compile(Bytes pattern, Regex **ret, Error *err);
void regex_free(Regex *regex);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Regex, regex_free)

/* Does it match anywhere in `text`? */
bool regex_matches(const Regex *regex, Bytes text);
/* The leftmost match that starts at or after the offset `from`, as a view of `text`. */
bool regex_find(const Regex *regex, Bytes text, size_t from, Bytes *ret);
