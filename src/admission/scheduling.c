/* The plugins that prepare pods and nodes for the scheduler: TaintNodesByCondition, Priority,
 * DefaultTolerationSeconds and RuntimeClass. */
#include "admission/plugin.h"

#define NOT_READY "node.kubernetes.io/not-ready"
#define UNREACHABLE "node.kubernetes.io/unreachable"

enum {
    DEFAULT_TOLERATION_SECONDS = 300
};

/* A new node takes no pod until the node controller has seen that it is Ready. One that registers
 * itself as Ready, as ours do, has nothing to wait for. */
int taint_nodes_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (!admission_is(admission, OPERATION_CREATE, &res_nodes, NULL))
        return 0;
    if (str_eq(admission->request->field_manager, "kubelet") && condition_true(admission->object, "Ready"))
        return 0;
    DOC_EACH (taint, admission->object, "spec.taints")
        if (doc_is(taint, "key", NOT_READY) && doc_is(taint, "effect", "NoSchedule"))
            return 0;
    doc_append(&admission->object, "spec.taints", doc_build("{key:'" NOT_READY "', effect:'NoSchedule'}"));
    return 0;
}

/* A race can leave two defaults; the lower one counts. */
static const Doc *default_priority_class(Admitter *admitter)
{
    const Doc *best = NULL;
    FOR_EACH (class, store_list(admitter->config.store, &res_priorityclasses, NULL))
        if (doc_bool(class, "globalDefault") && (!best || doc_int(class, "value") < doc_int(best, "value")))
            best = class;
    return best;
}

static int resolve_priority(Admitter *admitter, Admission *admission, Error *err)
{
    const Doc *spec = doc_get(admission->object, "spec");
    const char *name = doc_str(spec, "priorityClassName");
    const Doc *class = *name ? store_get(admitter->config.store, &res_priorityclasses, NULL, name)
                             : default_priority_class(admitter);
    if (*name && !class)
        return admission_forbid(admission, err, "no PriorityClass with name %s was found", name);

    int64_t priority = doc_int(class, "value");
    const char *policy = str_or(doc_str(class, "preemptionPolicy"), "PreemptLowerPriority");
    if (doc_int_or(spec, "priority", priority) != priority)
        return admission_forbid(admission, err,
                                "the integer value of priority (%" PRId64
                                ") must not be provided in pod spec; priority "
                                "admission controller computed %" PRId64 " from the given PriorityClass name",
                                doc_int(spec, "priority"), priority);
    if (doc_has(spec, "preemptionPolicy") && !doc_is(spec, "preemptionPolicy", policy))
        return admission_forbid(
            admission, err,
            "the string value of PreemptionPolicy (%s) must not be provided in pod spec; priority "
            "admission controller computed %s from the given PriorityClass name",
            doc_str(spec, "preemptionPolicy"), policy);
    doc_overlay(&admission->object, "spec",
                doc_build("{preemptionPolicy:%s, priority:%ld, priorityClassName:%s}", policy, priority,
                          class ? meta_name(class) : NULL));
    return 0;
}

int priority_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (admission_is(admission, OPERATION_CREATE, &res_pods, NULL))
        return resolve_priority(admitter, admission, err);
    if (admission_is(admission, OPERATION_UPDATE, &res_pods, NULL))
        STR_EACH (path, str_list_of(STRINGS("spec.priority", "spec.preemptionPolicy")))
            if (!doc_has(admission->object, path))
                doc_take(&admission->object, admission->old, path);
    return 0;
}

int priority_validate(Admitter *admitter, Admission *admission, Error *err)
{
    if (admission->kind->resource != &res_priorityclasses || !doc_bool(admission->object, "globalDefault"))
        return 0;
    const Doc *other = default_priority_class(admitter);
    if (other && (!admission->old || !str_eq(meta_name(other), admission->name)))
        return admission_forbid(admission, err,
                                "PriorityClass %s is already marked as default. Only one default can exist",
                                meta_name(other));
    return 0;
}

int default_tolerations_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (!admission_is(admission, OPERATION_CREATE, &res_pods, NULL) &&
        !admission_is(admission, OPERATION_UPDATE, &res_pods, NULL))
        return 0;
    STR_EACH (key, str_list_of(STRINGS(NOT_READY, UNREACHABLE))) {
        bool decided = false;
        DOC_EACH (toleration, admission->object, "spec.tolerations")
            decided |= str_in(doc_str(toleration, "key"), "", key) &&
                       str_in(doc_str(toleration, "effect"), "", "NoExecute");
        if (!decided)
            doc_append(&admission->object, "spec.tolerations",
                       doc_build("{key:%s, operator:'Exists', effect:'NoExecute', tolerationSeconds:%d}", key,
                                 DEFAULT_TOLERATION_SECONDS));
    }
    return 0;
}

/* Does `wide` tolerate all that `narrow` does, for as long? */
static bool toleration_covers(const Doc *wide, const Doc *narrow)
{
    bool exists = doc_is(wide, "operator", "Exists");
    return doc_equal(wide, narrow) ||
           ((doc_same(wide, narrow, "key") || (exists && !doc_len(wide, "key"))) &&
            (doc_same(wide, narrow, "effect") || !doc_len(wide, "effect")) &&
            (!doc_is(wide, "effect", "NoExecute") || doc_int_or(narrow, "tolerationSeconds", INT64_MAX) <=
                                                         doc_int_or(wide, "tolerationSeconds", INT64_MAX)) &&
            (exists || (doc_is(narrow, "operator", "Equal") && doc_same(wide, narrow, "value"))));
}

static DocList without_redundant_tolerations(DocList all)
{
    DocList kept = { 0 };
    FOR_EACH (toleration, all) {
        bool redundant = false;
        FOR_EACH (earlier, kept)
            redundant |= toleration_covers(earlier, toleration);
        for (size_t i = toleration_index + 1; i < all.len && !redundant; i++)
            redundant = !doc_equal(all.items[i], toleration) && toleration_covers(all.items[i], toleration);
        if (!redundant)
            doc_list_add(&kept, toleration);
        fiber_pace();
    }
    return kept;
}

static int find_runtime_class(Admitter *admitter, const Admission *admission, const Doc **ret, Error *err)
{
    if (!doc_has(admission->object, "spec.runtimeClassName"))
        return 0;
    const char *name = doc_str(admission->object, "spec.runtimeClassName");
    *ret = store_get(admitter->config.store, &res_runtimeclasses, NULL, name);
    return *ret
               ? 0
               : admission_forbid(admission, err, "pod rejected: RuntimeClass %s not found", str_quote(name));
}

static int check_overhead(const Admission *admission, const Doc *class, Error *err)
{
    const Doc *overhead = doc_get(admission->object, "spec.overhead");
    if (!doc_has(class, "overhead"))
        return !doc_len(overhead, "")
                   ? 0
                   : admission_forbid(
                         admission, err,
                         "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead");
    if (!doc_equal(overhead, doc_get(class, "overhead.podFixed")))
        return admission_forbid(admission, err,
                                "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead");
    return 0;
}

int runtime_class_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    const Doc **pod = &admission->object, *class = NULL;
    if (!admission_is(admission, OPERATION_CREATE, &res_pods, NULL))
        return 0;
    if (find_runtime_class(admitter, admission, &class, err) < 0)
        return -1;
    if (doc_has(class, "overhead")) {
        if (!doc_len(*pod, "spec.overhead"))
            doc_set(pod, "spec.overhead", doc_get(class, "overhead.podFixed"));
        if (check_overhead(admission, class, err) < 0)
            return -1;
    }
    if (!doc_has(class, "scheduling"))
        return 0;

    DOC_EACH_MEMBER (label, class, "scheduling.nodeSelector") {
        const char *key = label->key->text;
        const Doc *own = doc_member(doc_get(*pod, "spec.nodeSelector"), key);
        if (own && !doc_equal(own, label->value))
            return admission_forbid(
                admission, err,
                "conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%s] = %s",
                key, doc_str(label->value, ""), key, doc_str(own, ""));
        doc_set_member(pod, "spec.nodeSelector", key, label->value);
    }
    DocList tolerations = doc_items(*pod, "spec.tolerations");
    doc_list_extend(&tolerations, doc_items(class, "scheduling.tolerations"));
    doc_set_list(pod, "spec.tolerations", without_redundant_tolerations(tolerations));
    return 0;
}

int runtime_class_validate(Admitter *admitter, Admission *admission, Error *err)
{
    const Doc *class = NULL;
    if (!admission_is(admission, OPERATION_CREATE, &res_pods, NULL))
        return 0;
    return find_runtime_class(admitter, admission, &class, err) < 0 ? -1
                                                                    : check_overhead(admission, class, err);
}
