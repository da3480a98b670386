#include "why/status.h"

#include "client/informer.h"
#include "object/pod.h"
#include "why/health.h"

#define PROBE_TIMEOUT (5 * SECOND)
/* How long an operator has to give a new object its first conditions, before we take it that it gives none.
 */
#define FIRST_STATUS (10 * SECOND)

typedef struct {
    const char *version, *available, *message;
    bool progressing, degraded;
    const Doc *condition; /* the one that SINCE and MESSAGE come from */
} State;

typedef bool StateReader(const Doc *object, const char *kind, State *ret);

static const char *truth(bool value)
{
    return value ? "True" : "False";
}

static bool is_stale(const Doc *object, const Doc *observer)
{
    return doc_has(observer, "observedGeneration") &&
           doc_int(observer, "observedGeneration") < doc_int(object, "metadata.generation");
}

static const Doc *first_bad_condition(const Doc *object)
{
    DOC_EACH (condition, object, "status.conditions")
        if (condition_is_bad(condition))
            return condition;
    return NULL;
}

static bool read_conditions(const Doc *object, const char *kind, State *ret)
{
    const Doc *main = NULL, *bad = first_bad_condition(object);
    STR_EACH (type, str_list_of(STRINGS("Available", "Ready", "Healthy")))
        main = main ? main : condition_find(object, type);
    const Doc *operator_version = doc_find(object, "status.versions", "name", "operator");
    *ret = (State){
        str_or(doc_str(operator_version, "version"),
               str_or(doc_str(object, "status.nodeInfo.kubeletVersion"), doc_str(object, "status.version"))),
        main ? doc_str(main, "status") : truth(!bad),
        .progressing = is_stale(object, main) || is_stale(object, doc_get(object, "status")) ||
                       condition_true(object, "Progressing") || condition_true(object, "Reconciling"),
        .degraded = bad && bad != main,
        .condition = bad ? bad : main,
    };
    return main || condition_find(object, "Degraded");
}

static bool read_apiservice(const Doc *object, const char *kind, State *ret)
{
    return doc_has(object, "spec.service") && read_conditions(object, kind, ret);
}

static const char *image_tag(const Doc *spec)
{
    const char *image = doc_str(doc_at(doc_get(spec, "containers"), 0), "image"),
               *name = strrchr(str_cat("/", image), '/');
    const char *tag = strchr(str_copy_n(name, strcspn(name, "@")), ':');
    return tag ? tag + 1 : "";
}

static bool read_workload(const Doc *object, const char *kind, State *ret)
{
    int64_t wanted, available;
    workload_counts(kind, object, &wanted, &available);
    const Doc *status = doc_get(object, "status"), *bad = first_bad_condition(object),
              *main = condition_find(object, "Available");
    int64_t updated = doc_int(status, "updatedReplicas") + doc_int(status, "updatedNumberScheduled");
    bool held = doc_is(object, "spec.updateStrategy.type", "OnDelete") ||
                doc_int(object, "spec.updateStrategy.rollingUpdate.partition") ||
                doc_bool(object, "spec.paused");
    bool seen = doc_int(status, "observedGeneration") >= doc_int(object, "metadata.generation");
    bool moving =
        !seen || available < wanted || (!held && (updated < wanted || doc_int(status, "replicas") > wanted));
    *ret = (State){ image_tag(doc_get(object, "spec.template.spec")),
                    truth(seen && (main ? doc_is(main, "status", "True") : available >= wanted)),
                    moving && (!bad || bad == main)
                        ? strf("%" PRId64 " of %" PRId64 " available, %" PRId64 " up to date", available,
                               wanted, updated)
                        : NULL,
                    moving,
                    bad && bad != main,
                    bad ? bad : main };
    return true;
}

static bool read_job(const Doc *job, const char *kind, State *ret)
{
    bool done = condition_true(job, "Complete"), failed = condition_true(job, "Failed");
    *ret = (State){
        image_tag(doc_get(job, "spec.template.spec")),      truth(done), NULL, !done && !failed, failed,
        condition_find(job, failed ? "Failed" : "Complete")
    };
    return !meta_controller(job) && !doc_bool(job, "spec.suspend");
}

static bool read_pod(const Doc *pod, const char *kind, State *ret)
{
    bool well = health_of(kind, pod) == HEALTH_WELL, failed = doc_is(pod, "status.phase", "Failed");
    *ret = (State){ image_tag(doc_get(pod, "spec")),
                    truth(well),
                    NULL,
                    !well && !failed,
                    failed,
                    well ? condition_find(pod, "Ready") : first_bad_condition(pod) };
    FOR_EACH (status, pod_container_statuses(pod))
        ret->message = str_or(ret->message, doc_str(status, "state.waiting.reason"));
    /* A workload's row counts its pods. An operator's resource may go on saying Ready while the operator is
     * down or behind, so its pods speak for themselves until they are ready. */
    const char *owner = doc_str(meta_controller(pod), "kind");
    bool counted = kind_is_workload(owner) || str_eq(owner, "Job");
    return !meta_deleting(pod) && (!*owner || (!counted && ret->progressing));
}

static const Doc *make_row(const char *name, State state, Time since)
{
    bool healthy = str_eq(state.available, "True") && !state.progressing && !state.degraded;
    const char *message = str_or(
        state.message, str_or(doc_str(state.condition, "message"), doc_str(state.condition, "reason")));
    Time changed = doc_time(state.condition, "lastTransitionTime");
    return doc_build(
        "{available:%s, degraded:%s, message:%s, name:%s, progressing:%s, since:%ld, version:%s}",
        state.available, truth(state.degraded), healthy ? "" : message, name, truth(state.progressing),
        changed > 0 ? changed : since, str_or(state.version, ""));
}

bool status_row_is_healthy(const Doc *row)
{
    return doc_is(row, "available", "True") && doc_is(row, "progressing", "False") &&
           doc_is(row, "degraded", "False");
}

static void wake(const Doc *old, const Doc *object, void *cond)
{
    cond_broadcast(cond);
}

/* What we may not read has no rows. */
static int read_objects(const Live *live, const Resource *resource, Cond *on_change, DocList *ret, Error *err)
{
    const char *ns = resource->namespaced ? live->ns : NULL;
    Informer *informer = on_change ? informer_for(&live->client, resource) : NULL;
    if (informer) {
        informer_unsubscribe(informer, wake, on_change);
        informer_subscribe(informer, wake, on_change);
    }
    *ret = informer ? informer_list(informer, ns) : (DocList){ 0 };
    if ((informer && informer_synced(informer)) || client_list(&live->client, resource, ns, ret, err) == 0)
        return 0;
    return err->reason == REASON_FORBIDDEN || err->reason == REASON_NOT_FOUND ? error_ignore(err, err->reason)
                                                                              : -1;
}

static int add_rows(const Live *live, const Resource *resource, StateReader *read, bool expects_conditions,
                    Cond *on_change, DocList *rows, Error *err)
{
    DocList objects;
    if (read_objects(live, resource, on_change, &objects, err) < 0)
        return -1;
    FOR_EACH (object, objects) {
        State state;
        Time made = doc_time(object, "metadata.creationTimestamp");
        bool awaited =
            expects_conditions && !doc_len(object, "status.conditions") && clock_now() - made < FIRST_STATUS;
        if (read(object, resource->kind, &state) || awaited)
            doc_list_add(rows, make_row(str_cat(str_lower(resource->kind), "/", meta_key(object)),
                                        awaited ? (State){ .available = "Unknown",
                                                           "it has no status yet",
                                                           .progressing = true }
                                                : state,
                                        made));
    }
    return 0;
}

static int add_custom_rows(const Live *live, Cond *on_change, DocList *rows, Error *err)
{
    DocList definitions;
    if (read_objects(live, &res_customresourcedefinitions, on_change, &definitions, err) < 0)
        return -1;
    FOR_EACH (definition, definitions)
        DOC_EACH (version, definition, "spec.versions") {
            const Doc *status = doc_get(version, "schema.openAPIV3Schema.properties.status");
            Resource resource = { doc_str(definition, "spec.group"), doc_str(version, "name"),
                                  doc_str(definition, "spec.names.plural"),
                                  doc_str(definition, "spec.names.kind"),
                                  doc_is(definition, "spec.scope", "Namespaced") };
            bool declared = doc_has(status, "properties.conditions"),
                 possible = declared || !doc_has(status, "properties");
            if (possible && doc_bool(version, "storage") && doc_bool(version, "served") &&
                condition_true(definition, "Established") &&
                add_rows(live, &resource, read_conditions, declared, on_change, rows, err) < 0)
                return -1;
        }
    return 0;
}

int status_read(const Live *live, Cond *on_change, DocList *ret, Error *err)
{
    static const struct {
        const Resource *resource;
        StateReader *read;
    } kinds[] = {
        { &res_nodes, read_conditions },
        { &res_apiservices, read_apiservice },
        { &res_deployments, read_workload },
        { &res_statefulsets, read_workload },
        { &res_daemonsets, read_workload },
        { &res_jobs, read_job },
        { &res_pods, read_pod },
    };
    const Doc *version;
    g_auto(Error) unready = { 0 };
    if (remote_get_json(live->remote, "/version", PROBE_TIMEOUT, &version, err) < 0)
        return -1;
    bool ready = remote_get(live->remote, "/readyz", PROBE_TIMEOUT, &(Bytes){ 0 }, &unready) == 0 ||
                 unready.reason == REASON_FORBIDDEN;
    DocList rows = { 0 };
    doc_list_add(&rows,
                 make_row("control-plane",
                          (State){ doc_str(version, "gitVersion"), truth(ready), unready.message }, 0));
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (add_rows(live, kinds[i].resource, kinds[i].read, false, on_change, &rows, err) < 0)
            return -1;
    if (add_custom_rows(live, on_change, &rows, err) < 0)
        return -1;
    *ret = rows;
    return 0;
}
