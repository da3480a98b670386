/* Gives each namespace what its pods need, and puts it back if it is removed: the ServiceAccount `default`
 * and the ConfigMap that holds the cluster's CA. */
#include "controllers/controller.h"

#define ROOT_CA "kube-root-ca.crt"
#define DESCRIPTION "kubernetes.io/description"

static int default_account_reconcile(Reconcile *rc, const Doc *ns, Error *err)
{
    if (meta_deleting(ns) || cached_get(rc->client, &res_serviceaccounts, rc->key, "default"))
        return 0;
    const Doc *account = object_new(&res_serviceaccounts, rc->key, "default");
    return create_if_missing(rc, &res_serviceaccounts, account, err);
}

static void account_changed(Controller *c, const Doc *old, const Doc *account)
{
    if (!account && str_eq(meta_name(old), "default"))
        watch_namespace(c, old, account);
}

const ControllerType controller_default_account = {
    .name = "serviceaccount-controller",
    .resource = &res_namespaces,
    .watches = WATCHES({ &res_serviceaccounts, account_changed }),
    .reconcile = default_account_reconcile,
};

static int root_ca_reconcile(Reconcile *rc, const Doc *ns, Error *err)
{
    Controller *c = rc->data;
    if (meta_deleting(ns) || !c->config->ca_pem)
        return 0;
    const Doc *old = cached_get(rc->client, &res_configmaps, rc->key, ROOT_CA);
    const Doc *map = old ? old : object_new(&res_configmaps, rc->key, ROOT_CA);
    doc_set(&map, "data", doc_build("{'ca.crt':%s}", c->config->ca_pem));
    if (!meta_annotation(map, DESCRIPTION))
        meta_set_annotation(&map, DESCRIPTION,
                            "The CA that signs the API server's certificate for its in-cluster names.");
    return old ? update_if_changed(rc, &res_configmaps, old, map, err)
               : create_if_missing(rc, &res_configmaps, map, err);
}

static void config_map_changed(Controller *c, const Doc *old, const Doc *map)
{
    if (str_eq(meta_name(latest(old, map)), ROOT_CA))
        watch_namespace(c, old, map);
}

const ControllerType controller_root_ca = {
    .name = "root-ca-certificate-publisher-controller",
    .resource = &res_namespaces,
    .watches = WATCHES({ &res_configmaps, config_map_changed }),
    .reconcile = root_ca_reconcile,
};
