/* Moves custom resources between versions: by relabelling them, or through the definition's webhook. */
#include "crd/custom.h"
#include "object/meta.h"

#define CONVERSION_TIMEOUT (30 * SECOND)

static int prune(const Version *version, const Doc **object, Error *err)
{
    return schema_decode(&version_shape(version)->schema, object, NULL, NULL, err);
}

static int make_fit(const Version *version, const Doc **object, Error *err)
{
    if (prune(version, object, err) < 0)
        return -1;
    *object = shape_defaulted(version_shape(version), *object);
    return 0;
}

static int ask_webhook(const Version *to, DocList objects, DocList *ret, Error *err)
{
    const Doc *webhook = doc_get(to->all->spec, "conversion.webhook"), *reply;
    const char *version = NULL, *uid = random_uuid();
    STR_EACH (offered, doc_strings(webhook, "conversionReviewVersions"))
        version = !version && str_in(offered, "v1", "v1beta1") ? offered : version;
    const Doc *review = doc_build(
        "{apiVersion:%s, kind:'ConversionReview', request:{uid:%s, desiredAPIVersion:%s, objects:%p}}",
        api_version_join(res_customresourcedefinitions.group, str_or(version, "v1")), uid, to->api_version,
        doc_of_list(objects));
    if (webhook_call(to->all->caller, doc_get(webhook, "clientConfig"), review, CONVERSION_TIMEOUT, &reply,
                     err) < 0)
        return -1;

    /* Webhooks for v1beta1 were never held to naming the type or the uid. */
    bool strict = !str_eq(version, "v1beta1");
    const Doc *response = doc_get(reply, "response");
    if (strict && (!doc_same(reply, review, "apiVersion") || !doc_same(reply, review, "kind")))
        return error_set(
            err, REASON_INTERNAL, "expected webhook response of %s, Kind=ConversionReview, got %s, Kind=%s",
            doc_str(review, "apiVersion"), str_or(doc_str(reply, "apiVersion"), "/"), doc_str(reply, "kind"));
    if (doc_type(response) != DOC_OBJECT)
        return error_set(err, REASON_INTERNAL, "no response provided");
    if (strict && !doc_is(response, "uid", uid))
        return error_set(err, REASON_INTERNAL, "expected response.uid=%s, got %s", str_quote(uid),
                         str_quote(doc_str(response, "uid")));
    if (!doc_is(response, "result.status", "Success"))
        return error_set(
            err, REASON_INTERNAL, "%s",
            str_or(doc_str(response, "result.message"), strf("response.result.status was '%s', not 'Success'",
                                                             doc_str(response, "result.status"))));
    *ret = doc_items(response, "convertedObjects");
    return 0;
}

/* Of the metadata, a webhook may change only the labels and annotations. */
static int accept_converted(const Version *to, const Doc *converted, const Doc **object, Error *err)
{
    static const char *const fixed[][2] = { { "kind", "kind" },
                                            { "metadata.name", "name" },
                                            { "metadata.namespace", "namespace" },
                                            { "metadata.uid", "UID" } };
    if (!doc_is(converted, "apiVersion", to->api_version))
        return error_set(err, REASON_INTERNAL, "invalid groupVersion (expected %s, received %s)",
                         to->api_version, doc_str(converted, "apiVersion"));
    for (size_t i = 0; i < COUNT(fixed); i++)
        if (!doc_is(converted, fixed[i][0], doc_str(*object, fixed[i][0])))
            return error_set(err, REASON_INTERNAL, "must have the same %s: %s != %s", fixed[i][1],
                             doc_str(*object, fixed[i][0]), doc_str(converted, fixed[i][0]));

    const Doc *metadata = doc_get(*object, "metadata");
    doc_take(&metadata, doc_get(converted, "metadata"), "labels");
    doc_take(&metadata, doc_get(converted, "metadata"), "annotations");
    doc_set(&converted, "metadata", metadata);
    if (prune(to, &converted, err) < 0)
        return -1;
    Check check = { 0 };
    const Field *root = field_root(&check, converted, NULL);
    check_if(root, "metadata.labels", check_labels);
    check_if(root, "metadata.annotations", check_annotations);
    *object = converted;
    return check_finish(&check, to->resource.group, to->resource.kind, meta_name(converted), err);
}

static int convert_by_webhook(const Version *to, DocList objects, DocList pending, Error *err)
{
    DocList converted = { 0 };
    const char *source = strf("%s, Kind=%s", doc_str(pending.items[0], "apiVersion"), to->resource.kind);
    if (ask_webhook(to, pending, &converted, err) < 0)
        return error_wrap(err, "conversion webhook for %s failed", source);
    if (converted.len != pending.len)
        return error_set(err, REASON_INTERNAL, "conversion webhook for %s returned %zu objects, expected %zu",
                         source, converted.len, pending.len);
    for (size_t i = 0, next = 0; i < objects.len; i++)
        if (!doc_is(objects.items[i], "apiVersion", to->api_version) &&
            accept_converted(to, converted.items[next++], &objects.items[i], err) < 0)
            return error_wrap(err, "conversion webhook for %s returned invalid object", source);
    return 0;
}

static int convert(const Version *to, DocList objects, Error *err)
{
    bool by_webhook = doc_is(to->all->spec, "conversion.strategy", "Webhook");
    DocList pending = { 0 };
    for (const Doc **object = objects.items; object < objects.items + objects.len; object++) {
        if (doc_is(*object, "apiVersion", to->api_version))
            continue;
        if (by_webhook) {
            doc_list_add(&pending, *object);
            continue;
        }
        doc_set_str(object, "apiVersion", to->api_version);
        if (prune(to, object, err) < 0)
            return -1;
    }
    g_auto(Error) failure = { 0 };
    if (pending.len && convert_by_webhook(to, objects, pending, &failure) < 0)
        return error_set(err, REASON_INTERNAL, "%s", failure.message);
    return 0;
}

int custom_to_storage(const Kind *kind, DocList objects, Error *err)
{
    const Version *from = kind->data, *to = from->all->storage;
    if (convert(to, objects, err) < 0)
        return -1;
    for (size_t i = 0; from != to && i < objects.len; i++)
        objects.items[i] = shape_defaulted(version_shape(to), objects.items[i]);
    return 0;
}

int custom_from_storage(const Kind *kind, DocList objects, Error *err)
{
    const CustomKinds *all = ((const Version *)kind->data)->all;
    for (const Doc **object = objects.items; object < objects.items + objects.len; object++)
        for (size_t i = 0; i < all->count && meta_revision(*object) < all->revision; i++)
            if (doc_is(*object, "apiVersion", all->versions[i].api_version) &&
                make_fit(&all->versions[i], object, err) < 0)
                return -1;
    return convert(kind->data, objects, err);
}
