/* Binding a pod to a node, and evicting one within its disruption budget. */
#include "apiserver/pods.h"

#include "apiserver/pipeline.h"
#include "kinds/check.h"
#include "object/pod.h"
#include "object/selector.h"

#define MAX_DISRUPTED 2000

static const Doc *created_status(void)
{
    const Doc *status = status_success();
    doc_set_int(&status, "code", 201);
    return status;
}

/* Admit the body, and make `pods` a call on the pod that it names. */
static int begin(Call *call, Call *pods, Error *err)
{
    Request *request = call->request;
    if (!str_empty(request->name) && !str_eq(meta_name(request->body), request->name))
        return error_set(err, REASON_BAD_REQUEST, "name in URL does not match name in %s object",
                         call->body_kind);
    if (call_check_names(call, &request->body, err) < 0 ||
        call_admit(call, OPERATION_CREATE, &request->body, err) < 0)
        return -1;
    Request *about = scratch_new(Request, 1);
    *about = (Request){ VERB_GET,
                        &res_pods,
                        .ns = request->ns,
                        .name = meta_name(request->body),
                        .dry_run = request->dry_run,
                        .user = request->user };
    *pods = (Call){ call->server, about, .unreviewed = true };
    if (!*about->name)
        return error_set(err, REASON_BAD_REQUEST, "Name parameter required.");
    return call_resolve(pods, err);
}

static int check_bindable(const Doc *binding, const Doc *pod, Error *err)
{
    const char *name = meta_name(pod), *why = NULL;
    if (*meta_uid(binding) && !str_eq(meta_uid(binding), meta_uid(pod)))
        why = strf("Precondition failed: UID in precondition: %s, UID in object meta: %s", meta_uid(binding),
                   meta_uid(pod));
    else if (meta_revision(binding) && meta_revision(binding) != meta_revision(pod))
        why = "Precondition failed: the ResourceVersion has changed";
    else if (meta_deleting(pod))
        why = strf("pod %s is being deleted, cannot be assigned to a host", name);
    else if (doc_len(pod, "spec.nodeName"))
        why = strf("pod %s is already assigned to node %s", name, str_quote(doc_str(pod, "spec.nodeName")));
    else if (doc_len(pod, "spec.schedulingGates"))
        why = strf("pod %s has non-empty .spec.schedulingGates", name);
    return why ? error_conflict(err, &(Resource){ "", "v1", "pods/binding" }, name, "%s", why) : 0;
}

int pod_bind(Call *call, const Doc **ret, Error *err)
{
    Call pods;
    if (begin(call, &pods, err) < 0)
        return -1;
    const Doc *binding = call->request->body, *pod = NULL;
    Check check = { 0 };
    const Field *root = field_root(&check, binding, NULL);
    if (!str_in(doc_str(binding, "target.kind"), "", "Node"))
        fault_unsupported(root, "target.kind", STRINGS("Node", "<empty>"));
    check_required(root, "target.name");
    int result = check_finish(&check, "", "Binding", meta_name(binding), err) < 0 ? -1 : STORE_RACED;
    while (result == STORE_RACED) {
        if (call_get(&pods, &pod, err) < 0 || check_bindable(binding, pod, err) < 0)
            return -1;
        const Doc *bound = pod;
        doc_set(&bound, "spec.nodeName", doc_get(binding, "target.name"));
        doc_overlay(&bound, "metadata.annotations", doc_get(binding, "metadata.annotations"));
        condition_set(&bound, doc_build("{lastProbeTime:null, status:'True', type:'PodScheduled'}"));
        result = call_store(&pods, (Current){ pod, pod }, bound, &bound, err);
    }
    *ret = created_status();
    return result;
}

static int error_budget(Error *err, int retry_after, const char *cause)
{
    error_set(err, REASON_TOO_MANY_REQUESTS,
              "Cannot evict pod as it would violate the pod's disruption budget.");
    return error_with_status(
        err, doc_build("{details:{causes:[{message:%s, reason:'DisruptionBudget'}], retryAfterSeconds:%p}}",
                       cause, retry_after ? doc_of_int(retry_after) : NULL));
}

/* A pod that is not ready serves nobody, so it may go unless its application is already short. */
static bool costs_nothing(const Doc *budget, const Doc *pod)
{
    int64_t desired = doc_int(budget, "status.desiredHealthy");
    return !pod_is_ready(pod) && (doc_is(budget, "spec.unhealthyPodEvictionPolicy", "AlwaysAllow") ||
                                  (desired > 0 && doc_int(budget, "status.currentHealthy") >= desired));
}

static int spend(Call *pods, const Doc *budget, const Doc *pod, Error *err)
{
    const char *name = meta_name(budget);
    const Doc *status = doc_get(budget, "status"), *spent = budget;
    int64_t allowed = doc_int(status, "disruptionsAllowed");
    if (doc_int(status, "observedGeneration") < doc_int(budget, "metadata.generation"))
        return error_budget(err, 10,
                            strf("The disruption budget %s is still being processed by the server.", name));
    if (doc_len(status, "disruptedPods") > MAX_DISRUPTED)
        return error_forbidden(
            err, &res_poddisruptionbudgets, name,
            "DisruptedPods map too big - too many evictions not confirmed by PDB controller");
    if (allowed <= 0)
        return error_budget(err, 0,
                            strf("The disruption budget %s needs %" PRId64 " healthy pods and has %" PRId64
                                 " currently",
                                 name, doc_int(status, "desiredHealthy"), doc_int(status, "currentHealthy")));
    doc_set_int(&spent, "status.disruptionsAllowed", allowed - 1);
    doc_set_member(&spent, "status.disruptedPods", meta_name(pod), doc_of_time(clock_now()));
    if (allowed == 1)
        condition_set(
            &spent,
            doc_build(
                "{message:'', observedGeneration:%p, reason:'InsufficientPods', status:'False', type:'DisruptionAllowed'}",
                doc_get(status, "observedGeneration")));
    Request update = { VERB_UPDATE, &res_poddisruptionbudgets,        "status", meta_namespace(budget), name,
                       spent,       .dry_run = pods->request->dry_run };
    if (server_call(pods->server, &update, NULL, err) == 0)
        return 0;
    return error_ignore(err, REASON_CONFLICT) == 0 ? STORE_RACED : -1;
}

static int charge_budget(Call *pods, const Doc *pod, Error *err)
{
    if (!pod_is_active(pod) || doc_is(pod, "status.phase", "Pending"))
        return 0;
    DocList budgets = { 0 };
    FOR_EACH (budget, store_list(pods->server->store, &res_poddisruptionbudgets, meta_namespace(pod)))
        if (selector_matches(doc_get(budget, "spec.selector"), meta_labels(pod)))
            doc_list_add(&budgets, budget);
    if (budgets.len > 1)
        return error_set(
            err, REASON_INTERNAL,
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.");
    return !budgets.len || costs_nothing(budgets.items[0], pod) ? 0 : spend(pods, budgets.items[0], pod, err);
}

static int mark_evicted(Call *pods, const char *uid, Error *err)
{
    int result = STORE_RACED;
    for (const Doc *pod, *marked; result == STORE_RACED;) {
        if (call_get(pods, &pod, err) < 0)
            return -1;
        marked = pod;
        if (str_eq(meta_uid(pod), uid))
            condition_set(
                &marked,
                doc_build(
                    "{lastProbeTime:null, message:'Eviction API: evicting', reason:'EvictionByEvictionAPI',"
                    " status:'True', type:'DisruptionTarget'}"));
        result = call_store(pods, (Current){ pod, pod }, marked, &marked, err);
    }
    return result;
}

int pod_evict(Call *call, const Doc **ret, Error *err)
{
    Call pods;
    if (begin(call, &pods, err) < 0)
        return -1;
    Request *request = pods.request;
    const Doc *pod = NULL;
    request->body = doc_get(call->request->body, "deleteOptions");
    bool dry_run = request->dry_run || doc_len(request->body, "dryRun");

    /* A trial first, so that a failed precondition costs the budget nothing. */
    request->dry_run = true;
    int result = call_delete(&pods, ret, err) < 0 ? -1 : STORE_RACED;
    request->dry_run = dry_run;
    while (result == STORE_RACED)
        result = call_get(&pods, &pod, err) < 0 ? -1 : charge_budget(&pods, pod, err);
    if (result < 0 || mark_evicted(&pods, meta_uid(pod), err) < 0)
        return -1;
    doc_set(&request->body, "preconditions", doc_build("{uid:%s}", meta_uid(pod)));
    if (call_delete(&pods, ret, err) < 0)
        return -1;
    *ret = created_status();
    return 0;
}
