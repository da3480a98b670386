/* The /scale subresource: a small view of an object, through which only its replicas can be written.
 * Admission sees the Scale; validation and managedFields see the object. */
#include "apiserver/pipeline.h"
#include "kinds/check.h"
#include "object/selector.h"

static const char *selector_text(const Doc *selector)
{
    if (doc_type(selector) != DOC_OBJECT)
        return doc_str(selector, "");
    bool plain = doc_type(doc_get(selector, "matchLabels")) != DOC_OBJECT &&
                 doc_type(doc_get(selector, "matchExpressions")) != DOC_ARRAY;
    return selector_format(plain ? doc_build("{matchLabels:%p}", selector) : selector);
}

static const Doc *scale_of(const ScalePaths *paths, const Doc *object)
{
    const Doc *meta = doc_get(object, "metadata");
    const char *selector = paths->selector ? selector_text(doc_get(object, paths->selector)) : "";
    int64_t replicas = doc_int(object, paths->spec_replicas);
    return doc_build(
        "{apiVersion:'autoscaling/v1', kind:'Scale', metadata:{creationTimestamp:%p, name:%p, namespace:%p,"
        " resourceVersion:%p, uid:%p}, spec:{replicas:%p}, status:{replicas:%ld, selector:%s}}",
        doc_get(meta, "creationTimestamp"), doc_get(meta, "name"), doc_get(meta, "namespace"),
        doc_get(meta, "resourceVersion"), doc_get(meta, "uid"), replicas ? doc_of_int(replicas) : NULL,
        doc_int(object, paths->status_replicas), str_or(selector, NULL));
}

/* The Scale that the client wants, and `live` with the managedFields that follow from that. */
static int propose_scale(Call *call, const Doc *live, const Doc **ret_scale, const Doc **ret_object,
                         Error *err)
{
    const Request *request = call->request;
    const ScalePaths *paths = call->kind->scale;
    FieldWriter writer = call_writer(call);
    writer.ignored = NULL;
    if (request->verb == VERB_PATCH && request->patch_type == PATCH_APPLY) {
        const Doc *config = object_new(request->resource, request->ns, request->name);
        doc_set(&config, paths->spec_replicas, doc_get(request->body, "spec.replicas"));
        doc_take(&config, request->body, "metadata.resourceVersion");
        if (fields_apply(&writer, live, config, request->force, ret_object, err) < 0)
            return -1;
        *ret_scale = scale_of(paths, *ret_object);
        return 0;
    }
    if (call_edit(call, scale_of(paths, live), ret_scale, err) < 0)
        return -1;
    *ret_object = live;
    doc_set_int(ret_object, paths->spec_replicas, doc_int(*ret_scale, "spec.replicas"));
    fields_record_update(&writer, live, ret_object);
    return 0;
}

static int try_scale(Call *call, Current current, const Doc **ret, Error *err)
{
    const ScalePaths *paths = call->kind->scale;
    Admission admission = call_admission(call, OPERATION_UPDATE, NULL, scale_of(paths, current.live));
    const Doc *object = NULL;
    if (propose_scale(call, current.live, &admission.object, &object, err) < 0 ||
        call_mutate(call, &admission, err) < 0)
        return -1;
    int64_t replicas = doc_int(admission.object, "spec.replicas");
    if (replicas < 0)
        return error_invalid(err, "autoscaling", "Scale", call->request->name, "spec.replicas", FAULT_INVALID,
                             doc_of_int(replicas), "must be greater than or equal to 0");
    doc_set_int(&object, paths->spec_replicas, replicas);
    doc_take(&object, admission.object, "metadata.uid");
    if (meta_revision(admission.object))
        doc_take(&object, admission.object, "metadata.resourceVersion");

    Request whole = *call->request;
    whole.subresource = NULL;
    whole.warnings = (StrList){ 0 };
    if (call_check_update(&(Call){ call->server, &whole, call->kind }, NULL, current.live, &object, err) <
            0 ||
        call_validate(call, &admission, err) < 0)
        return -1;
    return call_store(call, current, object, ret, err);
}

int call_scale(Call *call, const Doc **ret, Error *err)
{
    const Request *request = call->request;
    const ScalePaths *paths = call->kind->scale;
    int result = STORE_RACED;
    while (result == STORE_RACED) {
        Current current;
        if (call_read(call, &current, err) < 0)
            return -1;
        if (!current.live)
            return error_not_found(err, request->resource, request->name);
        if (request->verb == VERB_GET && !doc_has(current.live, paths->spec_replicas))
            return error_internal(err, "the spec replicas field \".%s\" does not exist",
                                  paths->spec_replicas);
        *ret = current.live;
        result = request->verb == VERB_GET ? 0 : try_scale(call, current, ret, err);
    }
    if (result == 0)
        *ret = scale_of(paths, *ret);
    return result;
}
