/* Findings from the state of nodes, Services, claims and whatever is being deleted; and, last of all, the
 * things that are unwell for no reason shown. */
#include "why/diagnosis.h"

#include "object/selector.h"

static void add_quoted(Diagnosis *d, Subject *subject, const char *cause, const Doc *variables,
                       const char *text)
{
    finding_quote(finding_add(d, subject, cause, variables), subject->source, text);
}

static void judge_node(Diagnosis *d, Subject *node)
{
    static const struct {
        const char *taint, *condition, *status, *cause, *resource;
    } signs[] = {
        { "unreachable", "Ready", "Unknown", "node-unreachable" },
        { "disk-pressure", "DiskPressure", "True", "node-pressure", "disk space" },
        { "memory-pressure", "MemoryPressure", "True", "node-pressure", "memory" },
        { "pid-pressure", "PIDPressure", "True", "node-pressure", "process ids" },
    };
    for (size_t i = 0; i < COUNT(signs); i++) {
        const char *taint = str_cat("node.kubernetes.io/", signs[i].taint);
        const Doc *variables = doc_build("{resource:%s}", signs[i].resource);
        if (doc_is(condition_find(node->object, signs[i].condition), "status", signs[i].status))
            add_quoted(d, node, signs[i].cause, variables,
                       strf("condition %s is %s", signs[i].condition, signs[i].status));
        if (doc_find(node->object, "spec.taints", "key", taint))
            add_quoted(d, node, signs[i].cause, variables, str_cat("taint ", taint));
    }
}

static bool same_namespace(const Subject *a, const Subject *b)
{
    return !*a->ns || !*b->ns || str_eq(a->ns, b->ns);
}

/* A Service may have no pods on purpose: its workload is scaled to none, or an operator made it for a role
 * that no pod has yet. It is a fault if there are labelled pods about, and nothing could ever match. */
static void judge_selector(Diagnosis *d, Subject *service)
{
    const Doc *selector = doc_get(service->object, "spec.selector");
    const Subject *endpoints = evidence_find(d->evidence, "Endpoints", service->ns, service->name),
                  *sample = NULL;
    if (!doc_len(selector, "") || meta_controller(service->object) ||
        doc_is(service->object, "spec.type", "ExternalName") ||
        (endpoints && doc_int(endpoints->object, "subsets")))
        return;
    bool whole = g_hash_table_contains(d->evidence->listed, "Pod");
    SUBJECT_EACH (other, d->evidence) {
        const Doc *labels = doc_get(other->object, is_kind(other, "Pod") ? "metadata.labels"
                                                                         : "spec.template.metadata.labels");
        if (!same_namespace(service, other) || !doc_len(labels, ""))
            continue;
        if (labels_include(labels, selector))
            return;
        bool related = !whole || strstr(other->name, service->name) ||
                       str_starts(service->name, str_copy_n(other->name, strcspn(other->name, "-")));
        sample = related && (!sample || is_kind(other, "Pod")) ? other : sample;
    }
    if (!sample || (!whole && !endpoints))
        return;
    const char *text = selector_format(doc_build("{matchLabels:%p}", selector));
    const Doc *labels =
        doc_get(sample->object, is_kind(sample, "Pod") ? "metadata.labels" : "spec.template.metadata.labels");
    Finding *finding = finding_add(d, service, "service-selector-mismatch", doc_build("{selector:%s}", text));
    finding_quote(finding, service->source, str_cat("selector ", text));
    finding_quote(finding, sample->source,
                  strf("%s has the labels %s", subject_title(sample),
                       selector_format(doc_build("{matchLabels:%p}", labels))));
}

static void judge_service(Diagnosis *d, Subject *service)
{
    if (subject_health(service) == HEALTH_UNWELL && !subject_is_new(d, service))
        add_quoted(d, service, "load-balancer-pending", NULL,
                   str_or(doc_str(service->object, "row.text"), "type LoadBalancer, and no ingress address"));
    judge_selector(d, service);
}

static void judge_claim(Diagnosis *d, Subject *claim)
{
    bool waits =
        subject_event(d, claim, "WaitForFirstConsumer") || subject_event(d, claim, "WaitForPodScheduled");
    /* Events expire, so in a cluster's own records their absence shows nothing. */
    if (doc_is(claim->object, "status.phase", "Pending") && !waits && !subject_is_new(d, claim) &&
        !evidence_is_whole(d->evidence)) {
        add_quoted(d, claim, "pvc-unbound", NULL,
                   str_or(doc_str(claim->object, "row.text"), "phase Pending"));
        ((Finding *)d->findings->pdata[d->findings->len - 1])->weak = true;
    }
}

static void judge_apiservice(Diagnosis *d, Subject *service)
{
    const Doc *available = condition_find(service->object, "Available"),
              *backend = doc_get(service->object, "spec.service");
    if (available && condition_is_bad(available))
        add_quoted(d, service, "apiservice-unavailable",
                   doc_build("{service:%p, serviceNamespace:%p}", doc_get(backend, "name"),
                             doc_get(backend, "namespace")),
                   str_trim(strf("Available is False: %s %s", doc_str(available, "reason"),
                                 doc_str(available, "message"))));
}

static void judge_certificate(Diagnosis *d, Subject *certificate)
{
    Time expiry = doc_time(certificate->object, "status.notAfter");
    if (expiry && expiry < d->evidence->now)
        add_quoted(d, certificate, "certificate-expired",
                   doc_build("{expiry:%p, kind:'Certificate', name:%s}",
                             doc_get(certificate->object, "status.notAfter"), certificate->name),
                   str_cat("notAfter ", doc_str(certificate->object, "status.notAfter")));
}

static void judge_deletion(Diagnosis *d, Subject *subject)
{
    const Doc *object = subject->object;
    StrList finalizers = doc_strings(object, "metadata.finalizers");
    Duration age = evidence_age(d->evidence, doc_time(object, "metadata.deletionTimestamp"));
    if (!meta_deleting(object) || !finalizers.len || (d->evidence->now_known && age < PATIENCE))
        return;
    const char *names = str_join(finalizers, ", ");
    add_quoted(
        d, subject, "stuck-finalizer", doc_build("{finalizers:%s}", names),
        strf("deletionTimestamp %s, finalizers %s", doc_str(object, "metadata.deletionTimestamp"), names));
}

void judge_object(Diagnosis *d, Subject *subject)
{
    static const struct {
        const char *kind;
        void (*judge)(Diagnosis *d, Subject *subject);
    } rules[] = {
        { "Node", judge_node },
        { "Service", judge_service },
        { "PersistentVolumeClaim", judge_claim },
        { "APIService", judge_apiservice },
        { "Certificate", judge_certificate },
    };
    for (size_t i = 0; i < COUNT(rules) && subject->object; i++)
        if (is_kind(subject, rules[i].kind))
            rules[i].judge(d, subject);
    judge_deletion(d, subject);
}

/* The last Event about it, if that is a warning of a failure. */
static const Statement *open_warning(const Diagnosis *d, const Subject *subject)
{
    const Statement *latest = NULL;
    STATEMENT_EACH (statement, subject)
        if (statement->origin == ORIGIN_EVENT &&
            (!latest || statement_is_later(d->evidence, statement, latest)))
            latest = statement;
    bool failure = latest && (str_starts(latest->reason, "Failed") || str_starts(latest->reason, "BackOff") ||
                              str_starts(latest->reason, "Err"));
    return failure && !latest->clue ? latest : NULL;
}

static const char *state_of(const Subject *subject)
{
    if (meta_deleting(subject->object))
        return "its deletion has not finished";
    FOR_EACH (status, pod_container_statuses(subject->object))
        if (doc_len(status, "state.waiting.reason"))
            return doc_str(status, "state.waiting.reason");
    DOC_EACH (condition, subject->object, "status.conditions")
        if (condition_is_bad(condition) && !doc_has(subject->object, "row.status"))
            return str_trim(strf("%s is %s%s %s", doc_str(condition, "type"), doc_str(condition, "status"),
                                 doc_len(condition, "message") ? ":" : "", doc_str(condition, "message")));
    return str_or(doc_str(subject->object, "row.status"), doc_str(subject->object, "status.phase"));
}

void judge_symptoms(Diagnosis *d, Subject *subject)
{
    const Statement *warning = open_warning(d, subject);
    Health health = meta_deleting(subject->object) ? HEALTH_UNWELL : subject_health(subject);
    bool whole = evidence_is_whole(d->evidence),
         waits = is_kind(subject, "PersistentVolumeClaim") && !warning;
    bool passing = subject_is_new(d, subject) && !warning && (!whole || !is_kind(subject, "Pod")) &&
                   !doc_int(subject->object, "row.restarts");
    bool replaced = whole && is_kind(subject, "Pod") && doc_is(subject->object, "status.phase", "Failed") &&
                    meta_controller(subject->object);
    bool leaving =
        meta_deleting(subject->object) && d->evidence->now_known &&
        evidence_age(d->evidence, doc_time(subject->object, "metadata.deletionTimestamp")) < PATIENCE;
    GPtrArray *findings = g_hash_table_lookup(d->by_subject, subject);
    FINDING_EACH (finding, findings)
        replaced |= finding->over && finding->cause->stage == STAGE_RUNNING &&
                    doc_is(subject->object, "status.phase", "Failed");
    if (finding_about(d, subject) || waits || passing || replaced || leaving ||
        !(health == HEALTH_UNWELL || (health == HEALTH_UNKNOWN && warning && !whole)))
        return;
    Finding *finding = finding_add(d, subject, "cause-not-shown", doc_build("{state:%s}", state_of(subject)));
    if (subject->object)
        finding_quote(finding, subject->source,
                      str_or(doc_str(subject->object, "row.text"),
                             str_or(state_of(subject), "not all of its pods are available")));
    finding_quote_statement(finding, warning);
    finding_quote_statement(finding, subject->last_words);
}
