/* A selector is filed under one of the labels that it demands, and an object under each label that it has.
 * What is found that way is then checked against the whole selector. */
#include "controllers/select.h"

const Doc *selector_of(const Doc *object)
{
    const Doc *selector = doc_get(object, "spec.selector");
    if (!str_in(doc_str(object, "kind"), "Service", "ReplicationController"))
        return selector;
    return doc_len(selector, "") ? doc_build("{matchLabels:%p}", selector) : NULL;
}

static const char *label_entry(const char *ns, const Member *label)
{
    return str_cat(ns, "/", label->key->text, "=", doc_str(label->value, ""));
}

/* One that demands no particular label is filed under its namespace. */
static const char *selector_entry(const char *ns, const Doc *selector)
{
    MemberList labels = doc_members(selector, "matchLabels");
    return labels.len ? label_entry(ns, &labels.items[labels.len - 1]) : ns;
}

static StrList index_by_selector(const Doc *object)
{
    StrList entries = { 0 };
    const Doc *selector = selector_of(object);
    if (selector)
        str_list_add(&entries, selector_entry(meta_namespace(object), selector));
    return entries;
}

static StrList index_by_label(const Doc *object)
{
    StrList entries = { 0 };
    DOC_EACH_MEMBER (label, object, "metadata.labels")
        str_list_add(&entries, label_entry(meta_namespace(object), label));
    return entries;
}

static StrList index_orphans_by_label(const Doc *object)
{
    return meta_controller(object) ? (StrList){ 0 } : index_by_label(object);
}

static DocList select_through(IndexFn *index, Informer *informer, const char *ns, const Doc *selector)
{
    DocList selected = { 0 };
    if (!selector)
        return selected;
    DocList candidates = doc_len(selector, "matchLabels")
                             ? informer_lookup(informer, index, selector_entry(ns, selector))
                             : informer_list(informer, ns);
    FOR_EACH (object, candidates)
        if (selector_matches(selector, meta_labels(object)))
            doc_list_add(&selected, object);
    return selected;
}

DocList cached_selected(const Client *client, const Resource *resource, const char *ns, const Doc *selector)
{
    return select_through(index_by_label, informer_for(client, resource), ns, selector);
}

static bool is_orphan(const Doc *object)
{
    return !meta_controller(object);
}

DocList cached_orphans(const Client *client, const Resource *resource, const char *ns, const Doc *selector)
{
    return doc_list_filter(
        select_through(index_orphans_by_label, informer_for(client, resource), ns, selector), is_orphan);
}

DocList cached_selecting(const Client *client, const Resource *resource, const Doc *object)
{
    DocList selecting = { 0 };
    Informer *informer = informer_for(client, resource);
    if (!informer_count(informer))
        return selecting;
    StrList entries = index_by_label(object);
    str_list_add(&entries, meta_namespace(object));
    STR_EACH (entry, entries)
        FOR_EACH (candidate, informer_lookup(informer, index_by_selector, entry))
            if (selector_matches(selector_of(candidate), meta_labels(object)))
                doc_list_add(&selecting, candidate);
    return selecting;
}

DocList cached_controlled(const Client *client, const Resource *resource, const Doc *owner)
{
    DocList controlled = { 0 };
    const char *uid = meta_uid(owner), *ns = meta_namespace(owner);
    FOR_EACH (object, informer_lookup(informer_for(client, resource), index_by_owner, uid))
        if (doc_is(meta_controller(object), "uid", uid) && str_eq(meta_namespace(object), ns))
            doc_list_add(&controlled, object);
    return controlled;
}

DocList cached_pods_on(const Client *client, const char *node_name)
{
    return informer_lookup(informer_for(client, &res_pods), index_by_node, node_name);
}
