/* A worker runs the same node, network and DNS as a server does, fed over HTTPS. It keeps its certificate
 * fresh, and the list of servers on disk, so that it can start again when the one that it joined is gone. */
#include "cluster/worker.h"

#include "base/fs.h"
#include "client/remote.h"
#include "cluster/api_relay.h"
#include "cluster/enrol.h"
#include "cluster/machines.h"
#include "cluster/mesh.h"
#include "doc/json.h"
#include "network/egress.h"
#include "network/network.h"

#define IDENTITY "identity.json"
#define RENEWAL_PERIOD (24 * HOUR)
#define RENEWAL_RETRY MINUTE
#define REQUEST_TIMEOUT (30 * SECOND)

typedef struct {
    const Cluster *cluster;
    Doc *identity;
    ApiRelay *relay;
    Remote *remotes[2]; /* the node's client, and its `sources` */
    SSL_CTX *tls;
} Worker;

int worker_identity_write(const Cluster *cluster, const Doc *identity, Error *err)
{
    return file_replace(AT_FDCWD, cluster_path(cluster, IDENTITY), bytes_of(json_text(identity)), 0600, true,
                        err);
}

static int remember(Worker *worker, const char *name, const Doc *value, Error *err)
{
    const Doc *identity = doc_hold(worker->identity);
    doc_set(&identity, name, value);
    if (doc_equal(identity, worker->identity))
        return 0;
    doc_assign(&worker->identity, identity);
    return worker_identity_write(worker->cluster, identity, err);
}

static void on_machines(const Doc *old, const Doc *table, void *data)
{
    Worker *worker = data;
    StrList urls = { 0 };
    FOR_EACH (machine, machines_parse(table))
        if (doc_len(machine, "url"))
            str_list_add(&urls, doc_str(machine, "url"));
    if (!urls.len)
        return;
    api_relay_set_servers(worker->relay, urls);
    g_auto(Error) err = { 0 };
    if (remember(worker, "servers", doc_of_strings(urls), &err) < 0)
        log_warn("%s", err.message);
}

static int renew(Worker *worker, Error *err)
{
    Bytes pem;
    g_autoptr(X509) certificate = NULL;
    if (remote_get(worker->remotes[0], PATH_CERTIFICATE, REQUEST_TIMEOUT, &pem, err) < 0 ||
        certificate_parse(pem, &certificate, err) < 0 ||
        remember(worker, "certificate", doc_of_bytes(pem), err) < 0)
        return error_wrap(err, "renew the node's certificate");
    for (size_t i = 0; i < COUNT(worker->remotes); i++)
        remote_set_certificate(worker->remotes[i], pem);
    if (SSL_CTX_use_certificate(worker->tls, certificate) != 1)
        return error_openssl(err, REASON_INTERNAL, "use the node's new certificate");
    return 0;
}

static void keep_renewing(void *worker)
{
    for (Duration pause = RENEWAL_PERIOD; fiber_sleep(pause, NULL) == 0;) {
        SCRATCH_SCOPE;
        g_auto(Error) err = { 0 };
        pause = renew(worker, &err) < 0 ? RENEWAL_RETRY : RENEWAL_PERIOD;
        if (err.message)
            log_warn("%s", err.message);
    }
}

static int load_identity(Worker *worker, const Doc **ret, Error *err)
{
    const char *path = cluster_path(worker->cluster, IDENTITY);
    g_auto(Credential) credential = { 0 };
    Bytes text;
    if (file_read(AT_FDCWD, path, MIB, &text, err) < 0)
        return -1;
    if (json_parse(text, ret, err) < 0 ||
        credential_parse(doc_bytes(*ret, "certificate"), doc_bytes(*ret, "key"), &credential, err) < 0)
        return error_wrap(err, "%s is damaged", path);
    if (clock_now() > certificate_expiry(credential.certificate))
        return error_set(err, REASON_UNAUTHORIZED,
                         "the node's certificate has expired; remove the node, and join again");
    worker->identity = doc_keep(*ret);
    return tls_server_new(&credential, &worker->tls, err);
}

int worker_start(const Cluster *cluster, LocalNodes **ret, Error *err)
{
    Worker *worker = scratch_new(Worker, 1);
    *worker = (Worker){ cluster };
    const Doc *identity;
    host_network_keep();
    if (load_identity(worker, &identity, err) < 0 ||
        cluster_network_enter(cluster_path(cluster, "run"), err) < 0 ||
        api_relay_start(doc_bytes(identity, "ca"), doc_strings(identity, "servers"), &worker->relay, err) < 0)
        return -1;

    Kubeconfig access = { .server = strf("https://" SERVER_ADDRESS ":%d", SERVER_PORT),
                          .ca = doc_bytes(identity, "ca"),
                          .certificate = doc_bytes(identity, "certificate"),
                          .key = doc_bytes(identity, "key"),
                          .own_network = true };
    /* Renewing at once also tells a machine that has been removed so, before it waits for anything. */
    if (remote_new(&access, &worker->remotes[0], err) < 0 ||
        remote_new(&access, &worker->remotes[1], err) < 0 || renew(worker, err) < 0)
        return -1;
    fiber_start(keep_renewing, worker);

    LocalNodesConfig nodes = { cluster, .connection = connection_new_remote(worker->remotes[0]),
                               .sources = connection_new_remote(worker->remotes[1]),
                               .ca_pem = doc_str(identity, "ca"), .tls = worker->tls };
    Client client = { nodes.connection, .manager = "coracle" };
    informer_subscribe(machines_informer(&client), on_machines, worker);
    if (!doc_bool(cluster->options, "offline"))
        egress_start(cluster_path(cluster, "run"));
    if (mesh_start(cluster, &client, nodes.ca_pem, NULL, err) < 0)
        return -1;
    return local_nodes_start(&nodes, ret, err);
}
