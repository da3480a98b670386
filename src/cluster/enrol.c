/* A worker's certificate names its node, is good for serving only at the node's address, and carries the id
 * of its entry in the table of machines. Removing that entry revokes it. */
#include "cluster/enrol.h"

#include "base/fs.h"
#include "cluster/join.h"
#include "cluster/join_token.h"
#include "cluster/machines.h"
#include "cluster/state.h"
#include "doc/json.h"
#include "net/socket.h"
#include "network/address.h"
#include "network/network.h"
#include "object/status.h"

#define CERTIFICATE_LIFETIME (90 * 24 * HOUR)
#define ID_GROUP_PREFIX "coracle:machine:"

struct Enrolment {
    const Cluster *cluster;
    const Keys *keys;
    ApiServer *api;
    const Client *client;
    Doc *machines; /* an array */
    X509_STORE *trust;
};

static void on_table(const Doc *old, const Doc *table, void *enrolment)
{
    doc_assign(&((Enrolment *)enrolment)->machines, doc_of_list(machines_parse(table)));
}

Enrolment *enrolment_new(const Cluster *cluster, const Keys *keys, ApiServer *api, const Client *client)
{
    Enrolment *enrolment = g_memdup2(&(Enrolment){ cluster, keys, api, client }, sizeof(Enrolment));
    informer_subscribe(machines_informer(client), on_table, enrolment);
    return enrolment;
}

static int certify(const Enrolment *enrolment, const Doc *machine, EVP_PKEY *key, const char **ret,
                   Error *err)
{
    CertificateSpec spec = {
        str_cat(NODE_USER_PREFIX, doc_str(machine, "name")),
        str_list_of(STRINGS(GROUP_NODES, GROUP_MACHINES, str_cat(ID_GROUP_PREFIX, doc_str(machine, "id")))),
        str_list_of(STRINGS(local_node_address((int)doc_int(machine, "number")))),
        .server = true,
        .client = true,
        .lifetime = CERTIFICATE_LIFETIME,
        .key = key,
    };
    g_auto(Credential) credential = { 0 };
    if (credential_issue(&enrolment->keys->ca, &spec, &credential, err) < 0)
        return -1;
    *ret = certificate_pem(credential.certificate);
    return 0;
}

/* ---- Joining ---- */

/* What a further server needs. */
static int add_secrets(const Enrolment *enrolment, const Doc **reply, Error *err)
{
    Bytes keys;
    const Doc *etcd;
    if (!doc_has(enrolment->cluster->options, "etcd"))
        return error_set(err, REASON_CONFLICT, "several servers need etcd; restart the first with --etcd");
    if (file_read(AT_FDCWD, cluster_path(enrolment->cluster, "keys.json"), MIB, &keys, err) < 0 ||
        etcd_files_read(enrolment->cluster, &etcd, err) < 0)
        return -1;
    doc_overlay(reply, "", doc_build("{keys:%s, etcd:%p}", keys.data, etcd));
    return 0;
}

/* A machine is known by the address that it calls from, so it cannot claim another's. */
static int read_machine(HttpExchange *exchange, const Doc *request, const Doc **ret, Error *err)
{
    const char *name = doc_str(request, "name"), *address = ipv4_clean(exchange->peer->address);
    if (join_check_name(name, err) < 0)
        return -1;
    if (!address || !address_can_join(address))
        return error_set(err, REASON_BAD_REQUEST,
                         "a machine cannot join from %s; use the address given to --listen",
                         exchange->peer->address);
    *ret = doc_build("{name:%s, address:%s}", name, address);
    return 0;
}

static int serve_join(Enrolment *enrolment, HttpExchange *exchange, Error *err)
{
    JoinToken token;
    const Doc *request, *machine;
    g_autoptr(EVP_PKEY) key = NULL;
    if (join_token_verify(enrolment->keys,
                          str_or(str_after(http_header(exchange, "authorization"), "Bearer "), ""), &token,
                          err) < 0 ||
        json_parse(exchange->body, &request, err) < 0 || read_machine(exchange, request, &machine, err) < 0 ||
        public_key_parse(doc_bytes(request, "certificate"), &key, err) < 0)
        return -1;
    bool server = doc_bool(request, "server");
    if (server && !token.server)
        return error_set(err, REASON_FORBIDDEN,
                         "this token admits only workers; use `coracle token --server`");

    const Doc *reply = doc_build("{nodeGrace:%p}", doc_get(enrolment->cluster->options, "nodeGrace"));
    const char *certificate = NULL;
    if ((server && add_secrets(enrolment, &reply, err) < 0) ||
        machines_add(enrolment->client, &machine, err) < 0 ||
        (!server && certify(enrolment, machine, key, &certificate, err) < 0))
        return -1;
    log_info("%s joins from %s as a %s", doc_str(machine, "name"), doc_str(machine, "address"),
             server ? "server" : "worker");
    doc_overlay(&reply, "", doc_build("{machine:%p, certificate:%s}", machine, certificate));
    http_reply(exchange, 200, "application/json", bytes_of(json_text(reply)));
    return 0;
}

/* ---- Machines that have joined ---- */

/* The machine that the peer's certificate claims to be; NULL if it is no machine's. */
static int claimed_machine(const Enrolment *enrolment, const HttpPeer *peer, const Doc **ret, Error *err)
{
    *ret = NULL;
    if (!peer->certificate)
        return 0;
    STR_EACH (group, x509_name_values(X509_get_subject_name(peer->certificate), NID_organizationName)) {
        const char *id = str_after(group, ID_GROUP_PREFIX);
        if (id && !(*ret = machine_with(doc_items(enrolment->machines, ""), "id", id)))
            return error_set(err, REASON_UNAUTHORIZED, "this machine has been removed from the cluster");
    }
    return 0;
}

static int serve_certificate(Enrolment *enrolment, HttpExchange *exchange, const Doc *machine, Error *err)
{
    const HttpPeer *peer = exchange->peer;
    if (!machine || !peer_is_trusted(peer, enrolment->keys->ca_pem, &enrolment->trust))
        return error_set(err, REASON_UNAUTHORIZED, "Unauthorized");
    const char *certificate;
    if (certify(enrolment, machine, X509_get0_pubkey(peer->certificate), &certificate, err) < 0)
        return -1;
    http_reply(exchange, 200, "application/x-pem-file", bytes_of(certificate));
    return 0;
}

static int serve(Enrolment *enrolment, HttpExchange *exchange, Error *err)
{
    const Doc *machine;
    if (claimed_machine(enrolment, exchange->peer, &machine, err) < 0)
        return -1;
    if (str_eq(exchange->path, PATH_JOIN) && str_eq(exchange->method, "POST"))
        return serve_join(enrolment, exchange, err);
    if (str_eq(exchange->path, PATH_CERTIFICATE))
        return serve_certificate(enrolment, exchange, machine, err);
    if (str_eq(exchange->path, PATH_CA))
        http_reply(exchange, 200, "application/x-pem-file", bytes_of(enrolment->keys->ca_pem));
    else
        apiserver_serve(exchange, enrolment->api);
    return 0;
}

void enrolment_serve(HttpExchange *exchange, void *enrolment)
{
    g_auto(Error) err = { 0 };
    if (serve(enrolment, exchange, &err) == 0)
        return;
    const Doc *status = status_from_error(&err);
    http_reply(exchange, (int)doc_int(status, "code"), "application/json", bytes_of(json_text(status)));
}
