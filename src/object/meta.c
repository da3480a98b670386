#include "object/meta.h"

const char *meta_name(const Doc *object)
{
    return doc_str(object, "metadata.name");
}

const char *meta_namespace(const Doc *object)
{
    return doc_str(object, "metadata.namespace");
}

const char *meta_uid(const Doc *object)
{
    return doc_str(object, "metadata.uid");
}

int64_t meta_revision(const Doc *object)
{
    return strtoll(doc_str(object, "metadata.resourceVersion"), NULL, 10);
}

bool meta_deleting(const Doc *object)
{
    return doc_has(object, "metadata.deletionTimestamp");
}

const Doc *meta_labels(const Doc *object)
{
    return doc_get(object, "metadata.labels");
}

static const char *map_get(const Doc *object, const char *path, const char *key)
{
    const Doc *value = doc_member(doc_get(object, path), key);
    return value ? doc_str(value, "") : NULL;
}

static void map_set(const Doc **object, const char *path, const char *key, const char *value)
{
    doc_set_member(object, path, key, doc_of_str(value));
    if (!doc_len(*object, path))
        doc_remove(object, path);
}

const char *meta_label(const Doc *object, const char *key)
{
    return map_get(object, "metadata.labels", key);
}

const char *meta_annotation(const Doc *object, const char *key)
{
    return map_get(object, "metadata.annotations", key);
}

void meta_set_label(const Doc **object, const char *key, const char *value)
{
    map_set(object, "metadata.labels", key, value);
}

void meta_set_annotation(const Doc **object, const char *key, const char *value)
{
    map_set(object, "metadata.annotations", key, value);
}

/* Drop the items of the array at `path` whose string at `key` is `text`, and the array if that was all. */
static void remove_matching(const Doc **object, const char *path, const char *key, const char *text)
{
    DocList others = { 0 };
    DOC_EACH (item, *object, path)
        if (!doc_is(item, key, text))
            doc_list_add(&others, item);
    doc_set_list(object, path, others);
}

bool meta_has_finalizer(const Doc *object, const char *finalizer)
{
    return doc_contains(object, "metadata.finalizers", finalizer);
}

void meta_set_finalizer(const Doc **object, const char *finalizer, bool present)
{
    if (present == meta_has_finalizer(*object, finalizer))
        return;
    if (present)
        doc_append(object, "metadata.finalizers", doc_of_str(finalizer));
    else
        remove_matching(object, "metadata.finalizers", "", finalizer);
}

const char *key_of(const char *ns, const char *name)
{
    name = name ? name : "";
    return str_empty(ns) ? name : str_cat(ns, "/", name);
}

const char *meta_key(const Doc *object)
{
    return key_of(meta_namespace(object), meta_name(object));
}

const char *key_namespace(const char *key)
{
    const char *slash = strchr(key, '/');
    return slash ? str_copy_n(key, slash - key) : "";
}

const char *key_name(const char *key)
{
    const char *slash = strchr(key, '/');
    return slash ? slash + 1 : key;
}

const Doc *object_new(const Resource *resource, const char *ns, const char *name)
{
    return doc_build("{apiVersion:%s, kind:%s, metadata:{name:%s, namespace:%s}}",
                     resource_api_version(resource), resource->kind, str_or(name, NULL), str_or(ns, NULL));
}

const Doc *object_reference(const Doc *object)
{
    const Doc *meta = doc_get(object, "metadata");
    return doc_build("{apiVersion:%p, kind:%p, name:%p, namespace:%p, resourceVersion:%p, uid:%p}",
                     doc_get(object, "apiVersion"), doc_get(object, "kind"), doc_get(meta, "name"),
                     doc_get(meta, "namespace"), doc_get(meta, "resourceVersion"), doc_get(meta, "uid"));
}

const Doc *owner_reference(const Doc *owner)
{
    return doc_build("{apiVersion:%p, blockOwnerDeletion:true, controller:true, kind:%p, name:%s, uid:%s}",
                     doc_get(owner, "apiVersion"), doc_get(owner, "kind"), meta_name(owner), meta_uid(owner));
}

const Doc *meta_controller(const Doc *object)
{
    DOC_EACH (owner, object, "metadata.ownerReferences")
        if (doc_bool(owner, "controller"))
            return owner;
    return NULL;
}

const char *random_suffix(size_t len)
{
    /* No vowels, so that no words come up. */
    static const char alphabet[] = "bcdfghjklmnpqrstvwxz2456789";
    char *suffix = scratch_new(char, len + 1);
    for (size_t i = 0; i < len; i++)
        suffix[i] = alphabet[g_random_int_range(0, sizeof(alphabet) - 1)];
    return suffix;
}

const Doc *condition_find(const Doc *object, const char *type)
{
    return doc_find(object, "status.conditions", "type", type);
}

bool condition_true(const Doc *object, const char *type)
{
    return doc_is(condition_find(object, type), "status", "True");
}

void condition_set(const Doc **object, const Doc *condition)
{
    const Doc *old = condition_find(*object, doc_str(condition, "type"));
    if (!doc_has(condition, "lastTransitionTime")) {
        if (doc_same(old, condition, "status"))
            doc_take(&condition, old, "lastTransitionTime");
        else
            doc_set(&condition, "lastTransitionTime", doc_of_time(clock_now()));
    }
    doc_upsert(object, "status.conditions", "type", condition);
}

void condition_remove(const Doc **object, const char *type)
{
    remove_matching(object, "status.conditions", "type", type);
}
