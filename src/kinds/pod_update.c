/* What may change in a pod once it exists, through the pod itself and through each subresource. */
#include "kinds/pod.h"

#include "doc/json.h"
#include "object/pod.h"

#define CONTAINER_LISTS STRINGS("containers", "initContainers")
#define NODE_TERMS "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"

static bool is_frozen_annotation(const char *key)
{
    return str_starts(key, APPARMOR_ANNOTATION) || str_eq(key, MIRROR_ANNOTATION);
}

static void forbid_annotation(const Field *annotations, const char *key, const char *change)
{
    fault_forbidden(field_key(annotations, key), "", "may not %s %s", change,
                    str_eq(key, MIRROR_ANNOTATION) ? "mirror pod annotation" : "AppArmor annotations");
}

static void check_annotation_changes(const Field *pod)
{
    const Field *annotations = field_at(pod, "metadata.annotations");
    DOC_EACH_MEMBER (old, annotations->old, "")
        if (is_frozen_annotation(old->key->text) &&
            !doc_equal(old->value, doc_member(annotations->value, old->key->text)))
            forbid_annotation(annotations, old->key->text, "remove or update");
    DOC_EACH_MEMBER (new, annotations->value, "")
        if (is_frozen_annotation(new->key->text) && !doc_member(annotations->old, new->key->text))
            forbid_annotation(annotations, new->key->text, "add");
}

/* Returns false if the remaining rules are not worth applying. */
static bool check_deadline_change(const Field *spec)
{
    const char *path = "activeDeadlineSeconds";
    if (!doc_has(spec->value, path) && doc_has(spec->old, path))
        fault_value(spec, path, NULL, "must not update from a positive integer to nil value");
    if (!check_range(spec, path, 0, INT32_MAX))
        return false;
    if (doc_int(spec->value, path) <= doc_int_or(spec->old, path, INT64_MAX))
        return true;
    fault_number(spec, path, "must be less than or equal to previous value");
    return false;
}

static const char *toleration_key(const Doc *toleration)
{
    doc_remove(&toleration, "tolerationSeconds");
    return json_text(toleration);
}

static void check_list_changes(const Field *spec)
{
    Seen tolerations = { 0 }, gates = { 0 };
    DOC_EACH (toleration, spec->value, "tolerations")
        seen_add(&tolerations, toleration_key(toleration));
    DOC_EACH (toleration, spec->old, "tolerations")
        if (!seen_has(&tolerations, toleration_key(toleration)))
            fault_forbidden(spec, "tolerations",
                            "existing toleration can not be modified except its tolerationSeconds");
    DOC_EACH (gate, spec->old, "schedulingGates")
        seen_add(&gates, doc_str(gate, "name"));
    FIELD_EACH (gate, spec, "schedulingGates")
        if (!seen_has(&gates, doc_str(gate->value, "name")))
            fault_forbidden(gate, "name", "only deletion is allowed, but found new scheduling gate '%s'",
                            doc_str(gate->value, "name"));
}

static bool term_only_grew(const Doc *term, const Doc *old)
{
    DOC_EACH_MEMBER (list, old, "")
        DOC_EACH (requirement, list->value, "")
            if (!doc_equal(requirement, doc_at(doc_member(term, list->key->text), requirement_index)))
                return false;
    return doc_len(old, "") || !doc_len(term, "");
}

/* While a gate holds it back, a pod's choice of nodes may narrow. */
static void check_narrowing(const Field *spec)
{
    const char *layout = "MatchExpressions{Key='' Operator='' Values} MatchFields{Key='' Operator='' Values}";
    DOC_EACH_MEMBER (label, spec->old, "nodeSelector")
        if (!doc_equal(label->value, doc_member(doc_get(spec->value, "nodeSelector"), label->key->text)))
            fault_value(spec, "nodeSelector", doc_get(spec->value, "nodeSelector"),
                        "only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    const Field *terms = field_at(spec, NODE_TERMS);
    if (!doc_len(terms->old, ""))
        return;
    if (doc_len(terms->value, "") != terms->old->len) {
        fault_value(terms, "", shown_struct(terms->value, layout),
                    "no additions/deletions to non-empty NodeSelectorTerms list are allowed");
        return;
    }
    FIELD_EACH (term, terms, "")
        if (!term_only_grew(term->value, doc_at(terms->old, term->index)))
            fault_value(term, "", shown_struct(term->value, layout),
                        "only additions are allowed (no mutations or deletions)");
}

/* The path of a place in which two documents differ, to show where Kubernetes prints a diff. */
static const char *first_difference(const char *path, const Doc *a, const Doc *b)
{
    if (doc_type(a) != doc_type(b))
        return path;
    DOC_EACH (item, a, "")
        if (a->len == b->len && !doc_alike(item, b->items[item_index]))
            return first_difference(strf("%s[%zu]", path, item_index), item, b->items[item_index]);
    const Doc *both = a;
    doc_overlay(&both, "", b);
    DOC_EACH_MEMBER (member, both, "") {
        const char *key = member->key->text;
        if (!doc_alike(doc_member(a, key), doc_member(b, key)))
            return first_difference(str_cat(path, ".", key), doc_member(a, key), doc_member(b, key));
    }
    return path;
}

/* The spec with all that may change put back as it was. */
static const Doc *frozen_part(const Field *spec)
{
    const Doc *frozen = spec->value;
    STR_EACH (list, str_list_of(CONTAINER_LISTS)) {
        DocList containers = { 0 };
        DOC_EACH (container, frozen, list) {
            doc_take(&container, doc_at(doc_get(spec->old, list), container_index), "image");
            doc_list_add(&containers, container);
        }
        doc_set_list(&frozen, list, containers);
    }
    restore_paths(&frozen, spec->old, STRINGS("activeDeadlineSeconds", "schedulingGates", "tolerations"));
    if (doc_has(spec->old, "schedulingGates")) {
        restore_paths(&frozen, spec->old, STRINGS("nodeSelector", "affinity.nodeAffinity"));
        if (!doc_len(frozen, "affinity") && !doc_len(spec->old, "affinity"))
            doc_take(&frozen, spec->old, "affinity");
    }
    return frozen;
}

void check_pod_update(const Field *pod)
{
    const Field *spec = field_at(pod, "spec");
    check_annotation_changes(pod);
    if (doc_equal(spec->value, spec->old))
        return;
    STR_EACH (list, str_list_of(CONTAINER_LISTS))
        if (doc_len(spec->value, list) != doc_len(spec->old, list)) {
            fault_forbidden(spec, list, "pod updates may not add or remove containers");
            return;
        }
    if (!check_deadline_change(spec))
        return;
    check_list_changes(spec);
    if (doc_has(spec->old, "schedulingGates"))
        check_narrowing(spec);
    const Doc *frozen = frozen_part(spec);
    if (!doc_alike(frozen, spec->old))
        fault_forbidden(
            spec, "",
            "pod updates may not change fields other than `spec.containers[*].image`,"
            "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only "
            "additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be "
            "set to 1 if it was previously negative)\n%s changed",
            first_difference("spec", frozen, spec->old));
}

static void refuse_pod(const Field *pod, const char *why)
{
    pod->check->causes.len = 0;
    check_add(pod->check, "[]", FAULT_FORBIDDEN, NULL, why);
}

void check_ephemeral_update(const Field *pod)
{
    const char *path = "spec.ephemeralContainers";
    pod->check->quiet = true;
    if (meta_annotation(pod->old, MIRROR_ANNOTATION)) {
        refuse_pod(pod, "static pods do not support ephemeral containers");
        return;
    }
    check_pod(pod, false);
    DOC_EACH (old, pod->old, path) {
        const Doc *now = doc_find(pod->value, path, "name", doc_str(old, "name"));
        if (!doc_alike(now, old))
            fault_forbidden(pod, path, "existing ephemeral containers %s may not be %s\n",
                            str_quote(doc_str(old, "name")), now ? "changed" : "removed");
    }
}

static bool check_same_containers(const Field *spec, const char *list)
{
    bool same = doc_len(spec->value, list) == doc_len(spec->old, list);
    if (!same) {
        fault_forbidden(spec, list, "%s may not be added or removed on resize", list);
        return false;
    }
    FIELD_EACH (container, spec, list)
        if (!doc_same(container->value, doc_at(container->parent->old, container->index), "name")) {
            fault_forbidden(container, "name", "%s may not be renamed or reordered on resize", list);
            same = false;
        }
    return same;
}

static void check_container_resize(const Field *spec, const Field *container)
{
    const Doc *old = doc_at(container->parent->old, container->index), *rest = container->value;
    bool init = str_eq(container->parent->name, "initContainers");
    if (init && !container_is_sidecar(old)) {
        if (!doc_alike(rest, old))
            fault_forbidden(spec, "", "resources for non-sidecar init containers are immutable");
        return;
    }
    STR_EACH (list, str_list_of(STRINGS("requests", "limits"))) {
        const char *path = str_cat("resources.", list);
        DOC_EACH_MEMBER (amount, old, path)
            if (!doc_member(doc_get(container->value, path), amount->key->text))
                fault_forbidden(container, path, "resource %s cannot be removed", list);
        restore_paths(&rest, old, STRINGS(str_cat(path, ".cpu"), str_cat(path, ".memory")));
        if (!doc_len(rest, path))
            doc_remove(&rest, path);
    }
    if (!doc_alike(rest, old))
        fault_forbidden(spec, "", "only cpu and memory resources %sare mutable",
                        init ? "for sidecar containers " : "");
}

void check_resize(const Field *pod)
{
    const Field *spec = field_at(pod, "spec");
    const char *refusal = doc_len(spec->old, "resources") ? "pods with pod-level resources cannot be resized"
                          : meta_annotation(pod->old, MIRROR_ANNOTATION) ? "static pods cannot be resized"
                          : doc_is(spec->old, "os.name", "windows")      ? "windows pods cannot be resized"
                                                                         : NULL;
    if (refusal) {
        refuse_pod(pod, refusal);
        return;
    }
    pod->check->quiet = true;
    check_pod(pod, false);
    if (!doc_is(pod->old, "status.qosClass", pod_qos_class(pod->value)))
        fault_value(spec, "", doc_get(pod->old, "status.qosClass"),
                    "Pod QOS Class may not change as a result of resizing");
    DOC_EACH (status, pod->old, "status.containerStatuses")
        if (doc_has(status, "state.running") && !doc_has(status, "resources"))
            fault_forbidden(spec, "", "Pod running on node without support for resize");
    bool same = check_same_containers(spec, "containers");
    if (!check_same_containers(spec, "initContainers") || !same)
        return;
    STR_EACH (list, str_list_of(CONTAINER_LISTS))
        FIELD_EACH (container, spec, list)
            check_container_resize(spec, container);
}

static bool may_restart(const Doc *spec, const char *list, const Doc *status)
{
    if (str_eq(list, "ephemeralContainerStatuses"))
        return false;
    return doc_is(spec, "restartPolicy", "Always") ||
           (doc_is(spec, "restartPolicy", "OnFailure") && doc_int(status, "state.terminated.exitCode")) ||
           container_is_sidecar(doc_find(spec, "initContainers", "name", doc_str(status, "name")));
}

static void check_container_statuses(const Field *status, const char *list)
{
    const Doc *spec = doc_get(status->parent->old, "spec");
    FIELD_EACH (old, field_as(status, list, doc_get(status->old, list)), "") {
        if (!doc_has(old->value, "state.terminated") || may_restart(spec, list, old->value))
            continue;
        const Doc *now = doc_find(status->value, list, "name", doc_str(old->value, "name"));
        if (now && !doc_has(now, "state.terminated"))
            fault_forbidden(old, "state", "may not be transitioned to non-terminated state");
    }
    FIELD_EACH (container, status, list) {
        check_range(container, "user.linux.uid", 0, INT32_MAX);
        check_range(container, "user.linux.gid", 0, INT32_MAX);
        FIELD_EACH (group, container, "user.linux.supplementalGroups")
            check_range(group, "", 0, INT32_MAX);
    }
}

static void check_status_addresses(const Field *status, const char *list)
{
    FIELD_EACH (item, status, list)
        check_ip(field_as(item, "", doc_get(item->value, "ip")), "");
    if (!one_of_each_family(strings_at(doc_get(status->value, list), "ip")))
        fault_value(status, list, shown_struct(doc_get(status->value, list), "IP=''"),
                    "may specify no more than one IP for each IP family");
}

static void check_observed_generation(const Field *field)
{
    if (doc_int(field->value, "observedGeneration") < 0)
        fault_number(field, "observedGeneration", "must be a non-negative integer");
}

void check_pod_status(const Field *pod)
{
    const Field *status = field_at(pod, "status");
    check_annotation_changes(pod);
    check_pod_annotations(pod);
    FIELD_EACH (condition, status, "conditions") {
        check_observed_generation(condition);
        check_text(condition, "Type", doc_str(condition->value, "type"), name_faults_qualified);
    }
    check_optional_name(status, "nominatedNodeName", name_faults_dns_subdomain);
    check_observed_generation(status);
    check_immutable(status, "qosClass");
    STR_EACH (list, str_list_of(
                        STRINGS("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")))
        check_container_statuses(status, list);

    Seen claims = { 0 };
    FIELD_EACH (claim, status, "resourceClaimStatuses") {
        if (!doc_find(pod->value, "spec.resourceClaims", "name", doc_str(claim->value, "name")))
            fault_invalid(claim, "name", "must match the name of an entry in `spec.resourceClaims`");
        check_unique(claim, "name", &claims);
        if (doc_has(claim->value, "resourceClaimName"))
            check_text(claim, "name", doc_str(claim->value, "resourceClaimName"), name_faults_dns_subdomain);
    }
    check_status_addresses(status, "podIPs");
    check_status_addresses(status, "hostIPs");
    const Field *first = field_item(field_if(status, "hostIPs"), 0);
    if (first && !doc_is(status->value, "hostIP", doc_str(first->value, "ip")))
        fault_invalid(first, "ip", "must be equal to `hostIP`");
}
