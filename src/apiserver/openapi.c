/* The paths of an OpenAPI document, and serving it. Clients read the paths to learn which kind a resource
 * has, which patches it takes, and whether the server checks fields and does dry runs. */
#include "apiserver/openapi.h"

#include "doc/json.h"

#define V3_ROOT "/openapi/v3"

typedef enum {
    TYPE_NONE,
    TYPE_OBJECT,
    TYPE_LIST,
    TYPE_PATCH,
    TYPE_DELETE_OPTIONS,
    TYPE_STATUS,
    TYPE_COUNT,
} TypeRole;

typedef struct {
    const char *method, *action, *id;
    Verb verb;
    bool named; /* on one object, not the collection */
    TypeRole body, reply;
    const char *const *parameters;
} ApiOperation;

#define WRITE_PARAMETERS "dryRun", "fieldManager", "fieldValidation"
#define DELETE_PARAMETERS "dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy"
#define SELECT_PARAMETERS "fieldSelector", "labelSelector"

static const ApiOperation operations[] = {
    { "get", "list", "list", VERB_LIST, false, TYPE_NONE, TYPE_LIST,
      STRINGS(SELECT_PARAMETERS, "allowWatchBookmarks", "continue", "limit", "resourceVersion",
              "resourceVersionMatch", "sendInitialEvents", "timeoutSeconds", "watch") },
    { "post", "post", "create", VERB_CREATE, false, TYPE_OBJECT, TYPE_OBJECT, STRINGS(WRITE_PARAMETERS) },
    { "delete", "deletecollection", "deleteCollection", VERB_DELETE_COLLECTION, false, TYPE_DELETE_OPTIONS,
      TYPE_STATUS, STRINGS(DELETE_PARAMETERS, SELECT_PARAMETERS) },
    { "get", "get", "read", VERB_GET, true, TYPE_NONE, TYPE_OBJECT, NULL },
    { "put", "put", "replace", VERB_UPDATE, true, TYPE_OBJECT, TYPE_OBJECT, STRINGS(WRITE_PARAMETERS) },
    { "patch", "patch", "patch", VERB_PATCH, true, TYPE_PATCH, TYPE_OBJECT,
      STRINGS(WRITE_PARAMETERS, "force") },
    { "delete", "delete", "delete", VERB_DELETE, true, TYPE_DELETE_OPTIONS, TYPE_STATUS,
      STRINGS(DELETE_PARAMETERS) },
};

/* A resource or a subresource, as its operations need it. */
typedef struct {
    const Kind *kind;
    const char *id; /* what follows the verb in an operationId */
    const Doc *type_name;
    const Doc *types[TYPE_COUNT];
} Subject;

static const Doc *parameter(const OpenApi *api, const char *name, const char *place)
{
    const char *type = "string";
    if (str_in(name, "force", "watch", "allowWatchBookmarks", "sendInitialEvents", "orphanDependents"))
        type = "boolean";
    else if (str_in(name, "limit", "timeoutSeconds", "gracePeriodSeconds"))
        type = "integer";
    return doc_build("{in:%s, name:%s, required:%p, schema:%p, type:%s}", place, name,
                     str_eq(place, "path") ? &doc_true : NULL, api->v3 ? doc_build("{type:%s}", type) : NULL,
                     api->v3 ? NULL : type);
}

static StrList body_media_types(const Kind *kind, TypeRole body)
{
    StrList types = { 0 };
    if (body != TYPE_PATCH)
        return str_split("application/json application/yaml", " ");
    for (PatchType type = 0; type < PATCH_TYPE_COUNT; type++)
        if (type != PATCH_STRATEGIC || !(kind->flags & KIND_CUSTOM))
            str_list_add(&types, patch_content_type(type));
    return types;
}

static const Doc *content_of(StrList media_types, const Doc *type)
{
    MemberList content = { 0 };
    STR_EACH (media_type, media_types)
        member_list_add(&content, media_type, doc_build("{schema:%p}", type));
    return doc_of_members(content);
}

static const Doc *operation_of(const OpenApi *api, const Subject *subject, const ApiOperation *op)
{
    const Doc *body = subject->types[op->body], *reply = subject->types[op->reply];
    const Doc *required = op->body == TYPE_DELETE_OPTIONS ? NULL : &doc_true;
    StrList media_types = body_media_types(subject->kind, op->body);
    DocList parameters = { 0 };
    STR_EACH (name, str_list_of(op->parameters))
        doc_list_add(&parameters, parameter(api, name, "query"));

    const Doc *result =
        doc_build("{operationId:%s, 'x-kubernetes-action':%s, 'x-kubernetes-group-version-kind':%p}",
                  str_cat(op->id, subject->id), op->action, subject->type_name);
    if (body && api->v3) {
        doc_set(&result, "requestBody",
                doc_build("{content:%p, required:%p}", content_of(media_types, body), required));
    } else if (body) {
        doc_set(&result, "consumes", doc_of_strings(media_types));
        doc_list_add(&parameters,
                     doc_build("{in:'body', name:'body', required:%p, schema:%p}", required, body));
    }
    doc_set_list(&result, "parameters", parameters);
    doc_set(&result, "responses.200",
            api->v3 ? doc_build("{content:{'application/json':{schema:%p}}, description:'OK'}", reply)
                    : doc_build("{description:'OK', schema:%p}", reply));
    return result;
}

static void add_path(OpenApi *api, const Subject *subject, const char *path, unsigned verbs)
{
    const Doc *item = NULL;
    bool named = strstr(path, "{name}");
    for (const ApiOperation *op = operations; op < operations + COUNT(operations); op++)
        if (op->named == named && verbs & VERBS(op->verb))
            doc_set(&item, op->method, operation_of(api, subject, op));
    if (item && named)
        doc_append(&item, "parameters", parameter(api, "name", "path"));
    if (item && strstr(path, "{namespace}"))
        doc_append(&item, "parameters", parameter(api, "namespace", "path"));
    member_list_add(&api->paths, path, item);
}

/* "api/v1" or "apis/apps/v1". */
static const char *group_path(const Resource *resource)
{
    return str_cat(str_empty(resource->group) ? "api/" : "apis/", resource_api_version(resource));
}

/* "AppsV1" */
static const char *group_id(const Resource *resource)
{
    const char *id = "";
    char *words = g_strdelimit(strf("%s.%s", str_or(resource->group, "core"), resource->version), "-", '.');
    STR_EACH (word, str_split(words, "."))
        if (*word && !str_in(word, "k8s", "io"))
            id = strf("%s%c%s", id, g_ascii_toupper(*word), word + 1);
    return id;
}

static void add_kind(OpenApi *api, const Kind *kind)
{
    const Resource *resource = kind->resource;
    unsigned verbs = kind_verbs(kind, NULL);
    const Doc *object = openapi_define_kind(api, kind);
    const char *id = str_cat(group_id(resource), resource->namespaced ? "Namespaced" : "", resource->kind);
    Subject subject = {
        kind, id, openapi_type_name(resource_api_version(resource), resource->kind),
        .types = {
            [TYPE_OBJECT] = object,
            [TYPE_LIST] = verbs & VERBS(VERB_LIST) ? openapi_define_list(api, kind, object) : NULL,
            [TYPE_PATCH] = openapi_define_patch(api),
            [TYPE_DELETE_OPTIONS] = openapi_define_builtin(api, "v1", "DeleteOptions"),
            [TYPE_STATUS] = openapi_define_builtin(api, "v1", "Status"),
        },
    };
    const char *path = strf("/%s/%s%s", group_path(resource),
                            resource->namespaced ? "namespaces/{namespace}/" : "", resource->plural);
    add_path(api, &subject, path, verbs);
    add_path(api, &subject, str_cat(path, "/{name}"), verbs);
    if (resource->namespaced) {
        subject.id = str_cat(group_id(resource), resource->kind, "ForAllNamespaces");
        add_path(api, &subject, strf("/%s/%s", group_path(resource), resource->plural),
                 verbs & VERBS(VERB_LIST));
    }
    if (kind->flags & KIND_STATUS) {
        subject.id = str_cat(id, "Status");
        add_path(api, &subject, str_cat(path, "/{name}/status"), kind_verbs(kind, "status"));
    }
    if (kind->scale) {
        subject.id = str_cat(id, "Scale");
        subject.type_name = openapi_type_name("autoscaling/v1", "Scale");
        subject.types[TYPE_OBJECT] = openapi_define_builtin(api, "autoscaling/v1", "Scale");
        add_path(api, &subject, str_cat(path, "/{name}/scale"), kind_verbs(kind, "scale"));
    }
}

static const Doc *build_document(Store *store, KindList kinds, bool v3)
{
    g_autoptr(GHashTable) definitions = str_table_new(NULL);
    OpenApi api = { store, v3, definitions };
    for (size_t i = 0; i < kinds.len; i++)
        add_kind(&api, kinds.items[i]);

    MemberList types = { 0 };
    GHashTableIter each;
    g_hash_table_iter_init(&each, definitions);
    for (void *name, *type; g_hash_table_iter_next(&each, &name, &type);)
        member_list_add(&types, name, type);
    const Doc *document = doc_build("{info:{title:'Kubernetes', version:%s}, paths:%p}", KUBERNETES_VERSION,
                                    doc_of_members(api.paths));
    doc_set_str(&document, v3 ? "openapi" : "swagger", v3 ? "3.0.0" : "2.0");
    doc_set(&document, v3 ? "components.schemas" : "definitions", doc_of_members(types));
    return document;
}

/* ---- Serving ---- */

/* It changes whenever any document may have: with the registry, and with each start. */
static const char *current_hash(void)
{
    uint64_t generation = registry_generation();
    return strf("%016" PRIX64, hash_bytes(&generation, sizeof(generation)));
}

static int serve_document(ApiServer *server, HttpExchange *exchange, KindList kinds, bool v3)
{
    const char *protobuf =
        v3 ? "application/com.github.proto-openapi.spec.v3" : "application/com.github.proto-openapi.spec.v2";
    bool wants_protobuf = str_starts(str_or(http_header(exchange, "accept"), ""), protobuf);
    const char *type = wants_protobuf ? str_cat(protobuf, ".v1.0+protobuf") : "application/json";
    const char *tag = strf("\"%s%s\"", current_hash(), wants_protobuf ? "P" : "");
    http_add_header(exchange, "etag", tag);
    http_add_header(exchange, "vary", "Accept");
    if (str_eq(http_header(exchange, "if-none-match"), tag)) {
        http_reply(exchange, 304, type, bytes_of(""));
        return 0;
    }
    GString *body = g_string_new(NULL);
    const Doc *document = build_document(server->store, kinds, v3);
    if (wants_protobuf)
        openapi_write_protobuf(body, document, v3);
    else
        json_write(body, document);
    http_reply_take(exchange, 200, type, body);
    return 0;
}

int openapi_serve_v2(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    return serve_document(server, exchange, registry_list(), false);
}

static int serve_index(HttpExchange *exchange, KindList kinds)
{
    MemberList paths = { 0 };
    const char *hash = current_hash();
    for (size_t i = 0; i < kinds.len; i++) {
        const char *path = group_path(kinds.items[i]->resource);
        member_list_add(&paths, path,
                        doc_build("{serverRelativeURL:%s}", strf(V3_ROOT "/%s?hash=%s", path, hash)));
    }
    http_reply(exchange, 200, "application/json",
               bytes_of(json_text(doc_build("{paths:%p}", doc_of_members(paths)))));
    return 0;
}

int openapi_serve_v3(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    KindList all = registry_list(), kinds = { scratch_new(const Kind *, all.len) };
    if (str_in(exchange->path, V3_ROOT, V3_ROOT "/"))
        return serve_index(exchange, all);
    for (size_t i = 0; i < all.len; i++)
        if (str_eq(str_after(exchange->path, V3_ROOT "/"), group_path(all.items[i]->resource)))
            kinds.items[kinds.len++] = all.items[i];
    if (!kinds.len)
        return error_set(err, REASON_NOT_FOUND, "the server could not find the requested resource");
    return serve_document(server, exchange, kinds, true);
}
