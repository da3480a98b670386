/* The first request trusts nobody and sends nothing: it fetches the CA, which must match the pin. Only a
 * server that this CA vouches for then sees the token. A worker's key never leaves its machine. */
#include "cluster/join.h"

#include "base/fs.h"
#include "cluster/enrol.h"
#include "cluster/join_token.h"
#include "cluster/state.h"
#include "cluster/worker.h"
#include "doc/json.h"
#include "net/http_client.h"
#include "network/address.h"
#include "network/network.h"
#include "object/names.h"

#define TIMEOUT (30 * SECOND)

int join_check_name(const char *name, Error *err)
{
    int64_t number;
    if (str_to_int(str_or(str_after(name, "node-"), ""), &number))
        return error_set(err, REASON_BAD_REQUEST,
                         "%s is kept for a node of the first machine; choose another --name", name);
    if (!name_is(name_faults_dns_subdomain, name) || !name_is(name_faults_label_value, name))
        return error_set(
            err, REASON_BAD_REQUEST,
            "%s cannot name a node; give --name up to 63 lower-case letters, digits, '-' and '.'",
            str_quote(name));
    return 0;
}

bool address_can_join(const char *address)
{
    uint32_t number;
    if (!ipv4_parse(address, &number))
        return false;
    STR_EACH (range, str_list_of(STRINGS("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", POD_RANGE, NODE_RANGE,
                                         SERVICE_RANGE, LOAD_BALANCER_RANGE)))
        if (range_has(range_of(range), number))
            return false;
    return true;
}

static int fetch(const TlsClientConfig *tls, HttpRequest *request, Bytes *ret, Error *err)
{
    g_autoptr(HttpClient) client = NULL;
    HttpResponse response;
    request->timeout = TIMEOUT;
    request->server_name = "kubernetes"; /* the pin says who it is, whatever name led to it */
    if (http_client_new(NETWORK_OWN, tls, &client, err) < 0 ||
        http_fetch(client, request, MIB, &response, err) < 0)
        return -1;
    *ret = response.body;
    if (response.status == 200)
        return 0;
    const Doc *status = NULL;
    json_parse(response.body, &status, NULL);
    return error_set(err, REASON_FORBIDDEN, "%s",
                     str_or(doc_str(status, "message"), http_status_text(response.status)));
}

static int fetch_ca(const Join *join, Bytes *ret, Error *err)
{
    JoinToken token;
    if (join_token_parse(join->token, &token, err) < 0)
        return -1;
    if (fetch(&(TlsClientConfig){ .insecure = true }, &(HttpRequest){ .url = str_cat(join->url, PATH_CA) },
              ret, err) < 0)
        return error_wrap(err, "find a cluster that listens at %s", join->url);
    if (!str_eq(join_token_pin(*ret), token.pin))
        return error_set(err, REASON_FORBIDDEN,
                         "%s is not the cluster that made the token, which was not sent to it", join->url);
    return 0;
}

static int ask_for_place(const Join *join, Bytes ca, const Credential *own, const Doc **ret, Error *err)
{
    const Doc *body = doc_build("{name:%s, certificate:%s, server:%p}", join->name,
                                certificate_pem(own->certificate), doc_of_bool(join->server));
    HttpRequest request = { "POST", str_cat(join->url, PATH_JOIN), .body = bytes_of(json_text(body)) };
    http_headers_add(&request.headers, "authorization", str_cat("Bearer ", join->token));
    Bytes text;
    if (fetch(&(TlsClientConfig){ ca }, &request, &text, err) < 0 || json_parse(text, ret, err) < 0)
        return error_wrap(err, "join %s", join->url);
    return 0;
}

int join_cluster(void *data, Error *err)
{
    const Join *join = data;
    Cluster *cluster = join->cluster;
    g_auto(Credential) own = { 0 };
    Bytes ca;
    const Doc *place;
    if (fetch_ca(join, &ca, err) < 0 ||
        credential_issue(NULL, &(CertificateSpec){ join->name }, &own, err) < 0 ||
        ask_for_place(join, ca, &own, &place, err) < 0)
        return -1;

    cluster->options = doc_build("{nodes:1, offline:false, machine:%p, listen:%s, nodeGrace:%p, worker:%p}",
                                 doc_get(place, "machine"), doc_str(place, "machine.address"),
                                 doc_get(place, "nodeGrace"), doc_of_bool(!join->server));
    if (join->server) {
        if (file_replace(AT_FDCWD, cluster_path(cluster, "keys.json"), doc_bytes(place, "keys"), 0600, true,
                         err) < 0 ||
            etcd_files_write(cluster, doc_get(place, "etcd"), err) < 0)
            return -1;
    } else if (worker_identity_write(cluster,
                                     doc_build("{ca:%s, certificate:%s, key:%s, servers:[%s]}", ca.data,
                                               doc_str(place, "certificate"), key_pem(own.key), join->url),
                                     err) < 0) {
        return -1;
    }
    return cluster_write_options(cluster, err);
}
