/* Deleting. An object goes at once unless it has a grace period or finalizers; then it is only marked, and
 * goes with the write that takes the last of those away. */
#include "apiserver/pipeline.h"
#include "kinds/check.h"

bool deletion_complete(const Kind *kind, const Doc *object)
{
    const Lifecycle *lifecycle = lifecycle_of(kind);
    return meta_deleting(object) && !doc_len(object, "metadata.finalizers") &&
           !doc_int(object, "metadata.deletionGracePeriodSeconds") &&
           !(lifecycle->lingers && lifecycle->lingers(object));
}

static int check_options(const Doc *options, Error *err)
{
    Check check = { 0 };
    const Field *root = field_root(&check, options, NULL);
    if (doc_has(options, "orphanDependents") && doc_has(options, "propagationPolicy"))
        fault_invalid(root, "propagationPolicy",
                      "orphanDependents and deletionPropagation cannot be both set");
    if (doc_has(options, "propagationPolicy") &&
        !str_in(doc_str(options, "propagationPolicy"), "Foreground", "Background", "Orphan"))
        fault_unsupported(root, "propagationPolicy", STRINGS("Foreground", "Background", "Orphan", "nil"));
    return check_finish(&check, "meta.k8s.io", "DeleteOptions", "", err);
}

static int check_preconditions(const Call *call, const Doc *object, Error *err)
{
    static const struct {
        const char *field, *name, *guess;
    } rules[] = { { "uid", "UID", "deleted and then recreated" },
                  { "resourceVersion", "ResourceVersion", "modified" } };
    const Doc *wanted = doc_get(call->request->body, "preconditions"), *meta = doc_get(object, "metadata");
    Resource by_kind = *call->request->resource;
    by_kind.plural = by_kind.kind;
    for (size_t i = 0; i < COUNT(rules); i++)
        if (doc_has(wanted, rules[i].field) && !doc_same(wanted, meta, rules[i].field))
            return error_conflict(
                err, &by_kind, meta_name(object),
                "the %s in the precondition (%s) does not match the %s in record (%s). The object might have been %s",
                rules[i].name, doc_str(wanted, rules[i].field), rules[i].name, doc_str(meta, rules[i].field),
                rules[i].guess);
    return 0;
}

/* Two finalizers tell the garbage collector what to do about the dependents. */
static void set_propagation(const Kind *kind, const Doc *options, const Doc **object)
{
    const char *policy = doc_str(options, "propagationPolicy");
    if (doc_has(options, "orphanDependents"))
        policy = doc_bool(options, "orphanDependents") ? "Orphan" : "Background";
    if (!*policy && kind->flags & KIND_ORPHANS && !meta_has_finalizer(*object, "foregroundDeletion"))
        policy = "Orphan";
    /* The collector does not follow Events, so it would never take these off. */
    if (!*policy || kind_storage(kind) == &res_events)
        return;
    meta_set_finalizer(object, "orphan", str_eq(policy, "Orphan"));
    meta_set_finalizer(object, "foregroundDeletion", str_eq(policy, "Foreground"));
}

static void set_deadline(const Doc **object, Time deadline, int64_t grace)
{
    doc_set(object, "metadata.deletionTimestamp", doc_of_time(deadline));
    doc_set_int(object, "metadata.deletionGracePeriodSeconds", grace);
}

/* A grace period can be cut short, but never lengthened. */
static void shorten_grace(const Doc **object, int64_t grace)
{
    int64_t before = doc_int(*object, "metadata.deletionGracePeriodSeconds");
    grace = grace < 0 ? 1 : grace;
    if (grace >= before)
        return;
    Time now = clock_now(), deadline = doc_time(*object, "metadata.deletionTimestamp") -
                                       duration_seconds(before) + duration_seconds(grace);
    set_deadline(object, MAX(deadline, now), deadline < now ? MIN(grace, 1) : grace);
}

static const Doc *marked_for_deletion(const Kind *kind, const Doc *object, const Doc *options)
{
    const Lifecycle *lifecycle = lifecycle_of(kind);
    const Doc *asked = doc_get(options, "gracePeriodSeconds");
    set_propagation(kind, options, &object);
    if (meta_deleting(object)) {
        shorten_grace(&object, doc_int_or(asked, "", INT64_MAX));
        return object;
    }
    int64_t grace = lifecycle->grace ? lifecycle->grace(object, asked) : 0,
            generation = doc_int(object, "metadata.generation");
    set_deadline(&object, clock_now() + duration_seconds(grace), grace);
    if (lifecycle->begin_deletion)
        lifecycle->begin_deletion(&object);
    else if (generation)
        doc_set_int(&object, "metadata.generation", generation + 1);
    return object;
}

static const Doc *deleted_status(const Resource *resource, const Doc *object)
{
    const Doc *status = status_success();
    doc_set(&status, "details",
            doc_build("{group:%s, kind:%s, name:%s, uid:%s}", str_or(resource->group, NULL), resource->plural,
                      meta_name(object), meta_uid(object)));
    return status;
}

/* *ret gets the object as it is left, or as it last was. */
static int try_delete(Call *call, Current current, bool *ret_gone, const Doc **ret, Error *err)
{
    Admission admission = call_admission(call, OPERATION_DELETE, NULL, current.live);
    if (check_preconditions(call, current.live, err) < 0 || call_mutate(call, &admission, err) < 0 ||
        call_validate(call, &admission, err) < 0)
        return -1;
    const Doc *marked = marked_for_deletion(call->kind, current.live, call->request->body);
    *ret_gone = deletion_complete(call->kind, marked);
    /* Those who watch pods count on seeing each one marked before it goes. */
    if (!*ret_gone || (lifecycle_of(call->kind)->grace && !meta_deleting(current.live))) {
        int result = call_store(call, current, marked, ret, err);
        if (result != 0 || !*ret_gone)
            return result;
        const Doc *last = *ret;
        result = call_store(call, (Current){ last, last }, NULL, ret, err);
        if (result != STORE_RACED || call_read(call, &current, err) < 0 || current.live)
            return result;
        *ret = last; /* someone who saw the mark finished the job */
        return 0;
    }
    return call_store(call, current, NULL, ret, err);
}

static int delete_one(Call *call, bool *ret_gone, const Doc **ret, Error *err)
{
    int result = STORE_RACED;
    while (result == STORE_RACED) {
        Current current;
        if (call_read(call, &current, err) < 0)
            return -1;
        if (!current.live)
            return error_not_found(err, call->request->resource, call->request->name);
        result = try_delete(call, current, ret_gone, ret, err);
    }
    return result;
}

int call_delete(Call *call, const Doc **ret, Error *err)
{
    bool gone = false;
    if (check_options(call->request->body, err) < 0 || delete_one(call, &gone, ret, err) < 0)
        return -1;
    if (gone && !(call->kind->flags & KIND_RETURNS_DELETED))
        *ret = deleted_status(call->request->resource, *ret);
    return 0;
}

typedef struct {
    const Call *call;
    DocList objects;
} Sweep;

static int delete_item(size_t index, void *data, Error *err)
{
    SCRATCH_SCOPE;
    const Sweep *sweep = data;
    Request request = *sweep->call->request;
    request.name = meta_name(sweep->objects.items[index]);
    request.warnings = (StrList){ 0 };
    Call call = *sweep->call;
    call.request = &request;
    const Doc *last;
    return delete_one(&call, &(bool){ false }, &last, err) < 0 ? error_ignore(err, REASON_NOT_FOUND) : 0;
}

int call_delete_collection(Call *call, const Doc **ret, Error *err)
{
    if (check_options(call->request->body, err) < 0 || call_list(call, ret, err) < 0)
        return -1;
    Sweep sweep = { call, doc_items(*ret, "items") };
    return fiber_parallel(sweep.objects.len, delete_item, &sweep, err);
}
