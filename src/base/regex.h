/* Regular expressions as Go has them (RE2's syntax), matched in bounded time. */
#pragma once

#include "base/base.h"

typedef struct Regex Regex;

/* Fails with REASON_BAD_REQUEST and Go's message. The result is on the heap. */
int regex_compile(Bytes pattern, Regex **ret, Error *err);
void regex_free(Regex *regex);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Regex, regex_free)

/* Look for the leftmost match that starts at or after the offset `from`, which is 0 or the start of a
 * character in a text that was searched before. Returns 1 and, unless `ret` is NULL, a view of `text`; or 0.
 * Fails if the search would take too long, or the text is not UTF-8. */
int regex_find(const Regex *regex, Bytes text, size_t from, Bytes *ret, Error *err);
/* Is it known to match somewhere in `text`? */
bool regex_matches(const Regex *regex, Bytes text);
