/* PodSecurity: a namespace's labels choose a standard to enforce on its pods, and one to warn about, for
 * pod templates too. */
#include "admission/plugin.h"
#include "admission/pod_standards.h"
#include "object/pod.h"

#define LABEL_PREFIX "pod-security.kubernetes.io/"

enum {
    MAX_PODS_CHECKED = 3000
};

static const char *const level_names[] = { "privileged", "baseline", "restricted" };

typedef struct {
    Standard enforce, warn;
    DocList faults; /* {label, value, problem} */
} Policy;

static void add_fault(Policy *policy, const char *label, const char *value, const char *problem)
{
    doc_list_add(&policy->faults, doc_build("{label:%s, value:%s, problem:%s}", label, value, problem));
}

/* `fallback` is what a missing label means, and `if_wrong` what a misspelt level does. */
static Standard read_mode(const Doc *ns, const char *mode, Standard fallback, StandardLevel if_wrong,
                          Policy *policy)
{
    const char *level_label = str_cat(LABEL_PREFIX, mode), *version_label = str_cat(level_label, "-version");
    const char *level = meta_label(ns, level_label), *version = meta_label(ns, version_label);
    Standard standard = level ? (Standard){ if_wrong, STANDARD_LATEST } : fallback;
    for (size_t i = 0; level && i < COUNT(level_names); i++)
        if (str_eq(level, level_names[i]))
            standard.level = (StandardLevel)i;
    if (level && !str_eq(level, level_names[standard.level]))
        add_fault(policy, level_label, level, "must be one of privileged, baseline, restricted");
    if (!version)
        return standard;

    int64_t minor;
    const char *digits = str_or(str_after(version, "v1."), "");
    bool numbered = str_to_int(digits, &minor) && minor >= 0 && minor < STANDARD_LATEST &&
                    str_eq(digits, str_from_int(minor));
    if (!numbered && !str_eq(version, "latest"))
        add_fault(policy, version_label, version, "must be \"latest\" or \"v1.x\"");
    standard.minor = numbered ? (int)minor : STANDARD_LATEST;
    return standard;
}

static Policy policy_of(const Doc *ns)
{
    const Standard open = { STANDARD_PRIVILEGED, STANDARD_LATEST };
    Policy policy = { 0 };
    policy.enforce = read_mode(ns, "enforce", open, STANDARD_RESTRICTED, &policy);
    read_mode(ns, "audit", open, STANDARD_PRIVILEGED,
              &policy); /* there is no audit log, but the labels are checked */
    policy.warn = read_mode(ns, "warn", policy.enforce, STANDARD_PRIVILEGED, &policy);
    return policy;
}

static const char *standard_name(Standard standard)
{
    return strf("\"%s:%s\"", level_names[standard.level],
                standard.minor == STANDARD_LATEST ? "latest" : strf("v1.%d", standard.minor));
}

/* NULL if the pod meets the standard. */
static const char *shortfall(Standard standard, const Doc *pod, bool with_details)
{
    if (standard.level == STANDARD_PRIVILEGED)
        return NULL;
    StrList parts = { 0 };
    FOR_EACH (violation, standard_violations(standard, pod)) {
        const char *reason = doc_str(violation, "reason");
        str_list_add(&parts, with_details ? strf("%s (%s)", reason, doc_str(violation, "detail")) : reason);
    }
    return parts.len ? str_join(parts, ", ") : NULL;
}

/* Before a stricter standard is enforced, say which running pods could not be made again. */
static void warn_of_existing_pods(Admitter *admitter, Admission *admission, Standard standard)
{
    DocList pods = store_list(admitter->config.store, &res_pods, admission->name);
    if (pods.len > MAX_PODS_CHECKED)
        request_warn(admission->request,
                     "new PodSecurity enforce level only checked against the first %d of %zu existing pods",
                     MAX_PODS_CHECKED, pods.len);
    pods.len = MIN(pods.len, MAX_PODS_CHECKED);

    const Doc *groups = NULL; /* by reasons: {first, others} */
    FOR_EACH (pod, pods) {
        const char *reasons = shortfall(standard, pod, false);
        if (!reasons)
            continue;
        const Doc *group = doc_member(groups, reasons);
        doc_set_member(&groups, "", reasons,
                       doc_build("{first:%s, others:%ld}", str_or(doc_str(group, "first"), meta_name(pod)),
                                 doc_int_or(group, "others", -1) + 1));
    }
    StrList lines = { 0 };
    DOC_EACH_MEMBER (group, groups, "") {
        int64_t others = doc_int(group->value, "others");
        str_list_add(&lines,
                     strf("%s%s: %s", doc_str(group->value, "first"),
                          others ? strf(" (and %" PRId64 " other pod%s)", others, others > 1 ? "s" : "") : "",
                          group->key->text));
    }
    if (lines.len)
        request_warn(admission->request,
                     "existing pods in namespace %s violate the new PodSecurity enforce level %s",
                     str_quote(admission->name), standard_name(standard));
    STR_EACH (line, str_list_sorted(lines))
        request_warn(admission->request, "%s", line);
}

static int refuse_labels(const Admission *admission, DocList faults, Error *err)
{
    StrList messages = { 0 };
    DocList causes = { 0 };
    FOR_EACH (fault, faults) {
        const char *field = strf("metadata.labels[%s]", doc_str(fault, "label"));
        const char *message =
            strf("Invalid value: %s: %s", str_quote(doc_str(fault, "value")), doc_str(fault, "problem"));
        str_list_add(&messages, str_cat(field, ": ", message));
        doc_list_add(&causes,
                     doc_build("{reason:'FieldValueInvalid', message:%s, field:%s}", message, field));
    }
    error_set(err, REASON_INVALID,
              faults.len > 1 ? "Namespace %s is invalid: [%s]" : "Namespace %s is invalid: %s",
              str_quote(admission->name), str_join(messages, ", "));
    return error_with_status(err, doc_build("{details:{name:%s, kind:'Namespace', causes:%p}}",
                                            admission->name, doc_of_list(causes)));
}

static int review_namespace(Admitter *admitter, Admission *admission, Error *err)
{
    Policy now = policy_of(admission->object), was = policy_of(admission->old);
    if (now.faults.len && !doc_equal(doc_of_list(now.faults), doc_of_list(was.faults)))
        return refuse_labels(admission, now.faults, err);
    if (admission->old && now.enforce.level != STANDARD_PRIVILEGED &&
        (now.enforce.level > was.enforce.level || now.enforce.minor != was.enforce.minor))
        warn_of_existing_pods(admitter, admission, now.enforce);
    return 0;
}

/* A pod that predates its namespace's standard can still be labelled, resized and finalized. */
static bool changes_what_runs(const Doc *old, const Doc *pod)
{
    DocList before = pod_spec_containers(doc_get(old, "spec")),
            after = pod_spec_containers(doc_get(pod, "spec"));
    FOR_EACH (container, after)
        if (before.len != after.len || !doc_same(container, before.items[container_index], "image"))
            return true;
    return false;
}

/* The pod or the pod template that the request proposes, or NULL. */
static const Doc *proposed_pod(const Admission *admission)
{
    static const struct {
        const Resource *resource;
        const char *path;
    } templates[] = {
        { &res_podtemplates, "template" },      { &res_replicationcontrollers, "spec.template" },
        { &res_replicasets, "spec.template" },  { &res_deployments, "spec.template" },
        { &res_statefulsets, "spec.template" }, { &res_daemonsets, "spec.template" },
        { &res_jobs, "spec.template" },         { &res_cronjobs, "spec.jobTemplate.spec.template" },
    };
    const char *subresource = admission->request->subresource;
    if (admission->kind->resource == &res_pods)
        return str_in(subresource, "", "ephemeralcontainers") &&
                       (!admission->old || changes_what_runs(admission->old, admission->object))
                   ? admission->object
                   : NULL;
    for (size_t i = 0; i < COUNT(templates); i++)
        if (admission->kind->resource == templates[i].resource && str_empty(subresource))
            return doc_get(admission->object, templates[i].path);
    return NULL;
}

int pod_security_validate(Admitter *admitter, Admission *admission, Error *err)
{
    if (admission->kind->resource == &res_namespaces && admission->object &&
        str_empty(admission->request->subresource))
        return review_namespace(admitter, admission, err);
    const Doc *pod = proposed_pod(admission);
    if (!pod)
        return 0;

    Policy policy =
        policy_of(store_get(admitter->config.store, &res_namespaces, NULL, admission->request->ns));
    const char *refused = pod == admission->object ? shortfall(policy.enforce, pod, true) : NULL;
    if (refused)
        return admission_forbid(admission, err, "violates PodSecurity %s: %s", standard_name(policy.enforce),
                                refused);
    const char *doubted = shortfall(policy.warn, pod, true);
    if (doubted)
        request_warn(admission->request, "would violate PodSecurity %s: %s", standard_name(policy.warn),
                     doubted);
    return 0;
}
