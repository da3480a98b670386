/* Runs the rules, and turns their findings into a report. */
#include "why/diagnosis.h"

#define MAX_QUOTES 6
#define MAX_NOTES 20

Finding *finding_add(Diagnosis *d, Subject *about, const char *cause, const Doc *variables)
{
    Finding *finding = scratch_new(Finding, 1);
    *finding = (Finding){ cause_find(cause), about };
    const char *kind = finding->cause->kind;
    bool itself = !kind || str_eq(kind, about->kind), pod = is_kind(about, "Pod");
    finding->variables = doc_build(
        "{kind:%s, name:%s, namespace:%s, pod:%s, podNamespace:%s}", itself ? about->kind : kind,
        itself ? about->name : "",
        str_in(kind, "Node", "Webhook", "APIService", "CustomResourceDefinition", "User") ? "" : about->ns,
        pod && *about->name ? about->name : "POD", about->ns);
    doc_overlay(&finding->variables, "", variables);
    finding->over = finding->cause->stage == STAGE_HARMLESS;
    g_ptr_array_add(d->findings, finding);
    if (!g_hash_table_contains(d->by_subject, about))
        g_hash_table_insert(d->by_subject, about, g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(d->by_subject, about), finding);
    return finding;
}

void finding_quote(Finding *finding, const char *source, const char *text)
{
    if (finding->evidence.len < MAX_QUOTES && !doc_find(doc_of_list(finding->evidence), "", "text", text))
        doc_list_add(&finding->evidence, doc_build("{source:%s, text:%s}", str_or(source, ""), text));
}

void finding_quote_statement(Finding *finding, const Statement *statement)
{
    if (!statement)
        return;
    const char *event = statement->origin == ORIGIN_EVENT ? str_cat(", Event ", statement->reason) : "";
    finding_quote(finding,
                  str_cat(statement->source, event,
                          statement->count > 1 ? strf(" (x%" PRId64 ")", statement->count) : ""),
                  statement->text);
}

Finding *finding_about(const Diagnosis *d, const Subject *subject)
{
    GPtrArray *findings = g_hash_table_lookup(d->by_subject, subject);
    Finding *deepest = NULL;
    FINDING_EACH (finding, findings)
        if (!finding->over && (!deepest || finding->cause->depth > deepest->cause->depth))
            deepest = finding;
    return deepest;
}

Health subject_health(const Subject *subject)
{
    return health_of(subject->kind, subject->object);
}

bool subject_is_new(const Diagnosis *d, const Subject *subject)
{
    Duration age = evidence_age(d->evidence, doc_time(subject->object, "metadata.creationTimestamp"));
    if (doc_has(subject->object, "row.age"))
        return doc_int(subject->object, "row.age") < PATIENCE;
    return d->evidence->now_known && age != AGE_UNKNOWN && age < PATIENCE;
}

const Statement *subject_event(const Diagnosis *d, const Subject *subject, const char *reason)
{
    const Statement *latest = NULL;
    STATEMENT_EACH (statement, subject)
        if (reason && str_eq(statement->reason, reason) &&
            (!latest || statement_is_later(d->evidence, statement, latest)))
            latest = statement;
    return latest;
}

const char *pod_family(const Subject *pod)
{
    const Doc *owner = meta_controller(pod->object);
    const char *dash = strrchr(pod->name, '-');
    /* Generated names end in five characters, and a StatefulSet's in a number. */
    bool numbered = dash && (strlen(dash) == 6 || str_to_int(dash + 1, &(int64_t){ 0 }));
    return owner ? doc_str(owner, "name")
           : numbered && !doc_has(pod->object, "metadata.creationTimestamp")
               ? str_copy_n(pod->name, dash - pod->name)
               : pod->name;
}

static const Doc *describe(const Finding *finding)
{
    const Doc *variables = finding->variables;
    const char *summary = cause_text(finding->cause->summary, variables, false);
    const Doc *entry = doc_build(
        "{cause:%s, evidence:%p, object:{kind:%s, name:%s, namespace:%s}, summary:%s}", finding->cause->id,
        doc_of_list(finding->evidence), doc_str(variables, "kind"), doc_str(variables, "name"),
        doc_str(variables, "namespace"),
        finding->over && finding->cause->stage != STAGE_HARMLESS ? str_cat("Earlier, and over now: ", summary)
                                                                 : summary);
    if (finding->over)
        return entry;
    doc_overlay(&entry, "",
                doc_build("{affects:%p, fix:%s, leads:%p, ruledOut:%p}",
                          doc_of_strings(str_list_sorted(finding->affects)),
                          cause_text(finding->cause->fix, variables, true), doc_of_strings(finding->leads),
                          doc_of_strings(finding->ruled_out)));
    return entry;
}

static int compare_findings(gconstpointer first, gconstpointer second)
{
    const Finding *a = *(Finding *const *)first, *b = *(Finding *const *)second;
    return a->cause->depth != b->cause->depth ? b->cause->depth - a->cause->depth
                                              : (int)b->evidence.len - (int)a->evidence.len;
}

static bool in_namespace(const Finding *finding, const char *ns)
{
    return !ns || !*finding->about->ns || str_eq(finding->about->ns, ns);
}

static const Doc *report_of(const Diagnosis *d, const char *ns)
{
    DocList findings = { 0 }, notes = { 0 };
    g_ptr_array_sort(d->findings, compare_findings);
    FINDING_EACH (finding, d->findings)
        if (!finding->folded_into && in_namespace(finding, ns) && (!finding->over || notes.len < MAX_NOTES))
            doc_list_add(finding->over ? &notes : &findings, describe(finding));
    EACH_IN_ARRAY (char, gap, d->evidence->gaps)
        doc_list_add(
            &notes,
            doc_build("{cause:'not-read', evidence:[], object:{kind:'', name:'', namespace:''}, summary:%s}",
                      gap));
    return doc_build("{findings:%p, notes:%p}", doc_of_list(findings), doc_of_list(notes));
}

const Doc *diagnose(Evidence *evidence, const char *ns)
{
    g_autoptr(GPtrArray) findings = g_ptr_array_new();
    g_autoptr(GHashTable) by_subject =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    Diagnosis d = { evidence, findings, by_subject };
    name_the_nameless(evidence);
    SUBJECT_EACH (subject, evidence) {
        judge_statements(&d, subject);
        (is_kind(subject, "Pod") ? judge_pod : judge_object)(&d, subject);
    }
    SUBJECT_EACH (subject, evidence)
        judge_symptoms(&d, subject);
    fold_findings(&d);
    return report_of(&d, ns);
}
