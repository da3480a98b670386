/* Discovery. The aggregated form is made from the registry on each request, and the older forms from that. */
#include "apiserver/aggregator.h"
#include "apiserver/reply.h"
#include "apiserver/routes.h"
#include "doc/json.h"
#include "object/meta.h"

#include <openssl/sha.h>

static const Doc *verb_names(const Kind *kind, const char *subresource)
{
    /* Custom resources list theirs in another order than built-in ones. */
    static const Verb built_in[] = { VERB_CREATE, VERB_DELETE, VERB_DELETE_COLLECTION,
                                     VERB_GET,    VERB_LIST,   VERB_PATCH,
                                     VERB_UPDATE, VERB_WATCH };
    static const Verb custom[] = { VERB_DELETE, VERB_DELETE_COLLECTION,
                                   VERB_GET,    VERB_LIST,
                                   VERB_PATCH,  VERB_CREATE,
                                   VERB_UPDATE, VERB_WATCH };
    const Verb *order = kind->flags & KIND_CUSTOM ? custom : built_in;
    unsigned verbs = kind_verbs(kind, subresource);
    StrList names = { 0 };
    for (size_t i = 0; i < VERB_COUNT; i++)
        if (verbs & VERBS(order[i]))
            str_list_add(&names, verb_name(order[i]));
    return doc_of_strings(names);
}

/* A built-in kind of the group version at hand goes by its name alone. */
static const Doc *response_kind(const Kind *kind, const char *subresource)
{
    const Endpoint *endpoint = endpoint_find(kind, subresource);
    const char *own = resource_api_version(kind->resource),
               *api_version = endpoint ? endpoint->api_version : own, *group = "", *version = "";
    if (kind->flags & KIND_CUSTOM || !str_eq(api_version, own))
        api_version_split(api_version, &group, &version);
    return doc_build("{group:%s, kind:%s, version:%s}", group,
                     endpoint ? endpoint->kind : kind->resource->kind, version);
}

static const Doc *strings_if_any(const char *const *strings)
{
    return strings && *strings ? doc_of_strings(str_list_of(strings)) : NULL;
}

static const Doc *describe_kind(const Kind *kind)
{
    StrList names = str_list_of(STRINGS("status", "scale"));
    for (const Endpoint *endpoint = endpoints; endpoint->resource; endpoint++)
        if (endpoint->subresource && endpoint->resource == kind->resource)
            str_list_add(&names, endpoint->subresource);
    DocList subresources = { 0 };
    STR_EACH (name, kind->flags & KIND_CUSTOM ? names : str_list_sorted(names))
        if (kind_verbs(kind, name))
            doc_list_add(&subresources, doc_build("{responseKind:%p, subresource:%s, verbs:%p}",
                                                  response_kind(kind, name), name, verb_names(kind, name)));
    const Resource *resource = kind->resource;
    return doc_build(
        "{categories:%p, resource:%s, responseKind:%p, scope:%s, shortNames:%p, singularResource:%s, subresources:%p, verbs:%p}",
        strings_if_any(kind->categories), resource->plural, response_kind(kind, NULL),
        resource->namespaced ? "Namespaced" : "Cluster", strings_if_any(kind->short_names),
        str_or(kind->singular, str_lower(resource->kind)),
        subresources.len ? doc_of_list(subresources) : NULL, verb_names(kind, NULL));
}

/* Built-in groups come first, in their own order, and then the others by name. */
static size_t group_rank(const char *group)
{
    static const char *const order[] = {
        "",
        "apiregistration.k8s.io",
        "apps",
        "events.k8s.io",
        "authentication.k8s.io",
        "authorization.k8s.io",
        "autoscaling",
        "batch",
        "certificates.k8s.io",
        "networking.k8s.io",
        "policy",
        "rbac.authorization.k8s.io",
        "storage.k8s.io",
        "admissionregistration.k8s.io",
        "apiextensions.k8s.io",
        "scheduling.k8s.io",
        "coordination.k8s.io",
        "node.k8s.io",
        "discovery.k8s.io",
        "resource.k8s.io",
        "flowcontrol.apiserver.k8s.io",
    };
    size_t rank = 0;
    while (rank < COUNT(order) && !str_eq(order[rank], group))
        rank++;
    return rank;
}

static int compare_kinds(const void *first, const void *second)
{
    const Resource *a = (*(const Kind *const *)first)->resource,
                   *b = (*(const Kind *const *)second)->resource;
    if (!str_eq(a->group, b->group)) {
        int order = (int)group_rank(a->group) - (int)group_rank(b->group);
        return order ? order : strcmp(a->group, b->group);
    }
    return str_eq(a->version, b->version) ? strcmp(a->plural, b->plural)
                                          : api_version_compare(a->version, b->version);
}

DocList discovery_groups(ApiServer *server)
{
    KindList kinds = registry_list();
    qsort(kinds.items, kinds.len, sizeof(Kind *), compare_kinds);
    DocList groups = { 0 }, versions = { 0 }, resources = { 0 };
    for (size_t i = 0; i < kinds.len; i++) {
        const Resource *resource = kinds.items[i]->resource,
                       *next = i + 1 < kinds.len ? kinds.items[i + 1]->resource : NULL;
        bool group_ends = !next || !str_eq(next->group, resource->group);
        doc_list_add(&resources, describe_kind(kinds.items[i]));
        if (group_ends || !str_eq(next->version, resource->version)) {
            doc_list_add(&versions, doc_build("{freshness:'Current', resources:%p, version:%s}",
                                              doc_of_list(resources), resource->version));
            resources.len = 0;
        }
        if (group_ends) {
            doc_list_add(&groups, doc_build("{metadata:{name:%s}, versions:%p}",
                                            str_or(resource->group, NULL), doc_of_list(versions)));
            versions.len = 0;
        }
    }
    return aggregator_extend_discovery(server->aggregator, groups);
}

/* ---- The older forms ---- */

static const Doc *api_group(const Doc *group)
{
    DocList versions = { 0 };
    DOC_EACH (version, group, "versions")
        doc_list_add(&versions, doc_build("{groupVersion:%s, version:%p}",
                                          api_version_join(meta_name(group), doc_str(version, "version")),
                                          doc_get(version, "version")));
    const Doc *all = doc_of_list(versions);
    return doc_build("{name:%s, preferredVersion:%p, versions:%p}", meta_name(group), doc_at(all, 0), all);
}

/* It lets clients tell that two resources are stored as one. */
static const char *storage_hash(const Kind *kind)
{
    if (!kind || kind->flags & KIND_VIRTUAL)
        return NULL;
    const Resource *stored = kind_storage(kind);
    const char *name = str_cat(stored->group, "/", stored->version, "/", stored->kind);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)name, strlen(name), digest);
    return base64_encode((Bytes){ (const char *)digest, 8 });
}

static const Doc *api_resource(const Doc *resource, const Doc *part, const char *name, const char *group)
{
    const Doc *kind = doc_get(part, "responseKind");
    bool foreign = doc_len(kind, "version") && !doc_is(kind, "group", group);
    return doc_build(
        "{categories:%p, group:%p, kind:%p, name:%s, namespaced:%p, shortNames:%p, singularName:%s, verbs:%p, version:%p}",
        doc_get(part, "categories"), foreign ? doc_get(kind, "group") : NULL, doc_get(kind, "kind"), name,
        doc_of_bool(doc_is(resource, "scope", "Namespaced")), doc_get(part, "shortNames"),
        doc_str(part, "singularResource"), doc_get(part, "verbs"), foreign ? doc_get(kind, "version") : NULL);
}

static const Doc *api_resource_list(const char *group, const Doc *version)
{
    DocList entries = { 0 };
    DOC_EACH (resource, version, "resources") {
        const char *plural = doc_str(resource, "resource");
        const Doc *entry = api_resource(resource, resource, plural, group);
        doc_set_str(&entry, "storageVersionHash",
                    storage_hash(registry_find(group, doc_str(version, "version"), plural)));
        doc_list_add(&entries, entry);
        DOC_EACH (part, resource, "subresources")
            doc_list_add(&entries, api_resource(resource, part,
                                                str_cat(plural, "/", doc_str(part, "subresource")), group));
    }
    return doc_build("{apiVersion:'v1', groupVersion:%s, kind:'APIResourceList', resources:%p}",
                     api_version_join(group, doc_str(version, "version")), doc_of_list(entries));
}

static const Doc *older_root(ApiServer *server, bool core, DocList groups)
{
    if (core)
        return doc_build(
            "{apiVersion:'v1', kind:'APIVersions', versions:['v1'], serverAddressByClientCIDRs:[{clientCIDR:'0.0.0.0/0', serverAddress:%s}]}",
            strf("%s:%d", str_or(server->config.advertise_address, "127.0.0.1"),
                 server->config.advertise_port));
    DocList entries = { 0 };
    FOR_EACH (group, groups)
        doc_list_add(&entries, api_group(group));
    return doc_build("{apiVersion:'v1', groups:%p, kind:'APIGroupList'}", doc_of_list(entries));
}

static int serve_root(ApiServer *server, HttpExchange *exchange, bool core, DocList groups, Error *err)
{
    Format format;
    if (format_choose(exchange, 1u << SHAPE_WHOLE | 1u << SHAPE_DISCOVERY, true, &format, err) < 0)
        return -1;
    http_add_header(exchange, "vary", "Accept");
    if (format.shape == SHAPE_WHOLE) {
        reply_object(exchange, 200, older_root(server, core, groups));
        return 0;
    }
    const Doc *list = doc_build(
        "{apiVersion:'apidiscovery.k8s.io/v2', items:%p, kind:'APIGroupDiscoveryList', metadata:{}}",
        doc_of_list(groups));
    Bytes text = bytes_of(json_text(list));
    const char *tag = strf("\"%" PRIX64 "\"", hash_bytes(text.data, text.len));
    bool known = str_eq(http_header(exchange, "if-none-match"), tag);
    http_add_header(exchange, "etag", tag);
    http_reply(exchange, known ? 304 : 200,
               "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
               known ? bytes_of("") : text);
    return 0;
}

int serve_discovery(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    StrList parts = str_split(exchange->path + 1, "/");
    parts.len -= !*parts.items[parts.len - 1];
    bool core = str_eq(parts.items[0], "api");
    DocList all = discovery_groups(server),
            groups = core ? (DocList){ all.items, 1 } : (DocList){ all.items + 1, all.len - 1 };
    if (parts.len == 1)
        return serve_root(server, exchange, core, groups, err);

    const char *name = core ? "" : parts.items[1];
    const Doc *group = doc_find(doc_of_list(groups), "", "metadata.name", name), *answer = NULL;
    const Doc *version = doc_find(group, "versions", "version", parts.items[parts.len - 1]);
    if (group && !core && parts.len == 2) {
        answer = api_group(group);
        doc_overlay(&answer, "", doc_build("{apiVersion:'v1', kind:'APIGroup'}"));
    } else if (version && parts.len == (core ? 2 : 3)) {
        answer = api_resource_list(name, version);
    } else {
        return error_no_such_path(err);
    }
    reply_object(exchange, 200, answer);
    return 0;
}
