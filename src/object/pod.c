/* Questions about a pod that several layers ask: its state, its size, and where it may run. */
#include "object/pod.h"

#include "object/meta.h"
#include "object/quantity.h"
#include "object/selector.h"

bool pod_is_ready(const Doc *pod)
{
    return condition_true(pod, "Ready");
}

bool pod_is_terminal(const Doc *pod)
{
    return str_in(doc_str(pod, "status.phase"), "Succeeded", "Failed");
}

bool pod_is_active(const Doc *pod)
{
    return !pod_is_terminal(pod) && !meta_deleting(pod);
}

DocList pod_spec_containers(const Doc *spec)
{
    DocList all = { 0 };
    doc_list_extend(&all, doc_items(spec, "initContainers"));
    doc_list_extend(&all, doc_items(spec, "containers"));
    doc_list_extend(&all, doc_items(spec, "ephemeralContainers"));
    return all;
}

bool container_is_sidecar(const Doc *container)
{
    return doc_is(container, "restartPolicy", "Always");
}

int container_port(const Doc *container, const Doc *port)
{
    if (doc_type(port) != DOC_STRING)
        return (int)doc_int(port, "");
    const Doc *named = doc_find(container, "ports", "name", port->text);
    if (named)
        return (int)doc_int(named, "containerPort");
    int64_t number;
    return str_to_int(port->text, &number) && number > 0 && number <= UINT16_MAX ? (int)number : 0;
}

/* Init containers run one at a time, each beside the sidecars that started before it. */
static const Doc *peak_resources(const Doc *pod, const char *path)
{
    const Doc *sidecars = NULL, *starting = NULL;
    DOC_EACH (container, pod, "spec.initContainers") {
        const Doc *together = resources_add(sidecars, doc_get(container, path));
        if (container_is_sidecar(container))
            sidecars = together;
        starting = resources_max(starting, together);
    }
    const Doc *running = sidecars;
    DOC_EACH (container, pod, "spec.containers")
        running = resources_add(running, doc_get(container, path));

    const Doc *peak = resources_max(running, starting);
    DOC_EACH_MEMBER (stated, doc_get(pod, "spec"), path)
        doc_set_member(&peak, "", stated->key->text, stated->value);
    return peak ? peak : &doc_empty_object;
}

const Doc *pod_requests(const Doc *pod)
{
    const Doc *requests = peak_resources(pod, "resources.requests");
    const Doc *overhead = doc_get(pod, "spec.overhead");
    return overhead ? resources_add(requests, overhead) : requests;
}

const Doc *pod_limits(const Doc *pod)
{
    const Doc *limits = peak_resources(pod, "resources.limits");
    DOC_EACH_MEMBER (overhead, pod, "spec.overhead") {
        Quantity limit = resources_get(limits, overhead->key->text);
        if (limit.nanos) /* what has no limit gets none */
            doc_set_member(&limits, "", overhead->key->text,
                           doc_of_quantity(quantity_add(limit, quantity_of(overhead->value))));
    }
    return limits;
}

const char *pod_qos_class(const Doc *pod)
{
    DocList holders = { 0 };
    if (doc_has(pod, "spec.resources")) {
        doc_list_add(&holders, doc_get(pod, "spec"));
    } else {
        doc_list_extend(&holders, doc_items(pod, "spec.containers"));
        doc_list_extend(&holders, doc_items(pod, "spec.initContainers"));
    }

    bool any = false, guaranteed = true;
    FOR_EACH (holder, holders) {
        STR_EACH (name, str_list_of(STRINGS("cpu", "memory"))) {
            Quantity request = resources_get(doc_get(holder, "resources.requests"), name);
            Quantity limit = resources_get(doc_get(holder, "resources.limits"), name);
            any |= request.nanos > 0 || limit.nanos > 0;
            guaranteed &= limit.nanos > 0 && request.nanos == limit.nanos;
        }
    }
    return !any ? "BestEffort" : guaranteed ? "Guaranteed" : "Burstable";
}

bool toleration_matches(const Doc *toleration, const Doc *taint)
{
    const char *effect = doc_str(toleration, "effect"), *key = doc_str(toleration, "key");
    if ((*effect && !doc_is(taint, "effect", effect)) || (*key && !doc_is(taint, "key", key)))
        return false;
    const char *test = doc_str(toleration, "operator");
    if (str_eq(test, "Exists"))
        return true;
    return str_in(test, "", "Equal") && str_eq(doc_str(toleration, "value"), doc_str(taint, "value"));
}

bool pod_tolerates(const Doc *pod, const Doc *taint)
{
    DOC_EACH (toleration, pod, "spec.tolerations")
        if (toleration_matches(toleration, taint))
            return true;
    return false;
}

bool node_selector_term_matches(const Doc *term, const Doc *node)
{
    if (!doc_len(term, "matchExpressions") && !doc_len(term, "matchFields"))
        return false;
    DOC_EACH (requirement, term, "matchExpressions")
        if (!requirement_matches(requirement, meta_labels(node)))
            return false;
    DOC_EACH (requirement, term, "matchFields") {
        const char *value = doc_is(requirement, "key", "metadata.name") ? meta_name(node) : "";
        if (doc_contains(requirement, "values", value) != doc_is(requirement, "operator", "In"))
            return false;
    }
    return true;
}

bool node_selector_matches(const Doc *selector, const Doc *node)
{
    DOC_EACH (term, selector, "nodeSelectorTerms")
        if (node_selector_term_matches(term, node))
            return true;
    return false;
}

bool pod_selects_node(const Doc *pod, const Doc *node)
{
    const Doc *labels = doc_get(pod, "spec.nodeSelector");
    if (labels && !labels_include(meta_labels(node), labels))
        return false;
    const Doc *required =
        doc_get(pod, "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution");
    return !required || node_selector_matches(required, node);
}

int64_t scaled_value(const Doc *value, int64_t total, bool round_up)
{
    if (doc_type(value) != DOC_STRING)
        return doc_int(value, "");
    int64_t percent;
    if (!str_ends(value->text, "%") || !str_to_int(str_copy_n(value->text, value->len - 1), &percent))
        return 0;
    __int128 scaled = ((__int128)percent * total + (round_up ? 99 : 0)) / 100;
    return (int64_t)CLAMP(scaled, INT32_MIN, INT32_MAX);
}
