/* Create, update and patch: the one pipeline. A write that loses a race starts again from the newer object,
 * so only a client that named a resourceVersion ever sees a conflict. */
#include "apiserver/pipeline.h"
#include "kinds/check.h"
#include "schema/schema.h"

#define GENERATED_SUFFIX 5
#define GENERATED_MAX 63
#define GENERATE_TRIES 8

static int convert_for_manager(const FieldWriter *writer, const char *api_version, DocList objects,
                               const Schema **ret_schema, Error *err)
{
    const Call *call = writer->data;
    const Kind *own = call->kind, *other = registry_find_kind(api_version, writer->kind);
    const Doc *definition =
        store_get(call->server->store, &res_customresourcedefinitions, NULL, resource_name(own->resource));
    if (definition && !doc_find(definition, "spec.versions", "name", key_name(api_version)))
        return error_set(err, REASON_NOT_FOUND, "%s is no longer defined", api_version);
    if (!other || !resource_equal(kind_storage(own), kind_storage(other)))
        return error_set(err, REASON_UNAVAILABLE, "%s is not served", api_version);
    *ret_schema = kind_schema(other);
    if (definition && !doc_is(definition, "spec.conversion.strategy", "Webhook"))
        return 0;
    if ((own->to_storage && own->to_storage(own, objects, err) < 0) ||
        (other->from_storage && other->from_storage(other, objects, err) < 0))
        return error_internal(err, "%s", err->message);
    return 0;
}

FieldWriter call_writer(const Call *call)
{
    const Request *request = call->request;
    return (FieldWriter){
        .schema = kind_schema(call->kind),
        .manager = request->field_manager,
        .api_version = resource_api_version(request->resource),
        .subresource = request->subresource,
        .ignored = kind_ignored_fields(call->kind, request->subresource),
        .kind = call->kind->resource->kind,
        .convert = convert_for_manager,
        .data = call,
    };
}

Admission call_admission(Call *call, Operation operation, const Doc *object, const Doc *old)
{
    return (
        Admission){ call->request, operation, str_or(call->request->name, meta_name(object ? object : old)),
                    call->kind,    object,    old };
}

int call_mutate(Call *call, Admission *admission, Error *err)
{
    return call->unreviewed ? 0 : admission_mutate(call->server->admitter, admission, err);
}

int call_validate(Call *call, Admission *admission, Error *err)
{
    return call->unreviewed ? 0 : admission_validate(call->server->admitter, admission, err);
}

int call_admit(Call *call, Operation operation, const Doc **object, Error *err)
{
    Admission admission = call_admission(call, operation, *object, NULL);
    if (call_mutate(call, &admission, err) < 0 || call_validate(call, &admission, err) < 0)
        return -1;
    *object = admission.object;
    return 0;
}

/* Take about the size of `doc` as JSON from *room, stopping once that is used up. */
static bool fits(const Doc *doc, ssize_t *room)
{
    *room -= 3 + (doc->type == DOC_STRING ? doc->len : 0);
    for (size_t i = 0; doc->type >= DOC_ARRAY && i < doc->len && *room >= 0; i++) {
        if (doc->type == DOC_OBJECT)
            *room -= 3 + doc->members[i].key->len;
        fits(doc->type == DOC_OBJECT ? doc->members[i].value : doc->items[i], room);
    }
    return *room >= 0;
}

int check_object_size(const Doc *object, Error *err)
{
    if (fits(object, &(ssize_t){ API_MAX_BODY }))
        return 0;
    return error_set(err, REASON_TOO_LARGE, "Request entity too large: limit is %zu", API_MAX_BODY);
}

/* A node in this process renews its Lease for ever, and an idle cluster is not to write. */
static WriteMode write_mode(const Call *call, const Doc *old, const Doc *object)
{
    bool renewal = !call->exchange && old && object && call->kind->resource == &res_leases &&
                   str_eq(call->request->ns, "kube-node-lease") &&
                   g_hash_table_contains(call->server->local_nodes, meta_name(old));
    return renewal ? WRITE_VOLATILE : WRITE_DURABLE;
}

int call_store(Call *call, Current current, const Doc *object, const Doc **ret, Error *err)
{
    *ret = object ? object : current.live;
    if (kind_to_storage(call->kind, &object, err) < 0)
        return -1;
    if (call->request->dry_run || doc_equal(object, current.stored)) {
        if (!object || !(call->kind->flags & KIND_CUSTOM))
            return 0;
        *ret = object; /* the reply lacks what the stored version cannot hold */
        return kind_from_storage(call->kind, ret, err);
    }
    if (object && check_object_size(object, err) < 0)
        return -1;
    if (store_write(call->server->store, kind_storage(call->kind), current.stored, object,
                    write_mode(call, current.stored, object), ret, err) < 0)
        return error_ignore(err, REASON_CONFLICT) == 0 ? STORE_RACED
                                                       : error_internal(err, "%s", err->message);
    const Lifecycle *lifecycle = lifecycle_of(call->kind);
    if (lifecycle->release && current.live)
        lifecycle->release(call, current.live);
    return kind_from_storage(call->kind, ret, err);
}

static void drop_repeated_owners(Request *request, const Doc **object)
{
    DocList owners = doc_items(*object, "metadata.ownerReferences"), unique = { 0 };
    if (owners.len < 2)
        return;
    StrList repeated = { 0 };
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    FOR_EACH (owner, doc_list_hold(owners)) {
        if (g_hash_table_add(seen, (void *)owner))
            doc_list_add(&unique, owner);
        else
            str_list_add(&repeated, doc_str(owner, "uid"));
    }
    if (repeated.len)
        request_warn(
            request,
            ".metadata.ownerReferences contains duplicate entries; API server dedups owner references in 1.20+, and may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) observed: %s",
            str_join(repeated, ", "));
    doc_set_list(object, "metadata.ownerReferences", unique);
}

/* The metadata that is the server's to set: new on a create, and otherwise as it was. */
static const Doc *with_system_fields(const Doc *object, const Doc *old)
{
    const Doc *meta = doc_get(object, "metadata"), *was = doc_get(old, "metadata");
    doc_remove(&meta, "selfLink");
    if (old) {
        doc_take(&meta, was, "generation");
        doc_take(&meta, was, "creationTimestamp");
        doc_take(&meta, was, "resourceVersion");
        if (!doc_len(meta, "uid"))
            doc_take(&meta, was, "uid");
        if (doc_has(was, "deletionTimestamp"))
            doc_take(&meta, was, "deletionTimestamp");
        if (!doc_has(meta, "deletionGracePeriodSeconds"))
            doc_take(&meta, was, "deletionGracePeriodSeconds");
    } else {
        doc_set_str(&meta, "uid", random_uuid());
        doc_set(&meta, "creationTimestamp", doc_of_time(clock_now()));
        doc_remove(&meta, "deletionTimestamp");
        doc_remove(&meta, "deletionGracePeriodSeconds");
        if (!doc_len(meta, "name") && doc_len(meta, "generateName"))
            doc_set_str(&meta, "name",
                        strf("%.*s%s", GENERATED_MAX - GENERATED_SUFFIX, doc_str(meta, "generateName"),
                             random_suffix(GENERATED_SUFFIX)));
    }
    doc_set(&object, "metadata", meta);
    return object;
}

static int prepare_and_validate(Call *call, Request *request, const Doc *old, const Doc **object, Error *err)
{
    const Lifecycle *lifecycle = lifecycle_of(call->kind);
    *object = with_system_fields(*object, old);
    if (lifecycle->claim && !request->subresource &&
        lifecycle->claim(&(Call){ call->server, request, call->kind }, old, object, err) < 0)
        return -1;
    Write write = { call->kind, request, old, *object };
    kind_prepare(&write);
    if (schema_normalize(kind_typed_schema(call->kind), &write.object, old, err) < 0 ||
        kind_validate(&write, err) < 0)
        return -1;
    *object = write.object;
    return lifecycle->permit ? lifecycle->permit(call, old, *object, err) : 0;
}

/* If the object was fine until webhooks changed it, say so. */
static void blame_webhooks(Call *call, const Admission *admission, const Doc *old)
{
    const Doc *before = admission ? admission_before_webhooks(admission) : NULL;
    Request trial = *call->request;
    trial.dry_run = true;
    trial.warnings = (StrList){ 0 };
    g_auto(Error) err = { 0 };
    if (before && prepare_and_validate(call, &trial, old, &before, &err) == 0)
        admission_blame_webhooks(admission);
}

static int check_object(Call *call, const Admission *admission, const Doc *old, const Doc **object,
                        Error *err)
{
    if (call_check_names(call, object, err) < 0)
        return -1;
    drop_repeated_owners(call->request, object);
    if (!call->unreviewed && auth_check_escalation(call->server->auth, call->request, old, *object, err) < 0)
        return -1;
    if (prepare_and_validate(call, call->request, old, object, err) == 0)
        return 0;
    if (err->reason == REASON_INVALID)
        blame_webhooks(call, admission, old);
    return -1;
}

int call_check_update(Call *call, const Admission *admission, const Doc *live, const Doc **object, Error *err)
{
    const Request *request = call->request;
    const Resource *resource = request->resource;
    const char *version = doc_str(*object, "metadata.resourceVersion");
    if (request->verb == VERB_UPDATE && *meta_uid(*object) && !str_eq(meta_uid(*object), meta_uid(live)))
        return error_conflict(
            err, resource, request->name,
            "StorageError: invalid object, Code: 4, Key: /registry/%s/%s, ResourceVersion: 0, AdditionalErrorMsg: Precondition failed: UID in precondition: %s, UID in object meta: %s",
            resource->plural, meta_key(live), meta_uid(*object), meta_uid(live));
    if (str_in(version, "", "0") && call->kind->flags & KIND_NEEDS_VERSION)
        return error_invalid(err, resource->group, resource->plural, request->name,
                             "metadata.resourceVersion", FAULT_INVALID, doc_of_int(0),
                             "must be specified for an update");
    if (!str_in(version, "", "0") && !doc_is(live, "metadata.resourceVersion", version))
        return error_conflict(
            err, resource, request->name,
            "the object has been modified; please apply your changes to the latest version and try again");
    if (check_object(call, admission, live, object, err) < 0)
        return -1;
    fields_ignore_timestamps(live, object);
    return 0;
}

/* Whatever a write that came to nothing has claimed goes back. */
static int settle(Call *call, const Doc *object, int result)
{
    const Lifecycle *lifecycle = lifecycle_of(call->kind);
    if (result != 0 && lifecycle->release && object)
        lifecycle->release(call, object);
    return result;
}

static int try_create(Call *call, Admission admission, const Doc **object, const Doc **ret, Error *err)
{
    if (check_object(call, &admission, NULL, object, err) < 0)
        return -1;
    admission.object = *object;
    admission.name = meta_name(*object);
    if (call_validate(call, &admission, err) < 0)
        return -1;
    if (meta_revision(*object) && !call->request->dry_run) {
        error_set(err, REASON_INTERNAL, "resourceVersion should not be set on objects to be created");
        return error_with_status(err, doc_build("{reason:''}"));
    }
    if (store_get(call->server->store, kind_storage(call->kind), call->request->ns, admission.name))
        return STORE_RACED;
    return call_store(call, (Current){ 0 }, *object, ret, err);
}

/* Returns STORE_RACED, with the error set, if the name is taken. */
static int create(Call *call, const Doc *proposed, const Doc **ret, Error *err)
{
    Admission admission = call_admission(call, OPERATION_CREATE, proposed, NULL);
    if (call_mutate(call, &admission, err) < 0)
        return -1;
    const Doc *object = NULL;
    for (int tries = *meta_name(admission.object) ? 1 : GENERATE_TRIES; tries > 0; tries--) {
        object = admission.object;
        int result = try_create(call, admission, &object, ret, err);
        call->request->created = result == 0;
        if (settle(call, object, result) != STORE_RACED)
            return result;
    }
    error_already_exists(err, call->request->resource, meta_name(object));
    if (meta_deleting(
            store_get(call->server->store, kind_storage(call->kind), call->request->ns, meta_name(object))))
        error_wrap(err, "object is being deleted");
    return STORE_RACED;
}

int call_create(Call *call, const Doc **ret, Error *err)
{
    const Doc *object = call->request->body;
    if (call_check_names(call, &object, err) < 0)
        return -1;
    doc_remove(&object, "metadata.uid");
    doc_remove(&object, "metadata.creationTimestamp");
    FieldWriter writer = call_writer(call);
    fields_record_update(&writer, NULL, &object);
    return create(call, object, ret, err) == 0 ? 0 : -1;
}

/* What the client wants the object to become, with its managedFields. */
static int propose(Call *call, const Doc *live, const Doc **ret, Error *err)
{
    const Request *request = call->request;
    FieldWriter writer = call_writer(call);
    if (request->verb == VERB_PATCH && request->patch_type == PATCH_APPLY) {
        if (fields_apply(&writer, live, request->body, request->force, ret, err) < 0 ||
            call_decode_applied(call, ret, live, err) < 0)
            return -1;
        if (!*meta_name(*ret))
            doc_set_str(ret, "metadata.name", request->name);
        return call_check_names(call, ret, err);
    }
    if (call_edit(call, live, ret, err) < 0)
        return -1;
    fields_record_update(&writer, live, ret);
    return 0;
}

static int create_on_update(Call *call, const Doc **ret, Error *err)
{
    const Request *request = call->request;
    bool allowed = request->verb == VERB_PATCH ? request->patch_type == PATCH_APPLY
                                               : call->kind->flags & KIND_CREATE_ON_UPDATE;
    if (!allowed || request->subresource)
        return error_not_found(err, request->resource, request->name);
    const Doc *object = NULL;
    if (propose(call, NULL, &object, err) < 0 || call_authorize(call, "create", err) < 0)
        return -1;
    if (*meta_uid(object))
        return error_conflict(
            err, request->resource, request->name,
            "uid mismatch: the provided object specified UID %s, and no existing object was found",
            meta_uid(object));
    doc_remove(&object, "metadata.resourceVersion");
    int result = create(call, object, ret, err);
    if (result == STORE_RACED)
        error_clear(err);
    return result;
}

static int try_update(Call *call, Current current, const Doc **object, const Doc **ret, Error *err)
{
    Admission admission = call_admission(call, OPERATION_UPDATE, NULL, current.live);
    if (propose(call, current.live, &admission.object, err) < 0 || call_mutate(call, &admission, err) < 0)
        return -1;
    *object = admission.object;
    if (call_check_update(call, &admission, current.live, object, err) < 0)
        return -1;
    admission.object = *object;
    if (call_validate(call, &admission, err) < 0)
        return -1;
    if (!deletion_complete(call->kind, *object))
        return call_store(call, current, *object, ret, err);
    int result = call_store(call, current, NULL, ret, err);
    *ret = *object;
    return result;
}

int call_update(Call *call, const Doc **ret, Error *err)
{
    int result = STORE_RACED;
    while (result == STORE_RACED) {
        Current current;
        const Doc *object = NULL;
        if (call_read(call, &current, err) < 0)
            return -1;
        result =
            current.live ? try_update(call, current, &object, ret, err) : create_on_update(call, ret, err);
        settle(call, object, result);
    }
    return result;
}
