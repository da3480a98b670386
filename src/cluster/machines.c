/* Each machine is one value of the ConfigMap, as JSON, under its number. */
#include "cluster/machines.h"

#include "auth/auth.h"
#include "doc/json.h"
#include "network/address.h"
#include "network/network.h"

DocList machines_parse(const Doc *table)
{
    DocList machines = { 0 };
    DOC_EACH_MEMBER (entry, table, "data") {
        const Doc *machine;
        if (json_parse(doc_bytes(entry->value, ""), &machine, NULL) < 0)
            continue;
        int64_t number = doc_int_or(machine, "number", -1);
        if (number >= 0 && number <= NODE_MAX && str_eq(entry->key->text, str_from_int(number)) &&
            ipv4_clean(doc_str(machine, "address")))
            doc_list_add(&machines, machine);
    }
    return machines;
}

const Doc *machine_numbered(DocList machines, int number)
{
    FOR_EACH (machine, machines)
        if (doc_int(machine, "number") == number)
            return machine;
    return NULL;
}

const Doc *machine_with(DocList machines, const char *key, const char *text)
{
    return str_empty(text) ? NULL : doc_find(doc_of_list(machines), "", key, text);
}

Informer *machines_informer(const Client *client)
{
    return informer_for_object(client, &res_configmaps, "kube-system", MACHINES_CONFIG_MAP);
}

static int get_table(const Client *client, const Doc **ret, Error *err)
{
    *ret = object_new(&res_configmaps, "kube-system", MACHINES_CONFIG_MAP);
    if (client_get(client, &res_configmaps, "kube-system", MACHINES_CONFIG_MAP, ret, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    return 0;
}

int machines_get(const Client *client, DocList *ret, Error *err)
{
    const Doc *table;
    if (get_table(client, &table, err) < 0)
        return -1;
    *ret = machines_parse(table);
    return 0;
}

/* Checks a change against the present machines, and completes *machine with its number. */
typedef int Check(const Client *client, DocList machines, const Doc **machine, Error *err);

static int edit(const Client *client, Check *check, const Doc **machine, bool present, Error *err)
{
    for (;;) {
        const Doc *old;
        if (get_table(client, &old, err) < 0 || check(client, machines_parse(old), machine, err) < 0)
            return -1;
        const Doc *table = old;
        doc_set_member(&table, "data", str_from_int(doc_int(*machine, "number")),
                       present ? doc_of_str(json_text(*machine)) : NULL);
        if (doc_equal(old, table) || (meta_revision(old) ? client_update : client_create)(
                                         client, &res_configmaps, table, NULL, err) == 0)
            return 0;
        if (error_ignore(err, REASON_CONFLICT) < 0 && error_ignore(err, REASON_ALREADY_EXISTS) < 0)
            return -1;
    }
}

static bool number_has_node(DocList nodes, int number)
{
    FOR_EACH (node, nodes)
        if (doc_find(node, "status.addresses", "address", local_node_address(number)))
            return true;
    return false;
}

static int check_new(const Client *client, DocList machines, const Doc **machine, Error *err)
{
    const char *name = doc_str(*machine, "name"), *address = doc_str(*machine, "address");
    DocList nodes;
    if (client_list(client, &res_nodes, NULL, &nodes, err) < 0)
        return -1;
    if (machine_with(machines, "name", name) || machine_with(nodes, "metadata.name", name))
        return error_set(err, REASON_CONFLICT,
                         "the cluster already has a node %s; choose another --name, or on a server run "
                         "`coracle node remove %s`",
                         str_quote(name), name);
    const Doc *other = machine_with(machines, "address", address);
    if (other)
        return error_set(err, REASON_CONFLICT, "%s is already in the cluster, as %s", address,
                         str_or(doc_str(other, "name"), "its first server"));
    int number = NODE_MAX;
    while (number && machine_numbered(machines, number))
        number--;
    if (!number || number_has_node(nodes, number))
        return error_set(err, REASON_CONFLICT, "there is no address left for another node");
    doc_set_int(machine, "number", number);
    doc_set_str(machine, "id", random_uuid());
    return 0;
}

int machines_add(const Client *client, const Doc **machine, Error *err)
{
    return edit(client, check_new, machine, true, err);
}

static int check_known(const Client *client, DocList machines, const Doc **machine, Error *err)
{
    if (doc_int(*machine, "number") && !machine_with(machines, "id", doc_str(*machine, "id")))
        return error_set(
            err, REASON_FORBIDDEN,
            "this machine has been removed from the cluster; `coracle delete` it, and join again");
    return 0;
}

int machines_update(const Client *client, const Doc *machine, Error *err)
{
    return edit(client, check_known, &machine, true, err);
}

static int find_by_name(const Client *client, DocList machines, const Doc **machine, Error *err)
{
    const char *name = doc_str(*machine, "name");
    *machine = machine_with(machines, "name", name);
    return *machine ? 0 : error_set(err, REASON_NOT_FOUND, "the cluster has no node %s", str_quote(name));
}

int machines_remove(const Client *client, const char *name, Error *err)
{
    const Doc *machine = doc_build("{name:%s}", name), *node;
    if (edit(client, find_by_name, &machine, false, err) < 0)
        return -1;
    if (client_get(client, &res_nodes, NULL, name, &node, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    return client_delete(client, &res_nodes, node, NULL, err);
}
