/* Which requests a webhook or a policy is about, and how a request is shown to it. */
#pragma once

#include "admission/plugin.h"
#include "cel/cel.h"

/* The kind as which one of `rules` takes in the request, or NULL. That is the request's own kind, unless
 * `match_policy` is "Equivalent" and the rules name only another version of it. A rule may have
 * resourceNames, as a policy's do. */
const Kind *match_rules(const Admission *admission, DocList rules, const char *match_policy);
/* Do `owner`'s namespaceSelector and objectSelector take it in? An absent one does. */
bool match_selectors(Admitter *admitter, const Admission *admission, const Doc *owner);
/* Is it about webhooks' or policies' own configuration, which they must not be able to lock? */
bool admission_configures_admission(const Admission *admission);

/* The request as seen at the version `kind`. review.request is a whole AdmissionRequest but for its uid. May
 * wait, for a conversion webhook. */
int admission_review(Admitter *admitter, const Admission *admission, const Kind *kind, CelReview *ret,
                     Error *err);
/* Convert an object, in place, between two versions. What is not of kind `from`, such as a Scale, stays. */
int admission_convert(const Kind *from, const Kind *to, const Doc **object, Error *err);
