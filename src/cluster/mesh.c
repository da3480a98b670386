/* Passes the table of machines on to the overlay, whenever it changes. */
#include "cluster/mesh.h"

#include "auth/auth.h"
#include "client/queue.h"
#include "cluster/machines.h"
#include "network/overlay.h"

static int connect_machines(const Client *client, Overlay *overlay, Error *err)
{
    const Doc *table = informer_get(machines_informer(client), key_of("kube-system", MACHINES_CONFIG_MAP));
    return overlay_connect(overlay, machines_parse(table), err);
}

static int reconcile(Reconcile *rc, Error *err)
{
    return connect_machines(rc->client, rc->data, err);
}

static int enter_server(const Cluster *cluster, const Client *client, const char *url, Error *err)
{
    const Doc *options = cluster->options, *machine = doc_get(options, "machine");
    DocList machines;
    if (machines_get(client, &machines, err) < 0)
        return -1;
    int count = (int)doc_int(options, "nodes");
    for (int number = 1; !machine && number <= count; number++)
        if (machine_numbered(machines, number))
            return error_set(err, REASON_CONFLICT,
                             "the machines that have joined leave room for only %d nodes here", number - 1);
    doc_overlay(&machine, "",
                doc_build("{number:%ld, address:%s, url:%s}", doc_int(machine, "number"),
                          doc_str(options, "listen"), url));
    return machines_update(client, machine, err);
}

int mesh_start(const Cluster *cluster, const Client *client, const char *ca_pem, const char *url, Error *err)
{
    unsigned char hash[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)ca_pem, strlen(ca_pem), hash);
    OverlayConfig config = { cluster_path(cluster, "run"), (int)doc_int(cluster->options, "machine.number"),
                             doc_str(cluster->options, "listen"),
                             (uint32_t)(hash[0] << 16 | hash[1] << 8 | hash[2]) };
    Informer *table = machines_informer(client);
    Overlay *overlay;
    if ((url && enter_server(cluster, client, url, err) < 0) || overlay_start(&config, &overlay, err) < 0 ||
        informers_wait(client, MINUTE, err) < 0 || connect_machines(client, overlay, err) < 0)
        return error_wrap(err, "connect to other machines");
    informer_subscribe(table, queue_object, queue_new(client, 1, reconcile, overlay));
    return 0;
}
