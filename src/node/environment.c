/* A container's environment: links to Services, then envFrom, then env, each overriding those before. */
#include "node/internal.h"
#include "object/pod.h"
#include "object/quantity.h"

/* The kernel takes no longer argument or variable; stopping here keeps $(A)$(A) from doubling for ever. */
#define EXPANSION_MAX (128 * KIB)
#define ENVIRONMENT_MAX (6 * MIB)

typedef const char *Lookup(const char *name, const void *data);

static const char *expand(const char *text, Lookup *lookup, const void *data)
{
    if (!strchr(text, '$'))
        return text;
    GString *out = scratch_buffer();
    const char *last_close = strrchr(text, ')');
    while (*text && out->len <= EXPANSION_MAX) {
        const char *close = text[0] == '$' && text[1] == '(' && last_close > text ? strchr(text, ')') : NULL;
        if (close) {
            const char *value = lookup(str_copy_n(text + 2, (size_t)(close - text - 2)), data);
            g_string_append_len(out, value ? value : text, value ? -1 : close + 1 - text);
            text = close + 1;
        } else {
            g_string_append_c(out, *text);
            text += text[0] == '$' && text[1] == '$' ? 2 : 1;
        }
    }
    return out->str;
}

static const char *find_in_object(const char *name, const void *variables)
{
    const Doc *value = doc_member(variables, name);
    return value ? value->text : NULL;
}

static const char *find_in_table(const char *name, const void *table)
{
    return g_hash_table_lookup((GHashTable *)table, name);
}

const char *expand_variables(const char *text, const Doc *variables)
{
    return expand(text, find_in_object, variables);
}

/* ---- The downward API ---- */

static const char *format_map(const Doc *map)
{
    StrList lines = { 0 };
    DOC_EACH_MEMBER (entry, map, "")
        str_list_add(&lines, str_cat(entry->key->text, "=", str_quote(doc_str(entry->value, ""))));
    return str_join(lines, "\n");
}

static const char *field_value(const Pod *pod, const char *path)
{
    const char *map, *key;
    if (str_in(path, "status.podIP", "status.podIPs"))
        return str_or(pod->address, "");
    if (str_in(path, "status.hostIP", "status.hostIPs"))
        return node_network_address(pod->node->config.network);
    if (str_cut(path, "['", &map, &key) && str_ends(key, "']"))
        return doc_str(doc_member_n(doc_get(pod->object, map), key, strlen(key) - 2), "");
    if (str_in(path, "metadata.labels", "metadata.annotations"))
        return format_map(doc_get(pod->object, path));
    return doc_str(pod->object, path);
}

/* A limit that is not set is the pod's, or else all that the node has. */
static const char *resource_value(const Pod *pod, const Doc *selector, const char *container_name)
{
    const Container *container =
        pod_container(pod, str_or(doc_str(selector, "containerName"), container_name));
    const char *list, *name;
    str_cut(doc_str(selector, "resource"), ".", &list, &name);
    Quantity value =
        resources_get(doc_member(doc_get(container ? container->spec : NULL, "resources"), list), name);
    if (!value.nanos && str_eq(list, "limits"))
        value = resources_get(doc_get(pod->object, "spec.resources.limits"), name);
    if (!value.nanos && str_eq(list, "limits"))
        value = resources_get(doc_get(node_object(pod->node), "status.allocatable"), name);

    Quantity divisor = quantity_of(doc_get(selector, "divisor"));
    if (divisor.nanos <= 0)
        divisor = quantity_from_units(1, QUANTITY_DECIMAL);
    return str_from_int((int64_t)((value.nanos + divisor.nanos - 1) / divisor.nanos));
}

const char *downward_value(const Pod *pod, const Doc *source, const char *container_name)
{
    if (doc_has(source, "fieldRef"))
        return field_value(pod, doc_str(source, "fieldRef.fieldPath"));
    return resource_value(pod, doc_get(source, "resourceFieldRef"), container_name);
}

/* ---- ConfigMaps and Secrets ---- */

const Doc *source_data(const Doc *object, bool with_binary)
{
    bool secret = doc_is(object, "kind", "Secret");
    MemberList all = { 0 };
    DOC_EACH_MEMBER (entry, secret ? NULL : object, "data")
        member_list_add_doc(&all, entry->key, entry->value);
    DOC_EACH_MEMBER (entry, secret || with_binary ? object : NULL, secret ? "data" : "binaryData") {
        Bytes decoded;
        if (base64_decode(doc_str(entry->value, ""), &decoded))
            member_list_add_doc(&all, entry->key, doc_of_bytes(decoded));
    }
    return doc_of_members(all);
}

/* The data that a reference names; NULL if that is optional and missing. */
static int read_reference(Pod *pod, const Resource *resource, const Doc *reference, const Doc **ret,
                          Error *err)
{
    const Doc *object;
    *ret = NULL;
    if (pod_source(pod, resource, doc_str(reference, "name"), &object, err) < 0)
        return doc_bool(reference, "optional") ? error_ignore(err, REASON_NOT_FOUND) : -1;
    *ret = source_data(object, false);
    return 0;
}

typedef struct {
    GHashTable *values; /* in scratch memory */
    size_t bytes;
} Environment;

static int define(Environment *env, const char *name, Bytes value, Error *err)
{
    if (memchr(value.data, 0, value.len) || !g_utf8_validate_len(value.data, value.len, NULL))
        return error_set(err, REASON_INVALID, "the value of variable %s is not text", name);
    env->bytes += strlen(name) + value.len;
    if (value.len > EXPANSION_MAX || env->bytes > ENVIRONMENT_MAX)
        return error_set(err, REASON_TOO_LARGE, "variable %s makes the environment too large", name);
    g_hash_table_insert(env->values, g_strdup(name), (void *)value.data);
    return 0;
}

static int add_all_from(Environment *env, Pod *pod, const Doc *source, Error *err)
{
    bool secret = doc_has(source, "secretRef");
    const Doc *data;
    if (read_reference(pod, secret ? &res_secrets : &res_configmaps,
                       doc_get(source, secret ? "secretRef" : "configMapRef"), &data, err) < 0)
        return -1;
    DOC_EACH_MEMBER (entry, data, "") {
        if (define(env, str_cat(doc_str(source, "prefix"), entry->key->text), doc_bytes(entry->value, ""),
                   err) < 0)
            return -1;
    }
    return 0;
}

static int add_variable(Environment *env, Container *container, const Doc *variable, Error *err)
{
    const char *name = doc_str(variable, "name");
    const Doc *from = doc_get(variable, "valueFrom"), *data;
    if (!from)
        return define(env, name, bytes_of(expand(doc_str(variable, "value"), find_in_table, env->values)),
                      err);
    if (doc_has(from, "fieldRef") || doc_has(from, "resourceFieldRef"))
        return define(env, name, bytes_of(str_copy(downward_value(container->pod, from, container->name))),
                      err);

    bool secret = doc_has(from, "secretKeyRef");
    const Resource *resource = secret ? &res_secrets : &res_configmaps;
    const Doc *reference = doc_get(from, secret ? "secretKeyRef" : "configMapKeyRef");
    if (read_reference(container->pod, resource, reference, &data, err) < 0)
        return -1;
    const Doc *value = doc_member(data, doc_str(reference, "key"));
    if (value)
        return define(env, name, doc_bytes(value, ""), err);
    if (doc_bool(reference, "optional"))
        return 0;
    return error_set(err, REASON_NOT_FOUND, "couldn't find key %s in %s %s/%s", doc_str(reference, "key"),
                     resource->kind, meta_namespace(container->pod->object), doc_str(reference, "name"));
}

/* ---- Service links ---- */

static const char *variable_name(const char *name)
{
    return g_strdelimit(scratch_defer(g_free, g_ascii_strup(name, -1)), "-", '_');
}

static void link_value(Environment *env, const char *prefix, const char *suffix, const char *value)
{
    g_hash_table_insert(env->values, g_strconcat(prefix, suffix, NULL), (void *)value);
}

static void add_service(Environment *env, const Doc *service)
{
    const char *address = doc_str(service, "spec.clusterIP"), *name = variable_name(meta_name(service));
    if (str_in(address, "", "None"))
        return;
    link_value(env, name, "_SERVICE_HOST", address);
    DOC_EACH (port, service, "spec.ports") {
        const char *number = str_from_int(doc_int(port, "port")),
                   *protocol = str_lower(doc_str(port, "protocol"));
        const char *url = str_cat(protocol, "://", host_port_join(address, (int)doc_int(port, "port")));
        const char *link = str_cat(name, "_PORT_", number, "_", variable_name(protocol));
        if (port_index == 0) {
            link_value(env, name, "_SERVICE_PORT", number);
            link_value(env, name, "_PORT", url);
        }
        if (*doc_str(port, "name"))
            link_value(env, name, str_cat("_SERVICE_PORT_", variable_name(doc_str(port, "name"))), number);
        link_value(env, link, "", url);
        link_value(env, link, "_PROTO", protocol);
        link_value(env, link, "_PORT", number);
        link_value(env, link, "_ADDR", address);
    }
}

int environment_of(Container *container, const Doc **ret, Error *err)
{
    Pod *pod = container->pod;
    g_autoptr(GHashTable) values = str_table_new(NULL);
    Environment env = { values };
    const Doc *api = cached_get(pod->node->client, &res_services, "default", "kubernetes");
    if (api)
        add_service(&env, api);
    if (doc_bool_or(pod->object, "spec.enableServiceLinks", true)) {
        FOR_EACH (service, cached_list(pod->node->client, &res_services, meta_namespace(pod->object)))
            add_service(&env, service);
    }
    DOC_EACH (source, container->spec, "envFrom") {
        if (add_all_from(&env, pod, source, err) < 0)
            return -1;
    }
    DOC_EACH (variable, container->spec, "env") {
        if (add_variable(&env, container, variable, err) < 0)
            return -1;
    }

    MemberList members = { 0 };
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, values);
    for (void *name, *value; g_hash_table_iter_next(&iter, &name, &value);)
        member_list_add(&members, name, doc_of_str(value));
    *ret = doc_of_members(members);
    return 0;
}
