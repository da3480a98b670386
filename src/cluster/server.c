/* Starts the parts in order and wires them together. Its first fiber lives as long as the process, so what
 * the parts are configured with stays in that fiber's scratch memory. */
#include "cluster/server.h"

#include "apiserver/apiserver.h"
#include "base/fs.h"
#include "client/informer.h"
#include "cluster/control.h"
#include "cluster/election.h"
#include "cluster/enrol.h"
#include "cluster/join_token.h"
#include "cluster/keys.h"
#include "cluster/kubeconfig_edit.h"
#include "cluster/lifecycle.h"
#include "cluster/machines.h"
#include "cluster/mesh.h"
#include "cluster/nodes.h"
#include "cluster/pause.h"
#include "cluster/state.h"
#include "cluster/worker.h"
#include "controllers/controllers.h"
#include "net/socket.h"
#include "net/tls.h"
#include "network/egress.h"
#include "network/load_balancer.h"
#include "network/network.h"
#include "scheduler/scheduler.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define LOOPBACK "127.0.0.1"
#define READY_TIMEOUT MINUTE

typedef struct {
    Cluster *cluster;
    bool has_network;
    const char *address; /* where other machines reach us, or NULL */
    int report, control;
    int listener, port;

    Keys keys;
    Credential kubelet_client;
    AuthConfig auth;
    ApiConfig config;
    Store *store;
    ApiServer *api;
    HttpServer *http;
    Client client;
    Election *election;
    Scheduler *scheduler;
    Controllers *controllers;
    LocalNodes *nodes;

    Cond changed;
    bool stopping;
    Duration stop_timeout;
} Server;

/* On the port that was asked for; or else the last one, so that kubeconfigs stay good; or else any. */
static int listen_on_host(Server *server, Error *err)
{
    int asked = (int)doc_int(server->cluster->options, "port");
    if (server->address && !asked) /* other machines remember it */
        asked = LISTEN_PORT;
    server->listener =
        socket_listen(NETWORK_OWN, LOOPBACK, asked ? asked : cluster_port(server->cluster), err);
    if (server->listener < 0 && !asked) {
        error_clear(err);
        server->listener = socket_listen(NETWORK_OWN, LOOPBACK, 0, err);
    }
    if (server->listener < 0)
        return error_wrap(err, "the API's port");
    server->port = socket_port(server->listener);
    return 0;
}

static int load_keys(void *data, Error *err)
{
    Server *server = data;
    if (keys_load(cluster_path(server->cluster, "keys.json"), server->address, &server->keys, err) < 0)
        return -1;
    return kubeconfig_write_own(server->cluster, server->port, &server->keys, err);
}

/* The keys are made on another thread while this one opens the network and the store. That must be the
 * machine's thread, since a pooled one would stay behind on its network. */
static int prepare(size_t index, void *data, Error *err)
{
    Server *server = data;
    if (index == 0)
        return fiber_offload_host(load_keys, server, err);
    if (server->has_network && cluster_network_enter(cluster_path(server->cluster, "run"), err) < 0)
        return -1;
    return state_open(server->cluster, &server->store, err);
}

static int listen_inside(Server *server, const char *address, int port, Error *err)
{
    int fd = socket_listen(NETWORK_OWN, address, port, err);
    if (fd < 0)
        return -1;
    http_server_listen(server->http, fd);
    return 0;
}

static int listen_outside(Server *server, Error *err)
{
    CertificateSpec spec = { "kube-apiserver-kubelet-client", str_list_of(STRINGS(GROUP_MASTERS)),
                             .client = true };
    if (credential_issue(&server->keys.ca, &spec, &server->kubelet_client, err) < 0)
        return -1;
    int fd = socket_listen(NETWORK_HOST, server->address, server->port, err);
    if (fd < 0)
        return error_wrap(err, "--listen");
    http_server_listen(server->http, fd);
    return 0;
}

static int start_api(Server *server, Error *err)
{
    Keys *keys = &server->keys;
    server->auth = (AuthConfig){
        .client_ca_pem = keys->ca_pem,
        .token_key = keys->token_key,
        .front_proxy_ca_pem = keys->front_proxy_ca_pem,
        .front_proxy = &keys->front_proxy,
        .kubelet_client = server->address ? &server->kubelet_client : NULL,
    };
    server->config = (ApiConfig){
        .store = server->store,
        .auth = &server->auth,
        .ca_pem = keys->ca_pem,
        .service_cidr = SERVICE_RANGE,
        .advertise_address = SERVER_ADDRESS,
        .advertise_port = SERVER_PORT,
    };
    g_autoptr(SSL_CTX) tls = NULL;
    if (state_check_owner(server->store, keys->ca_pem, err) < 0 ||
        tls_server_new(&keys->server, &tls, err) < 0 || apiserver_new(&server->config, &server->api, err) < 0)
        return -1;
    server->client = (Client){ connection_new_local(server->api), .manager = "coracle" };
    void *enrolment =
        server->address ? enrolment_new(server->cluster, keys, server->api, &server->client) : NULL;
    server->http = enrolment ? http_server_new(tls, API_MAX_BODY, enrolment_serve, enrolment)
                             : http_server_new(tls, API_MAX_BODY, apiserver_serve, server->api);
    http_server_listen(server->http, server->listener);
    if (!server->has_network)
        return 0;
    if (server->address && listen_outside(server, err) < 0)
        return -1;
    /* The second lets the same kubeconfig work under `coracle shell`. */
    if (listen_inside(server, SERVER_ADDRESS, SERVER_PORT, err) < 0)
        return -1;
    return listen_inside(server, LOOPBACK, server->port, err);
}

static void note_change(const Doc *old, const Doc *object, void *data)
{
    cond_broadcast(&((Server *)data)->changed);
}

static int await_object(Server *server, const Resource *resource, const char *ns, const char *name,
                        Error *err)
{
    Informer *informer = informer_for(&server->client, resource);
    informer_subscribe(informer, note_change, server);
    int result = 0;
    while (result == 0 && !informer_get(informer, key_of(ns, name)))
        result = cond_wait(&server->changed, READY_TIMEOUT, err);
    informer_unsubscribe(informer, note_change, server);
    return result < 0 ? error_wrap(err, "wait for %s %s", resource->kind, key_of(ns, name)) : 0;
}

static int start_nodes(Server *server, Error *err)
{
    LocalNodesConfig config = { server->cluster, server->api, server->client.connection };
    if (server->address) {
        config.ca_pem = server->keys.ca_pem;
        config.issuer = &server->keys.ca;
        const char *url = str_cat("https://", host_port_join(server->address, server->port));
        if (mesh_start(server->cluster, &server->client, config.ca_pem, url, err) < 0)
            return -1;
    }
    return local_nodes_start(&config, &server->nodes, err);
}

/* Independent of each other, so they start together and their writes share commits. */
static int start_part(size_t index, void *data, Error *err)
{
    Server *server = data;
    const Cluster *cluster = server->cluster;
    switch (index) {
    case 0:
        if (doc_contains(cluster->options, "disabled", "controllers"))
            return 0;
        if (await_object(server, &res_serviceaccounts, "default", "default", err) < 0)
            return -1;
        return await_object(server, &res_configmaps, "default", "kube-root-ca.crt", err);
    case 1:
        return local_nodes_retire(cluster, server->client.connection, err);
    default:
        return start_nodes(server, err);
    }
}

/* Only one server at a time runs the controllers and the scheduler. */
static void lead(bool leading, void *data)
{
    Server *server = data;
    if (!leading) {
        controllers_stop(TAKE(server->controllers));
        scheduler_stop(TAKE(server->scheduler));
        return;
    }
    ControllersConfig controllers = {
        .ca_pem = server->keys.ca_pem,
        .pod_cidr = POD_RANGE,
        .signer = &server->keys.ca,
        .token_key = server->keys.token_key,
        .node_grace = doc_int(server->cluster->options, "nodeGrace"),
    };
    if (!doc_contains(server->cluster->options, "disabled", "controllers"))
        server->controllers = controllers_start(server->client.connection, &controllers);
    if (!doc_contains(server->cluster->options, "disabled", "scheduler"))
        server->scheduler = scheduler_start(server->client.connection);
}

static int start(Server *server, Error *err)
{
    Cluster *cluster = server->cluster;
    if (cluster_take_role(cluster, "server", err) < 0 || cluster_read_options(cluster, err) < 0 ||
        (server->control = control_listen(cluster, "server", err)) < 0)
        return -1;
    if (doc_bool(cluster->options, "worker"))
        return worker_start(cluster, &server->nodes, err);
    server->address = str_or(doc_str(cluster->options, "listen"), NULL);
    if (listen_on_host(server, err) < 0)
        return -1;
    server->has_network = cluster_has_network(cluster);
    if (server->has_network)
        host_network_keep();
    if (fiber_parallel(2, prepare, server, err) < 0 || start_api(server, err) < 0)
        return -1;

    if (doc_has(cluster->options, "etcd"))
        server->election =
            election_start(&server->client, str_or(server->address, g_get_host_name()), lead, server);
    else
        lead(true, server);
    if (server->has_network) {
        load_balancers_start(&server->client);
        if (!doc_bool(cluster->options, "offline"))
            egress_start(cluster_path(cluster, "run"));
    }
    return fiber_parallel(server->has_network ? 3 : 2, start_part, server, err);
}

static void request_stop(void *data)
{
    Server *server = data;
    server->stopping = true;
    cond_broadcast(&server->changed);
}

/* These two return the reply, or NULL with an error. */
static const Doc *change_node(Server *server, const Doc *message, Error *err)
{
    const char *change = doc_str(message, "change"), *name = doc_str(message, "node");
    int result = local_nodes_change(server->nodes, change, &name, err);
    if (result < 0 && server->api && str_eq(change, "remove") && error_ignore(err, REASON_NOT_FOUND) == 0)
        result = machines_remove(&server->client, name, err);
    return result < 0 ? NULL : doc_build("{node:%s}", name);
}

static const Doc *make_token(Server *server, const Doc *message, Error *err)
{
    if (server->address)
        return doc_build("{token:%s}", join_token_make(&server->keys, doc_bool(message, "server"),
                                                       doc_int(message, "lifetime")));
    error_set(err, REASON_CONFLICT,
              "only a server that was started with `coracle up --listen ADDR` makes tokens");
    return NULL;
}

/* Answers one command; see control.h. */
static void serve_control(void *data)
{
    Server *server = data;
    AUTO_FD int fd = accept4(server->control, NULL, NULL, SOCK_CLOEXEC);
    const Doc *message = NULL, *reply = NULL;
    if (fd < 0 || fiber_wait_fd(fd, FD_READ, MINUTE, NULL) < 0 || control_receive(fd, &message, NULL) < 0)
        return;
    g_auto(Error) err = { 0 };
    if (doc_is(message, "do", "stop")) {
        server->stop_timeout = doc_int(message, "timeout");
        request_stop(server);
    } else if (doc_is(message, "do", "node")) {
        reply = change_node(server, message, &err);
    } else if (doc_is(message, "do", "token")) {
        reply = make_token(server, message, &err);
    } else if (doc_is(message, "do", "pause")) {
        pause_until_closed(fd);
        return;
    } else {
        error_set(&err, REASON_INTERNAL,
                  "the running server is older than this command; restart the cluster");
    }
    if (reply)
        control_send(fd, reply, NULL);
    else
        control_reply(fd, err.message ? &err : NULL);
}

static void on_control(void *server)
{
    fiber_start(serve_control, server);
}

static void run(void *data)
{
    Server *server = data;
    Duration began = clock_monotonic();
    loop_on_signal(SIGTERM, request_stop, server);
    loop_on_signal(SIGINT, request_stop, server);
    g_auto(Error) err = { 0 };
    if (start(server, &err) < 0) {
        log_error("cannot start: %s", err.message);
        err.reason = REASON_INTERNAL; /* whatever it was, it was not the user's command line */
        control_reply(server->report, &err);
        _exit(1);
    }
    log_info("coracle " CORACLE_VERSION " is serving %s, %" PRId64 " ms after it began",
             server->api ? strf("https://" LOOPBACK ":%d", server->port) : "as a worker",
             (clock_monotonic() - began) / MILLISECOND);
    control_reply(server->report, NULL);
    close(server->report);
    fd_watch_new(server->control, FD_READ, on_control, server);
    malloc_trim(0);

    while (!server->stopping)
        cond_wait_firmly(&server->changed);

    log_info("stopping");
    /* First, so that they do not replace the pods that are about to stop. */
    election_stop(server->election);
    lead(false, server);
    local_nodes_stop(server->nodes, server->stop_timeout);
    unlink(cluster_path(server->cluster, "server.sock")); /* the sign of an orderly stop */
    store_close(server->store);
    _exit(0);
}

void server_main(Cluster *cluster, int report)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    fiber_main(run, &(Server){ cluster, .report = report, .stop_timeout = STOP_TIMEOUT });
    _exit(1);
}
