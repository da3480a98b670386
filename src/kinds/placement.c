/* Where a pod may run: node selectors, affinity, spreading, taints and tolerations. */
#include "kinds/rules.h"

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"
#define EFFECTS STRINGS("NoSchedule", "PreferNoSchedule", "NoExecute")

const char *node_label_deprecation(const char *key)
{
    static const char *const labels[][2] = {
        { "beta.kubernetes.io/arch", "deprecated since v1.14; use \"kubernetes.io/arch\" instead" },
        { "beta.kubernetes.io/os", "deprecated since v1.14; use \"kubernetes.io/os\" instead" },
        { "beta.kubernetes.io/instance-type",
          "deprecated since v1.17; use \"node.kubernetes.io/instance-type\" instead" },
        { "failure-domain.beta.kubernetes.io/region",
          "deprecated since v1.17; use \"topology.kubernetes.io/region\" instead" },
        { "failure-domain.beta.kubernetes.io/zone",
          "deprecated since v1.17; use \"topology.kubernetes.io/zone\" instead" },
        { "app.kubernetes.io/created-by", "deprecated since v1.9" },
        { "scheduler.alpha.kubernetes.io/preferAvoidPods",
          "deprecated since v1.22; use Taints and Tolerations instead" },
        { "node-role.kubernetes.io/master", "use \"node-role.kubernetes.io/control-plane\" instead" },
    };
    for (size_t i = 0; i < COUNT(labels); i++)
        if (str_eq(key, labels[i][0]))
            return labels[i][1];
    return NULL;
}

static void warn_node_label(const Field *field, const char *path)
{
    const char *key = doc_str(field->value, path), *why = node_label_deprecation(key);
    if (why)
        warn_at(field, path, "%s is %s", key, why);
}

static void check_node_field_requirement(const Field *requirement)
{
    if (!str_in(doc_str(requirement->value, "operator"), "In", "NotIn"))
        fault_invalid(requirement, "operator", "not a valid selector operator");
    else if (doc_len(requirement->value, "values") != 1)
        fault_required(requirement, "values",
                       "must be only one value when `operator` is 'In' or 'NotIn' for node field selector");
    if (doc_is(requirement->value, "key", "metadata.name"))
        check_names(requirement, "values", name_faults_dns_subdomain);
    else
        fault_invalid(requirement, "key", "not a valid field selector key");
}

static void check_node_term(const Field *term, bool required)
{
    FIELD_EACH (requirement, term, "matchExpressions") {
        if (!str_in(doc_str(requirement->value, "operator"), "Gt", "Lt"))
            check_selector_requirement(requirement);
        else if (doc_len(requirement->value, "values") != 1)
            fault_required(requirement, "values",
                           "must be specified single value when `operator` is 'Lt' or 'Gt'");
        check_name(requirement, "key", name_faults_qualified);
        warn_node_label(requirement, "key");
        FIELD_EACH (value, requirement, "values")
            STR_EACH (detail, name_faults_label_value(doc_str(value->value, ""))) {
                if (required)
                    fault_invalid(value, "", "%s", detail);
                else
                    warn_at(value, "", "%s is invalid, %s", doc_str(value->value, ""), detail);
            }
    }
    check_each(term, "matchFields", check_node_field_requirement);
}

void check_node_selector(const Field *selector)
{
    if (!doc_len(selector->value, "nodeSelectorTerms"))
        fault_required(selector, "nodeSelectorTerms", "must have at least one node selector term");
    FIELD_EACH (term, selector, "nodeSelectorTerms")
        check_node_term(term, true);
}

/* A pod's own keys have been merged into its selector by now, so only a second mention is a clash. */
static void check_label_keys(const Field *term)
{
    const Doc *selector = doc_get(term->value, "labelSelector");
    if (!selector)
        warn_at(term, "labelSelector", "a null labelSelector results in matching no pod");
    STR_EACH (path, str_list_of(STRINGS("matchLabelKeys", "mismatchLabelKeys"))) {
        if (selector)
            check_names(term, path, name_faults_qualified);
        else
            check_absent(term, path, "must not be specified when labelSelector is not set");
    }
    if (!doc_has(term->value, "matchLabelKeys"))
        return;
    Seen mentioned = { 0 }, repeated = { 0 }, mismatched = { 0 };
    DOC_EACH_MEMBER (label, selector, "matchLabels")
        seen_add(&mentioned, label->key->text);
    DOC_EACH (requirement, selector, "matchExpressions")
        if (!seen_add(&mentioned, doc_str(requirement, "key")))
            seen_add(&repeated, doc_str(requirement, "key"));
    DOC_EACH (key, term->value, "mismatchLabelKeys")
        seen_add(&mismatched, doc_str(key, ""));
    FIELD_EACH (key, term, "matchLabelKeys") {
        if (seen_has(&repeated, doc_str(key->value, "")))
            fault_invalid(field_item(field_as(term, "", key->parent->value), key->index), "",
                          "exists in both matchLabelKeys and labelSelector");
        if (seen_has(&mismatched, doc_str(key->value, "")))
            fault_invalid(key, "", "exists in both matchLabelKeys and mismatchLabelKeys");
    }
}

static void check_pod_term(const Field *term)
{
    check_if(term, "labelSelector", check_label_selector);
    check_if(term, "namespaceSelector", check_label_selector);
    DOC_EACH (name, term->value, "namespaces")
        check_text(term, "namespace", doc_str(name, ""), name_faults_dns_label);
    check_label_keys(term);
    if (!doc_len(term->value, "topologyKey"))
        fault_required(term, "topologyKey", "can not be empty");
    check_name(term, "topologyKey", name_faults_qualified);
}

static void check_weight(const Field *term)
{
    int64_t weight = doc_int(term->value, "weight");
    if (weight < 1 || weight > 100)
        fault_number(term, "weight", "must be in the range 1-100");
}

static void check_pod_affinity(const Field *affinity)
{
    check_each(affinity, REQUIRED, check_pod_term);
    FIELD_EACH (weighted, affinity, PREFERRED) {
        check_weight(weighted);
        check_pod_term(field_at(weighted, "podAffinityTerm"));
    }
}

void check_affinity(const Field *affinity)
{
    check_if(affinity, "nodeAffinity." REQUIRED, check_node_selector);
    FIELD_EACH (weighted, affinity, "nodeAffinity." PREFERRED) {
        check_weight(weighted);
        check_node_term(field_at(weighted, "preference"), false);
    }
    check_if(affinity, "podAffinity", check_pod_affinity);
    check_if(affinity, "podAntiAffinity", check_pod_affinity);
}

void check_spread_constraints(const Field *constraints)
{
    /* From the end, as it is the earlier of two that is called the duplicate. */
    Seen later = { 0 };
    for (size_t i = doc_len(constraints->value, ""); i-- > 0;) {
        const Field *constraint = field_item(constraints, i);
        const char *key = doc_str(constraint->value, "topologyKey");
        const char *action = doc_str(constraint->value, "whenUnsatisfiable"),
                   *pair = strf("{%s, %s}", key, action);
        check_positive(constraint, "maxSkew");
        if (!*key)
            fault_required(constraint, "topologyKey", "can not be empty");
        warn_node_label(constraint, "topologyKey");
        check_enum(constraint, "whenUnsatisfiable", STRINGS("DoNotSchedule", "ScheduleAnyway"));
        if (!seen_add(&later, pair))
            fault(constraint, "{topologyKey, whenUnsatisfiable}", FAULT_DUPLICATE, doc_of_str(pair), NULL);
        check_positive(constraint, "minDomains");
        if (doc_has(constraint->value, "minDomains") && !str_eq(action, "DoNotSchedule"))
            fault_number(constraint, "minDomains",
                         "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not %s", action);
        check_optional_enum(constraint, "nodeAffinityPolicy", STRINGS("Honor", "Ignore"));
        check_optional_enum(constraint, "nodeTaintsPolicy", STRINGS("Honor", "Ignore"));
        check_label_keys(constraint);
        check_if(constraint, "labelSelector", check_label_selector);
    }
}

void check_tolerations(const Field *tolerations)
{
    FIELD_EACH (toleration, tolerations, "") {
        const char *op = doc_str(toleration->value, "operator"), *value = doc_str(toleration->value, "value");
        check_optional_name(toleration, "key", name_faults_qualified);
        if (!doc_len(toleration->value, "key") && !str_eq(op, "Exists"))
            fault_invalid(
                toleration, "operator",
                "operator must be Exists when `key` is empty, which means \"match all values and all keys\"");
        if (doc_has(toleration->value, "tolerationSeconds") &&
            !doc_is(toleration->value, "effect", "NoExecute"))
            fault_invalid(toleration, "effect", "effect must be 'NoExecute' when `tolerationSeconds` is set");
        if (str_in(op, "Equal", ""))
            check_text_briefly(toleration, "operator", value, name_faults_label_value, ";");
        else if (check_enum(toleration, "operator", STRINGS("Equal", "Exists")) && *value)
            fault_value(toleration, "operator", doc_of_str(value),
                        "value must be empty when `operator` is 'Exists'");
        check_optional_enum(toleration, "effect", EFFECTS);
    }
}

void check_taints(const Field *taints)
{
    Seen seen = { 0 };
    FIELD_EACH (taint, taints, "") {
        check_name(taint, "key", name_faults_qualified);
        check_text_briefly(taint, "value", doc_str(taint->value, "value"), name_faults_label_value, ";");
        check_required_enum(taint, "effect", EFFECTS);
        if (!seen_add(&seen, str_cat(doc_str(taint->value, "key"), ":", doc_str(taint->value, "effect"))))
            fault(taint, "", FAULT_DUPLICATE,
                  shown_struct(taint->value, "Key='' Value='' Effect='' TimeAdded"),
                  "taints must be unique by key and effect pair");
    }
}

static void merge_into_terms(const Doc **pod, const char *list, const char *term_path)
{
    static const char *const operators[][2] = { { "matchLabelKeys", "In" },
                                                { "mismatchLabelKeys", "NotIn" } };
    DocList merged = { 0 };
    DOC_EACH (item, *pod, list) {
        const Doc *term = doc_get(item, term_path);
        DocList requirements = doc_items(term, "labelSelector.matchExpressions");
        for (size_t i = 0; i < COUNT(operators); i++)
            STR_EACH (key, doc_strings(term, operators[i][0]))
                if (meta_label(*pod, key))
                    doc_list_add(&requirements, doc_build("{key:%s, operator:%s, values:[%s]}", key,
                                                          operators[i][1], meta_label(*pod, key)));
        if (doc_has(term, "labelSelector"))
            doc_set_list(&term, "labelSelector.matchExpressions", requirements);
        doc_set(&item, term_path, term);
        doc_list_add(&merged, item);
    }
    if (merged.len)
        doc_set_list(pod, list, merged);
}

void merge_label_keys(const Doc **pod)
{
    merge_into_terms(pod, "spec.affinity.podAffinity." REQUIRED, "");
    merge_into_terms(pod, "spec.affinity.podAffinity." PREFERRED, "podAffinityTerm");
    merge_into_terms(pod, "spec.affinity.podAntiAffinity." REQUIRED, "");
    merge_into_terms(pod, "spec.affinity.podAntiAffinity." PREFERRED, "podAffinityTerm");
    merge_into_terms(pod, "spec.topologySpreadConstraints", "");
}
