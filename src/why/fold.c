/* Following chains. A finding that repeats another, or that another explains, is folded into it: what is
 * left are the deepest causes, each with the list of what it affects. */
#include "why/diagnosis.h"

#include "object/selector.h"

static bool is_open(const Finding *finding)
{
    return !finding->over && !finding->folded_into;
}

static Finding *root_of(Finding *finding)
{
    while (finding && finding->folded_into && finding->folded_into != finding)
        finding = finding->folded_into;
    return finding;
}

static const char *title(const Finding *finding)
{
    const Doc *v = finding->variables;
    return subject_title(&(Subject){ doc_str(v, "kind"), doc_str(v, "namespace"), doc_str(v, "name") });
}

static void affect(Finding *cause, const char *name)
{
    if (strchr(name, ' ') && !str_eq(name, title(cause)))
        str_list_add(&cause->affects, name);
}

static void fold(Finding *effect, Finding *cause)
{
    cause = root_of(cause);
    if (!cause || cause == effect || effect->folded_into)
        return;
    effect->folded_into = cause;
    affect(cause, title(effect));
    affect(cause, subject_title(effect->about));
    STR_EACH (name, effect->affects)
        affect(cause, name);
    if (effect->cause->depth &&
        (effect->cause != cause->cause || effect->about == cause->about || !cause_is_of_pods(cause->cause)))
        FOR_EACH (quote, effect->evidence)
            finding_quote(cause, doc_str(quote, "source"), doc_str(quote, "text"));
    if (effect->about == cause->about && effect->cause != cause->cause && !cause->ruled_out.len &&
        cause->cause->stage != STAGE_RUNNING)
        cause->ruled_out = effect->ruled_out;
    if (effect->cause == cause->cause) {
        const Doc *variables = effect->variables;
        DOC_EACH_MEMBER (variable, cause->variables, "")
            if (variable->value->len)
                doc_set_member(&variables, "", variable->key->text, variable->value);
        cause->variables = variables;
    }
}

static const char *identity(const Diagnosis *d, const Finding *finding)
{
    const Doc *v = finding->variables;
    bool replica =
        doc_is(v, "kind", "Pod") && is_kind(finding->about, "Pod") && doc_is(v, "name", finding->about->name);
    if (finding->cause->stage == STAGE_HARMLESS)
        return finding->cause->id;
    return str_cat(
        finding->over ? "was " : "", finding->cause->id, " ", doc_str(v, "kind"), " ",
        evidence_is_whole(d->evidence) || (replica && finding->about->object) ? doc_str(v, "namespace") : "",
        "/", replica ? pod_family(finding->about) : doc_str(v, "name"), " ",
        doc_has(v, "verb") ? doc_str(v, "resource") : "");
}

/* Of the replicas of one fault, the one that most is known about stands for all. */
static void fold_repeats(Diagnosis *d)
{
    g_autoptr(GHashTable) first = str_table_new(NULL);
    FINDING_EACH (finding, d->findings) {
        if (finding->folded_into)
            continue;
        Finding *other = g_hash_table_lookup(first, identity(d, finding));
        bool better =
            other && (other->weak > finding->weak ||
                      (!pod_container_statuses(other->about->object).len && !other->about->statements &&
                       (finding->about->statements || pod_container_statuses(finding->about->object).len)));
        if (!other || better)
            g_hash_table_insert(first, g_strdup(identity(d, finding)), finding);
        if (other)
            fold(better ? other : finding, better ? finding : other);
    }
}

static bool is_cause(const Finding *finding, const char *id)
{
    return str_eq(finding->cause->id, id);
}

/* Does `pod` serve the Service that a webhook or an APIService names? */
static bool serves(const Diagnosis *d, const Finding *effect, const Subject *pod)
{
    const char *ns = doc_str(effect->variables, "serviceNamespace"),
               *name = doc_str(effect->variables, "service");
    const Subject *service = evidence_find(d->evidence, "Service", ns, name);
    const Doc *selector = service ? doc_get(service->object, "spec.selector") : NULL;
    if (*ns && *pod->ns && !str_eq(ns, pod->ns))
        return false;
    if (pod == service)
        return true;
    if (!is_kind(pod, "Pod") && !kind_is_workload(pod->kind))
        return false;
    if (selector && meta_labels(pod->object))
        return labels_include(meta_labels(pod->object), selector);
    return (*ns && *pod->ns) || (*name && str_starts(pod->name, str_copy_n(name, strcspn(name, "-"))));
}

/* How far in it is, among things that wait for each other's deletion. */
static int nesting(const Finding *finding)
{
    const char *kind = doc_str(finding->variables, "kind");
    return str_in(kind, "", "Namespace", "CustomResourceDefinition") ? 0
           : str_eq(kind, "PersistentVolume")                        ? 1
           : str_eq(kind, "PersistentVolumeClaim")                   ? 2
                                                                     : 3;
}

static bool is_node_fault(const Finding *finding)
{
    return str_eq(finding->cause->kind, "Node");
}

static bool explains(const Diagnosis *d, const Finding *cause, const Finding *effect)
{
    const char *name = doc_str(effect->variables, "name");
    bool deeper = cause->cause->depth > effect->cause->depth;
    if (cause->cause == effect->cause && !*name && doc_len(cause->variables, "name") &&
        !cause_is_of_pods(cause->cause))
        return true;
    if (is_cause(effect, "pvc-unbound") && is_cause(cause, "volume-provisioning-failed"))
        return !*name || !doc_len(cause->variables, "name") || doc_is(cause->variables, "name", name);
    if (is_cause(effect, "webhook-unreachable") || is_cause(effect, "apiservice-unavailable"))
        return cause->about != effect->about && cause->cause->depth && cause->cause != effect->cause &&
               serves(d, effect, cause->about);
    if (is_cause(effect, "stuck-finalizer") && is_cause(cause, "stuck-finalizer"))
        return nesting(cause) > nesting(effect) &&
               (!evidence_is_whole(d->evidence) || str_in(cause->about->ns, effect->about->ns, name));
    /* A node has no network while the pod of its network plugin fails. */
    if (is_cause(effect, "cni-not-ready") && cause_is_of_pods(cause->cause) &&
        cause->cause->stage >= STAGE_PULLING)
        STR_EACH (plugin,
                  str_list_of(STRINGS("calico-node", "cilium", "flannel", "weave-net", "kindnet", "aws-node",
                                      "canal", "antrea-agent", "kube-router", "ovnkube-node")))
            if (strstr(cause->about->name, plugin))
                return true;
    if (is_node_fault(cause) && deeper && doc_len(cause->variables, "name") &&
        (effect->cause->stage == STAGE_RUNNING ? is_cause(cause, "node-unreachable")
                                               : effect->cause->depth < 30))
        return doc_is(cause->variables, "name", doc_str(effect->about->object, "spec.nodeName"));
    return false;
}

/* A snapshot may lack ReplicaSets, which are named after their Deployments. */
static const Subject *owner_of(const Diagnosis *d, const Subject *subject)
{
    const Doc *reference = doc_at(doc_get(subject->object, "metadata.ownerReferences"), 0);
    const char *name = doc_str(reference, "name"), *dash = strrchr(name, '-');
    const Subject *owner = evidence_find(d->evidence, doc_str(reference, "kind"), subject->ns, name);
    if ((owner && owner->object) || !dash || !doc_is(reference, "kind", "ReplicaSet"))
        return owner;
    return evidence_find(d->evidence, "Deployment", subject->ns, str_copy_n(name, dash - name));
}

/* The finding about one of a pod's claims, or NULL. */
static Finding *claim_finding(const Diagnosis *d, const Subject *pod)
{
    DOC_EACH (volume, pod->object, "spec.volumes") {
        Finding *finding =
            finding_about(d, evidence_find(d->evidence, "PersistentVolumeClaim", pod->ns,
                                           doc_str(volume, "persistentVolumeClaim.claimName")));
        if (finding)
            return finding;
    }
    return NULL;
}

/* Each owner, and each owner's owner, is explained by the deepest finding below it. */
static void note_owners(Diagnosis *d, GHashTable *owners, Finding *finding)
{
    const Subject *subject = finding->about;
    for (int depth = 0; subject && depth < 8; depth++) {
        subject = owner_of(d, subject);
        const Finding *other = subject ? g_hash_table_lookup(owners, subject) : NULL;
        if (subject && (!other || other->cause->depth < finding->cause->depth))
            g_hash_table_insert(owners, (void *)subject, finding);
    }
}

/* Whatever else is wrong with one pod follows from its deepest fault; other subjects can have several. */
static void fold_within_subjects(Diagnosis *d)
{
    FINDING_EACH (finding, d->findings) {
        Finding *deepest = is_open(finding) ? finding_about(d, finding->about) : NULL;
        if (deepest && deepest->cause != finding->cause &&
            (is_kind(finding->about, "Pod")
                 ? finding->cause->stage != STAGE_REQUEST || finding->cause->depth < 45
                 : finding->weak || !finding->cause->depth))
            fold(finding, deepest);
        if (finding->over && finding->cause->stage >= STAGE_RUNNING && !is_cause(finding, "limit-ranger") &&
            finding_about(d, finding->about))
            finding->folded_into = finding;
    }
}

/* In a paste, what is unwell for no reason shown most likely follows from the reason that is shown. */
static void fold_symptoms(Diagnosis *d, GPtrArray *open)
{
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    Finding *deepest = NULL;
    FINDING_EACH (finding, d->findings)
        if (!finding->over)
            note_owners(d, owners, finding);
    FINDING_EACH (finding, open)
        if (is_open(finding) && (!deepest || finding->cause->depth > deepest->cause->depth))
            deepest = finding;
    FINDING_EACH (finding, open) {
        if (!is_open(finding) || (finding->cause->depth && !finding->weak))
            continue;
        Finding *below = is_kind(finding->about, "Pod") ? claim_finding(d, finding->about)
                                                        : g_hash_table_lookup(owners, finding->about);
        bool follows = deepest->cause->depth && !finding->cause->depth &&
                       (!evidence_is_whole(d->evidence) || doc_bool(finding->variables, "scheduling"));
        if (below || follows)
            fold(finding, below ? below : deepest);
    }
}

void fold_findings(Diagnosis *d)
{
    fold_within_subjects(d);
    fold_repeats(d);
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    FINDING_EACH (finding, d->findings)
        if (is_open(finding))
            g_ptr_array_add(open, finding);
    /* Every pair is tried, so in a cluster with thousands of separate faults only the first are. */
    FINDING_EACH (effect, open)
        FINDING_EACH (cause, open)
            if (cause_index < 1000 && cause != effect && is_open(effect) && is_open(cause) &&
                explains(d, cause, effect))
                fold(effect, cause);
    fold_symptoms(d, open);
}
