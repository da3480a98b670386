/* From evidence to causes. Rules propose findings; then those that are effects of others are folded into
 * them, and the rest are ranked. */
#pragma once

#include "why/causes.h"
#include "why/evidence.h"
#include "why/health.h"

/* {findings: [...], notes: [...]}, as `coracle why -o json` prints it. `ns`, unless NULL, leaves out what
 * is in other namespaces. */
const Doc *diagnose(Evidence *evidence, const char *ns);

/* ---- For the rules ---- */

typedef struct Finding {
    const Cause *cause;
    Subject *about;       /* where it shows */
    const Doc *variables; /* kind, namespace and name are those of the object that it names */
    DocList evidence;     /* of {source, text} */
    StrList ruled_out, leads, affects;
    bool over; /* history, or harmless */
    bool weak; /* a deeper finding about the same thing replaces it */
    struct Finding *folded_into;
} Finding;

typedef struct {
    Evidence *evidence;
    GPtrArray *findings;
    GHashTable *by_subject; /* -> GPtrArray of its findings */
} Diagnosis;

#define FINDING_EACH(finding, array) EACH_IN_ARRAY (Finding, finding, array)

/* How long a pod must have been well for its last fault to be history. */
#define SETTLED (10 * MINUTE)
/* In a cluster's own records, how long something may be on its way before that is a fault. */
#define PATIENCE MINUTE

Finding *finding_add(Diagnosis *d, Subject *about, const char *cause, const Doc *variables);
void finding_quote(Finding *finding, const char *source, const char *text);
void finding_quote_statement(Finding *finding, const Statement *statement);
/* The deepest finding about a subject that is not over, or NULL. */
Finding *finding_about(const Diagnosis *d, const Subject *subject);

Health subject_health(const Subject *subject);
/* Is it known to be too young to judge? */
bool subject_is_new(const Diagnosis *d, const Subject *subject);
/* The latest Event with this reason, or NULL. */
const Statement *subject_event(const Diagnosis *d, const Subject *subject, const char *reason);
/* The name of its workload, or the likely one. */
const char *pod_family(const Subject *pod);

void name_the_nameless(Evidence *evidence);
void judge_statements(Diagnosis *d, Subject *subject);
void judge_pod(Diagnosis *d, Subject *pod);
void judge_object(Diagnosis *d, Subject *subject);
void judge_symptoms(Diagnosis *d, Subject *subject);
void fold_findings(Diagnosis *d);
