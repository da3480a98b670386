/* Label and field selectors. A parsed selector is a document too: a label selector becomes the
 * LabelSelector that objects hold, so there is one matcher for both. */
#pragma once

#include "doc/doc.h"

/* Does a LabelSelector ({matchLabels, matchExpressions}) select these labels? NULL selects nothing, and an
 * empty one everything. */
bool selector_matches(const Doc *selector, const Doc *labels);
/* Does one {key, operator, values} hold? Knows In, NotIn, Exists, DoesNotExist, Gt and Lt. */
bool requirement_matches(const Doc *requirement, const Doc *labels);
/* Are all of `wanted`, a plain map as in a Service's selector, among `labels`? */
bool labels_include(const Doc *labels, const Doc *wanted);

/* Parse "a=b,c in (d,e),!f". Fails with REASON_BAD_REQUEST. */
int selector_parse(const char *text, const Doc **ret, Error *err);
/* The other way, sorted by key; "" for a selector that is empty or NULL. */
const char *selector_format(const Doc *selector);

/* Parse "a=b,c!=d" into an array of {key, operator: In or NotIn, values: [one]}. */
int field_selector_parse(const char *text, const Doc **ret, Error *err);
/* The value that a parsed field selector demands of `field`, or NULL. */
const char *field_selector_exact(const Doc *selector, const char *field);
