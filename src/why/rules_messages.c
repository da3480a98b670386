/* Findings from what was said: whether it still holds, and which object it is about. */
#include "why/diagnosis.h"

#include "object/pod.h"
#include "object/selector.h"

/* How far a pod has come, as the stage that it is in. */
static Stage stage_of_state(const char *state)
{
    state = str_or(str_after(state, "Init:"), state);
    if (str_in(state, "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"))
        return STAGE_PULLING;
    if (str_eq(state, "CreateContainerConfigError"))
        return STAGE_CREATING;
    if (str_in(state, "ContainerCreating", "PodInitializing") || g_ascii_isdigit(*state))
        return STAGE_MOUNTING;
    return str_in(state, "", "Pending", "Terminating", "Unknown") ? STAGE_SCHEDULING : STAGE_RUNNING;
}

/* The stage of the container that is furthest behind, those that only wait their turn aside. */
static Stage pod_stage(const Subject *pod)
{
    Stage stage = STAGE_HARMLESS;
    FOR_EACH (status, pod_container_statuses(pod->object)) {
        const char *waiting = doc_str(status, "state.waiting.reason");
        if (doc_len(status, "state") && !str_eq(waiting, "PodInitializing") &&
            !doc_is(status, "state.terminated.reason", "Completed"))
            stage = MIN(stage, *waiting ? stage_of_state(waiting) : STAGE_RUNNING);
    }
    if (stage == STAGE_HARMLESS)
        stage = stage_of_state(doc_str(pod->object, "row.status"));
    return stage == STAGE_SCHEDULING && doc_len(pod->object, "spec.nodeName") ? STAGE_MOUNTING : stage;
}

static Stage stage_of(const Cause *cause, const Statement *statement)
{
    if (doc_bool(statement->clue, "scheduling") || str_eq(statement->reason, "FailedScheduling"))
        return STAGE_SCHEDULING;
    if (str_in(statement->reason, "FailedMount", "NetworkNotReady", "FailedCreatePodSandBox"))
        return STAGE_MOUNTING;
    return doc_bool(statement->clue, "pulling") ? STAGE_PULLING : cause->stage;
}

static bool followed_by(const Diagnosis *d, const Subject *subject, const Statement *statement,
                        const char *reason)
{
    const Statement *next = subject_event(d, subject, reason);
    return next && statement_is_later(d->evidence, next, statement) &&
           (!next->container || !statement->container || str_eq(next->container, statement->container));
}

static bool pod_got_past(const Diagnosis *d, const Subject *pod, const Statement *statement, Stage stage)
{
    static const char *const progress[] = { [STAGE_SCHEDULING] = "Scheduled",
                                            [STAGE_MOUNTING] = "Pulling",
                                            [STAGE_PULLING] = "Pulled",
                                            [STAGE_CREATING] = "Started" };
    Stage reached = pod_stage(pod);
    if (subject_health(pod) == HEALTH_WELL || reached > stage ||
        (stage == STAGE_SCHEDULING && subject_event(d, pod, "Scheduled") &&
         !doc_is(pod->object, "row.status", "Pending") && followed_by(d, pod, statement, "Scheduled")))
        return true;
    if (reached == stage && stage >= STAGE_PULLING)
        return false;
    for (Stage next = stage; next <= STAGE_CREATING; next++)
        if (followed_by(d, pod, statement, progress[next]))
            return true;
    return false;
}

/* A pod that is ready between restarts is not well. */
static bool pod_has_settled(const Diagnosis *d, const Subject *pod, const Cause *cause,
                            const Statement *statement)
{
    Duration age = statement_age(d->evidence, statement);
    if (subject_health(pod) != HEALTH_WELL)
        return false;
    return !str_ends(cause->id, "-kills") || age > SETTLED || pod_is_terminal(pod->object) ||
           (statement->count == 1 && age > 3 * PATIENCE);
}

static bool succeeded_later(const Evidence *evidence, const Statement *statement)
{
    const char *name = doc_str(statement->clue, "name");
    bool eviction = doc_is(statement->clue, "cause", "pdb-blocks-eviction");
    /* kubectl goes on to the next object after an error, so a success counts only for the same one, or
     * after an error that any retry may cure. */
    bool passing = str_in(doc_str(statement->clue, "cause"), "webhook-unreachable", "apiservice-unavailable",
                          "etcd-out-of-space");
    EACH_IN_ARRAY (Statement, success, evidence->successes) {
        bool whole = strstr(success->text, "deployed") || strstr(success->text, "upgraded") ||
                     strstr(success->text, "drained");
        bool same = *name && (strstr(success->text, str_cat("/", name, " ")) ||
                              str_starts(success->text, str_cat(str_lower(name), ".")));
        if (success->order > statement->order &&
            (whole || (passing && !strstr(success->text, "condition met")) ||
             (same && eviction == (strstr(success->text, "evicted") != NULL))))
            return true;
    }
    return false;
}

/* Was anything looked at after this was said, and found well, and nothing found otherwise? */
static bool all_well_later(const Evidence *evidence, const Statement *statement)
{
    bool any = false;
    SUBJECT_EACH (subject, evidence) {
        Health health = subject->order > statement->order ? subject_health(subject) : HEALTH_UNKNOWN;
        if (health == HEALTH_UNWELL)
            return false;
        any |= health == HEALTH_WELL;
    }
    return any;
}

static bool request_is_over(const Diagnosis *d, const Subject *subject, const Statement *statement)
{
    const Evidence *evidence = d->evidence;
    Duration age = statement_age(evidence, statement);
    bool well = subject_health(subject) == HEALTH_WELL;
    /* A program that is ready may still be failing at its work, if it has said so lately. */
    if (statement->origin == ORIGIN_TEXT && evidence_is_whole(evidence))
        return well && (age == AGE_UNKNOWN || age > SETTLED / 2);
    if (statement->origin == ORIGIN_EVENT)
        return is_kind(subject, "Pod")
                   ? well && age > SETTLED / 2
                   : well || (evidence->now_known && subject_health(subject) == HEALTH_UNKNOWN &&
                              age > 2 * SETTLED);
    return succeeded_later(evidence, statement);
}

static bool is_over(const Diagnosis *d, const Subject *subject, const Cause *cause,
                    const Statement *statement)
{
    const Evidence *evidence = d->evidence;
    if (statement->origin == ORIGIN_STATUS)
        return false;
    if ((!subject->object && g_hash_table_contains(evidence->listed, subject->kind)) ||
        followed_by(d, subject, statement, cause->cleared_by))
        return true;
    Stage stage = stage_of(cause, statement);
    bool pod = is_kind(subject, "Pod");
    if (pod && statement->origin == ORIGIN_TEXT && stage != STAGE_REQUEST && stage != STAGE_RUNNING &&
        cause->kind)
        return evidence_is_whole(evidence) &&
               subject_health(subject) == HEALTH_WELL; /* its log, about something else */
    if (pod && stage >= STAGE_SCHEDULING && stage <= STAGE_CREATING)
        return pod_got_past(d, subject, statement, stage);
    if (pod && stage == STAGE_RUNNING)
        return pod_has_settled(d, subject, cause, statement);
    if (stage == STAGE_REQUEST)
        return request_is_over(d, subject, statement);
    const Subject *named = cause->kind
                               ? evidence_find(evidence, cause->kind, doc_str(statement->clue, "namespace"),
                                               doc_str(statement->clue, "name"))
                               : NULL;
    if (named && named->object)
        return subject_health(named) != HEALTH_UNWELL;
    return subject == evidence->loose
               ? all_well_later(evidence, statement) || succeeded_later(evidence, statement)
               : subject_health(subject) == HEALTH_WELL;
}

/* ---- What some causes add to their message. Each returns false if the message proves nothing after all.
 * ---- */

static void advise(Finding *finding, const char *template)
{
    doc_set_str(&finding->variables, "advice", cause_text(template, finding->variables, true));
}

static bool refine_rbac(Diagnosis *d, Finding *finding, const Statement *statement)
{
    const Doc **v = &finding->variables;
    const char *verb = doc_str(*v, "verb"), *group = doc_str(*v, "group"),
               *resource = doc_str(*v, "resource");
    bool account = doc_has(*v, "account");
    if (account)
        doc_overlay(v, "", doc_build("{kind:'ServiceAccount', name:%p}", doc_get(*v, "account")));
    const char *verbs = str_in(verb, "list", "watch") ? "get, list, watch" : verb;
    /* Each of these matched a pattern that allows no quote or space. */
    const char *rule =
        doc_has(*v, "path")
            ? strf("- nonResourceURLs: [\"%s\"]\n  verbs: [%s]", resource, verbs)
            : strf("- apiGroups: [\"%s\"]\n  resources: [\"%s\"]\n  verbs: [%s]", group, resource, verbs);
    advise(finding, doc_has(*v, "scope")
                        ? "Add this rule to a Role in {scope}, or a ClusterRole, that is bound to {name}:"
                        : "Add this rule to a ClusterRole that is bound to {name}:");
    doc_set_str(v, "advice", str_cat(doc_str(*v, "advice"), "\n", rule));
    return true;
}

static bool refine_sidecar(Diagnosis *d, Finding *finding, const Statement *statement)
{
    bool aware = doc_has(finding->variables, "aware");
    doc_set_str(
        &finding->variables, "reason",
        aware ? "the server knows sidecars, but restartPolicy: Always was missing or was dropped on the way."
              : "this server predates sidecars, and dropped restartPolicy: Always.");
    advise(
        finding,
        aware
            ? "Set restartPolicy: Always on the init container. If it is set, enable the SidecarContainers feature, or upgrade the mutating webhook that drops it"
            : "Upgrade the cluster to Kubernetes 1.29 or later");
    str_list_add(&finding->ruled_out,
                 "RBAC: \"Forbidden\" here is the validator's word for a field, not a denied request");
    return true;
}

static bool refine_invalid(Diagnosis *d, Finding *finding, const Statement *statement)
{
    bool fixed = strstr(statement->text, "immutable") || strstr(statement->text, "updates to") ||
                 strstr(statement->text, "may not change");
    advise(finding,
           fixed ? "That field cannot be changed: keep its value, or delete the object and create it again"
                 : "Correct the field that the message names");
    return true;
}

static const char *mount_containing(const Doc *spec, const char *text)
{
    FOR_EACH (container, pod_spec_containers(spec))
        DOC_EACH (mount, container, "volumeMounts") {
            const char *path = doc_str(mount, "mountPath");
            size_t len = strlen(path) - str_ends(path, "/");
            for (const char *at = text; len > 1 && (at = strstr(at, str_copy_n(path, len))); at++)
                if ((at == text || !g_ascii_isalnum(at[-1])) && !g_ascii_isalnum(at[len]) &&
                    (!at[len] || !strchr("-_", at[len])))
                    return path;
        }
    return NULL;
}

static bool refine_permission(Diagnosis *d, Finding *finding, const Statement *statement)
{
    const char *mount = mount_containing(doc_get(finding->about->object, "spec"), statement->text);
    /* A paste may show the mounts in a manifest, or on a sibling. */
    if (!evidence_is_whole(d->evidence))
        SUBJECT_EACH (other, d->evidence)
            if (!mount)
                mount = mount_containing(
                    doc_get(other->object, is_kind(other, "Pod") ? "spec" : "spec.template.spec"),
                    statement->text);
    doc_set_str(&finding->variables, "mount", mount);
    return mount != NULL;
}

static bool all_containers_wait(const Doc *pod)
{
    DOC_EACH (status, pod, "status.containerStatuses")
        if (!doc_has(status, "state.waiting"))
            return false;
    return doc_len(pod, "status.containerStatuses");
}

/* One failed probe, on a pod of which nothing else is known, is how most programs start. */
static bool refine_readiness(Diagnosis *d, Finding *finding, const Statement *statement)
{
    finding->over |= meta_deleting(finding->about->object) || all_containers_wait(finding->about->object) ||
                     (statement->count < 3 && subject_health(finding->about) == HEALTH_UNKNOWN) ||
                     followed_by(d, finding->about, statement, "Killing");
    return true;
}

static bool refine_gate(Diagnosis *d, Finding *finding, const Statement *statement)
{
    return !meta_deleting(finding->about->object);
}

static bool refine_probe_kill(Diagnosis *d, Finding *finding, const Statement *statement)
{
    STATEMENT_EACH (failure, finding->about)
        if (doc_is(failure->clue, "cause", "probe-failed"))
            finding_quote_statement(finding, failure);
    return true;
}

static bool refine_apiservice(Diagnosis *d, Finding *finding, const Statement *statement)
{
    const Doc *v = finding->variables;
    doc_set_str(&finding->variables, "name", str_cat(doc_str(v, "version"), ".", doc_str(v, "group")));
    const Subject *service =
        evidence_find(d->evidence, "APIService", NULL, doc_str(finding->variables, "name"));
    finding->over |= service && subject_health(service) == HEALTH_WELL;
    return true;
}

static bool refine_pod_security(Diagnosis *d, Finding *finding, const Statement *statement)
{
    if (!*finding->about->name)
        doc_overlay(&finding->variables, "",
                    doc_build("{kind:'Pod', name:%p}", doc_get(finding->variables, "refusedPod")));
    return true;
}

static bool refine_config_key(Diagnosis *d, Finding *finding, const Statement *statement)
{
    const Doc *volume =
        doc_find(finding->about->object, "spec.volumes", "name", doc_str(finding->variables, "volume"));
    if (volume)
        doc_set_str(&finding->variables, "name",
                    str_or(doc_str(volume, "secret.secretName"), doc_str(volume, "configMap.name")));
    return true;
}

static bool refine_selector(Diagnosis *d, Finding *finding, const Statement *statement)
{
    doc_set_str(
        &finding->variables, "selector",
        selector_format(doc_build("{matchLabels:%p}", doc_get(finding->about->object, "spec.nodeSelector"))));
    return true;
}

static bool refine_certificate(Diagnosis *d, Finding *finding, const Statement *statement)
{
    if (str_in(finding->about->kind, "Certificate", "Secret"))
        doc_overlay(&finding->variables, "",
                    doc_build("{kind:%s, name:%s}", finding->about->kind, finding->about->name));
    return true;
}

static bool refine_claim(Diagnosis *d, Finding *finding, const Statement *statement)
{
    DOC_EACH (volume, finding->about->object, "spec.volumes") {
        const char *name = doc_str(volume, "persistentVolumeClaim.claimName");
        const Subject *claim = evidence_find(d->evidence, "PersistentVolumeClaim", finding->about->ns, name);
        if (!doc_len(finding->variables, "name") && !(claim && subject_health(claim) == HEALTH_WELL))
            doc_set_str(&finding->variables, "name", name);
    }
    return true;
}

static bool refine_waiting_claim(Diagnosis *d, Finding *finding, const Statement *statement)
{
    return subject_health(finding->about) != HEALTH_WELL;
}

/* A startup probe is meant to fail until the program has started. */
static bool refine_probe_failure(Diagnosis *d, Finding *finding, const Statement *statement)
{
    return !evidence_is_whole(d->evidence) || subject_health(finding->about) != HEALTH_WELL ||
           !strstr(statement->text, "Startup probe");
}

static const struct {
    const char *cause;
    bool (*refine)(Diagnosis *d, Finding *finding, const Statement *statement);
} refinements[] = {
    { "rbac-denied", refine_rbac },
    { "native-sidecar-unsupported", refine_sidecar },
    { "invalid-spec", refine_invalid },
    { "volume-permission-denied", refine_permission },
    { "readiness-probe-fails", refine_readiness },
    { "readiness-gate-unmet", refine_gate },
    { "liveness-probe-kills", refine_probe_kill },
    { "startup-probe-kills", refine_probe_kill },
    { "apiservice-unavailable", refine_apiservice },
    { "pod-security-denied", refine_pod_security },
    { "missing-config-key", refine_config_key },
    { "node-selector-mismatch", refine_selector },
    { "certificate-expired", refine_certificate },
    { "pvc-unbound", refine_claim },
    { "waits-for-consumer", refine_waiting_claim },
    { "probe-failed", refine_probe_failure },
};

/* Where a message does not name its node or its claim, a paste mostly shows only one that it can be. */
static void name_by_elimination(const Diagnosis *d, Finding *finding)
{
    const Subject *only = NULL;
    if (evidence_is_whole(d->evidence) || doc_len(finding->variables, "name") ||
        !str_in(finding->cause->kind, "Node", "PersistentVolumeClaim", "Service"))
        return;
    SUBJECT_EACH (other, d->evidence) {
        if (!is_kind(other, finding->cause->kind) || !*other->name || subject_health(other) == HEALTH_WELL)
            continue;
        if (only)
            return;
        only = other;
    }
    doc_set_str(&finding->variables, "name", only ? only->name : "");
}

static void judge_statement(Diagnosis *d, Subject *subject, const Statement *statement)
{
    Finding *finding = finding_add(d, subject, doc_str(statement->clue, "cause"),
                                   doc_build("{container:%s}", statement->container));
    doc_overlay(&finding->variables, "", statement->clue);
    finding_quote_statement(finding, statement);
    finding->weak = doc_bool(statement->clue, "weak");
    finding->over = finding->over || is_over(d, subject, finding->cause, statement);
    if (str_eq(finding->cause->kind, "Node") && is_kind(subject, "Pod")) {
        const char *node = doc_str(subject->object, "spec.nodeName");
        const Subject *known = evidence_find(d->evidence, "Node", NULL, node);
        doc_set_str(&finding->variables, "name", node);
        finding->over |= known && finding->cause->stage == STAGE_OBJECT && evidence_is_whole(d->evidence) &&
                         subject_health(known) == HEALTH_WELL;
    }
    for (size_t i = 0; i < COUNT(refinements); i++)
        if (str_eq(refinements[i].cause, finding->cause->id) &&
            !refinements[i].refine(d, finding, statement)) {
            finding->over = true;
            finding->folded_into = finding;
        }
    name_by_elimination(d, finding);
}

static void judge_status_message(Diagnosis *d, Subject *subject, const char *where, const char *container,
                                 const Doc *holder)
{
    const char *text = doc_str(holder, "message"), *reason = doc_str(holder, "reason");
    const Doc *clue = *text || *reason ? signature_match(str_cat(text, " ", reason)) : NULL;
    if (clue && *text)
        clue = signature_match(text) ? signature_match(text) : clue;
    if (clue)
        judge_statement(d, subject,
                        &(Statement){ ORIGIN_STATUS, str_or(text, reason),
                                      str_cat(subject->source, ", ", where), .container = container,
                                      .count = 1, .clue = (Doc *)clue });
}

void judge_statements(Diagnosis *d, Subject *subject)
{
    STATEMENT_EACH (statement, subject)
        if (statement->clue)
            judge_statement(d, subject, statement);
    const Doc *object = subject->object;
    const char *limit_ranger = meta_annotation(object, "kubernetes.io/limit-ranger");
    if (limit_ranger)
        finding_quote(finding_add(d, subject, "limit-ranger", NULL), subject->source, limit_ranger);
    if (!object || subject_health(subject) == HEALTH_WELL)
        return;
    judge_status_message(d, subject, "status", NULL, doc_get(object, "status"));
    DOC_EACH (condition, object, "status.conditions")
        if (condition_is_bad(condition) || doc_is(condition, "status", "Unknown"))
            judge_status_message(d, subject, str_cat("condition ", doc_str(condition, "type")), NULL,
                                 condition);
    FOR_EACH (status, pod_container_statuses(object))
        STR_EACH (path, str_list_of(STRINGS("state.waiting", "state.terminated", "lastState.terminated")))
            if (!doc_bool(status, "ready"))
                judge_status_message(d, subject, path, str_or(doc_str(status, "name"), NULL),
                                     doc_get(status, path));
}

/* How well a pod suits something that was said of an unnamed one. */
static int suitability(const Subject *pod, const Subject *nameless)
{
    int score = subject_health(pod) == HEALTH_UNWELL    ? 4
                : subject_health(pod) == HEALTH_UNKNOWN ? 2
                                                        : doc_int(pod->object, "row.restarts") > 0;
    Stage stage = doc_has(nameless->object, "status") ? pod_stage(nameless) : STAGE_RUNNING;
    STATEMENT_EACH (statement, nameless)
        if (statement->clue)
            stage = stage_of(cause_find(doc_str(statement->clue, "cause")), statement);
    return score + 2 * (score >= 2 && pod_stage(pod) == stage);
}

/* People paste a table of pods, and then some lines about the one that is failing. */
void name_the_nameless(Evidence *evidence)
{
    SUBJECT_EACH (nameless, evidence) {
        if (*nameless->name || !*nameless->kind || evidence_is_whole(evidence) || nameless_index > 1000)
            continue;
        Subject *best = NULL;
        int best_score = -1, candidates = 0;
        SUBJECT_EACH (other, evidence) {
            if (!*other->name || !is_kind(other, nameless->kind))
                continue;
            int score =
                is_kind(other, "Pod") ? suitability(other, nameless) : subject_health(other) != HEALTH_WELL;
            candidates++;
            if (score > best_score) {
                best = other;
                best_score = score;
            }
        }
        if (best && (best_score > 0 || candidates == 1))
            evidence_merge(evidence, nameless, best);
    }
}
