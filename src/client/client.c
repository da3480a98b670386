#include "client/connection.h"
#include "patch/patch.h"
#include "schema/schema.h"

Connection *connection_new(const Transport *transport, void *self)
{
    return g_memdup2(&(Connection){ transport, self, str_table_new(informer_free) }, sizeof(Connection));
}

void connection_free(Connection *connection)
{
    if (!connection)
        return;
    recorder_free(connection->recorder);
    g_hash_table_unref(connection->informers);
    connection->transport->free(connection->self);
    g_free(connection);
}

int client_call(const Client *client, Request *request, const Doc **ret, Error *err)
{
    SCRATCH_SCOPE;
    Request sent = *request;
    sent.user = client->user;
    sent.field_manager = str_or(sent.field_manager, client->manager);
    const Doc *result = NULL;
    if (client->connection->transport->call(client->connection->self, &sent, &result, err) < 0)
        return -1;
    if (client->writes && sent.verb >= VERB_CREATE && !sent.dry_run)
        write_log_add(client, &sent, result);
    if (ret)
        *ret = doc_hold_outer(result);
    return 0;
}

int client_discover(const Client *client, ResourceList *ret, Error *err)
{
    return client->connection->transport->discover(client->connection->self, ret, err);
}

int client_get(const Client *client, const Resource *resource, const char *ns, const char *name,
               const Doc **ret, Error *err)
{
    return client_call(client, &(Request){ VERB_GET, resource, .ns = ns, .name = name }, ret, err);
}

int client_list(const Client *client, const Resource *resource, const char *ns, DocList *ret, Error *err)
{
    const Doc *list = NULL;
    if (client_call(client, &(Request){ VERB_LIST, resource, .ns = ns }, &list, err) < 0)
        return -1;
    *ret = doc_items(list, "items");
    return 0;
}

static Request request_about(Verb verb, const Resource *resource, const char *subresource, const Doc *object,
                             const Doc *body)
{
    return (Request){ verb, resource, subresource, meta_namespace(object), meta_name(object), body };
}

int client_create(const Client *client, const Resource *resource, const Doc *object, const Doc **ret,
                  Error *err)
{
    return client_call(
        client, &(Request){ VERB_CREATE, resource, .ns = meta_namespace(object), .body = object }, ret, err);
}

int client_update(const Client *client, const Resource *resource, const Doc *object, const Doc **ret,
                  Error *err)
{
    Request request = request_about(VERB_UPDATE, resource, NULL, object, object);
    return client_call(client, &request, ret, err);
}

/* `object`, an edit of `old`, as the server would store it. What is malformed is the server's to refuse. */
static const Doc *as_stored(const Resource *resource, const Doc *old, const Doc *object)
{
    const Schema *schema = object == old ? NULL : schema_find(resource_api_version(resource), resource->kind);
    if (schema)
        schema_normalize(schema, &object, old, NULL);
    return object;
}

int client_update_status(const Client *client, const Resource *resource, const Doc *old, const Doc *object,
                         Error *err)
{
    object = as_stored(resource, old, object);
    Request request = request_about(VERB_UPDATE, resource, "status", object, object);
    return doc_same(old, object, "status") ? 0 : client_call(client, &request, NULL, err);
}

int client_patch(const Client *client, const Resource *resource, const char *subresource, const Doc *old,
                 const Doc *object, const Doc **ret, Error *err)
{
    const Doc *patch = patch_merge_between(old, as_stored(resource, old, object));
    if (!doc_len(patch, "")) {
        if (ret)
            *ret = old;
        return 0;
    }
    doc_take(&patch, old, "metadata.uid");
    Request request = request_about(VERB_PATCH, resource, subresource, old, patch);
    return client_call(client, &request, ret, err);
}

int client_delete(const Client *client, const Resource *resource, const Doc *object, const Doc *options,
                  Error *err)
{
    doc_set(&options, "preconditions.uid", doc_get(object, "metadata.uid"));
    Request request = request_about(VERB_DELETE, resource, NULL, object, options);
    g_auto(Error) failure = { 0 };
    if (client_call(client, &request, NULL, &failure) == 0 || failure.reason == REASON_NOT_FOUND)
        return 0;
    /* With only the uid to go by, a conflict means that another object has the name now. */
    if (failure.reason == REASON_CONFLICT && doc_len(options, "preconditions") == 1 &&
        strstr(failure.message, "UID"))
        return 0;
    return error_copy(err, &failure);
}

int client_post(const Client *client, const Resource *resource, const Doc *object, const char *subresource,
                const Doc *body, const Doc **ret, Error *err)
{
    Request request = request_about(VERB_CREATE, resource, subresource, object, body);
    return client_call(client, &request, ret, err);
}
