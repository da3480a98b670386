/* coracle as envtest's kube-apiserver: the API server alone, in this process, configured by that program's
 * flags. A flag that is never read here is reported as not honoured. */
#include "cluster/envtest.h"

#include "admission/admission.h"
#include "apiserver/apiserver.h"
#include "base/fs.h"
#include "controllers/controllers.h"
#include "net/http_client.h"
#include "scheduler/scheduler.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/file.h>

typedef struct {
    Credential credential;
    AuthConfig auth;
    ApiConfig config;
    ApiServer *api;
} Server;

static int read_flag_file(Flags *flags, const char *name, const char *fallback, Bytes *ret, Error *err)
{
    const char *path = flag_value(flags, name, fallback);
    if (!path)
        return error_set(err, REASON_BAD_REQUEST, "--%s is missing", name);
    return file_read(AT_FDCWD, path, MIB, ret, err) < 0 ? error_wrap(err, "--%s", name) : 0;
}

static int configure_tls(Server *server, Flags *flags, Error *err)
{
    const char *dir = flag_value(flags, "cert-dir", "/var/run/kubernetes");
    Bytes certificate = { 0 }, key = { 0 };
    if (read_flag_file(flags, "tls-cert-file", str_cat(dir, "/apiserver.crt"), &certificate, err) < 0 ||
        read_flag_file(flags, "tls-private-key-file", str_cat(dir, "/apiserver.key"), &key, err) < 0)
        return -1;
    if (credential_parse(certificate, key, &server->credential, err) < 0)
        return error_wrap(err, "the serving certificate");
    /* envtest keeps its authority to itself, so the certificate is all that there is to publish. */
    server->config.ca_pem = certificate_pem(server->credential.certificate);
    return 0;
}

static int configure_auth(AuthConfig *auth, Flags *flags, Error *err)
{
    Bytes clients = { 0 }, signing = { 0 }, verifying = { 0 };
    if (read_flag_file(flags, "client-ca-file", NULL, &clients, err) < 0 ||
        read_flag_file(flags, "service-account-signing-key-file", NULL, &signing, err) < 0 ||
        read_flag_file(flags, "service-account-key-file", NULL, &verifying, err) < 0)
        return -1;
    if (key_parse(signing, &auth->token_key, err) < 0 ||
        public_key_parse(verifying, &auth->token_verify_key, err) < 0)
        return error_wrap(err, "the service accounts' keys");
    auth->client_ca_pem = clients.data;
    auth->issuer = flag_value(flags, "service-account-issuer", NULL);

    StrList modes = flag_items(flags, "authorization-mode");
    STR_EACH (mode, modes)
        if (!str_in(mode, "RBAC", "Node", "AlwaysAllow"))
            return error_set(err, REASON_BAD_REQUEST,
                             "--authorization-mode: coracle has RBAC, Node and AlwaysAllow, but not %s",
                             mode);
    auth->allow_all = !modes.len || str_list_has(modes, "AlwaysAllow");
    if (!auth->allow_all && !str_list_has(modes, "RBAC"))
        return error_set(err, REASON_BAD_REQUEST, "--authorization-mode: Node needs RBAC beside it");
    return 0;
}

static void configure_admission(ApiConfig *config, Flags *flags)
{
    config->disabled_admission = str_list_terminated(flag_items(flags, "disable-admission-plugins"));
    STR_EACH (name, flag_items(flags, "enable-admission-plugins"))
        if (!admission_has_plugin(name))
            log_warn("coracle does not have the admission plugin %s", name);
    if (!str_eq(flag_value(flags, "allow-privileged", "true"), "true"))
        log_warn("coracle always allows privileged containers");
}

static int configure_services(ApiConfig *config, Flags *flags, Error *err)
{
    StrList ranges = flag_items(flags, "service-cluster-ip-range");
    const char *address, *length;
    int64_t bits;
    config->service_cidr = ranges.len ? ranges.items[0] : "10.0.0.0/24";
    if (ranges.len > 1 || !str_cut(config->service_cidr, "/", &address, &length) ||
        inet_pton(AF_INET, address, &(struct in_addr){ 0 }) != 1 || !str_to_int(length, &bits) || bits < 8 ||
        bits > 30)
        return error_set(err, REASON_BAD_REQUEST,
                         "--service-cluster-ip-range must be one IPv4 range, from /8 to /30");
    return 0;
}

/* The objects go into etcd's data directory, so they last exactly as long as they would in etcd. If that is a
 * real etcd, they go into it. */
static int open_store(Flags *flags, Store **ret, Error *err)
{
    StrList urls = flag_items(flags, "etcd-servers");
    if (!urls.len)
        return error_set(err, REASON_BAD_REQUEST, "--etcd-servers is missing");
    g_autoptr(HttpClient) client = NULL;
    HttpRequest request = { .url = str_cat(urls.items[0], DATA_DIR_PATH), .timeout = 10 * SECOND };
    HttpResponse response;
    if (http_client_new(NETWORK_OWN, NULL, &client, err) < 0 ||
        http_fetch(client, &request, MIB, &response, err) < 0)
        return error_wrap(err, "--etcd-servers");
    if (response.status != 200)
        return store_open_etcd(&(EtcdConfig){ urls }, ret, err);

    const char *dir = response.body.data;
    int lock = dir_open(AT_FDCWD, dir, err); /* held until exit */
    if (lock < 0)
        return -1;
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, REASON_CONFLICT, "another server uses %s; only a real etcd can be shared", dir);
    return store_open_sqlite(str_cat(dir, "/store.db"), ret, err);
}

static void start_controllers(const Server *server)
{
    Connection *connection = connection_new_local(server->api);
    controllers_start(connection,
                      &(ControllersConfig){ server->config.ca_pem, .token_key = server->auth.token_key });
    scheduler_start(connection);
}

int envtest_start_apiserver(Flags *flags, Error *err)
{
    Server *server = scratch_new(Server, 1);
    ApiConfig *config = &server->config;
    const char *address = flag_value(flags, "bind-address", "127.0.0.1");
    int64_t port;
    if (!str_to_int(flag_value(flags, "secure-port", "6443"), &port) || port < 1 || port > UINT16_MAX)
        return error_set(err, REASON_BAD_REQUEST, "--secure-port must be a number from 1 to 65535");
    config->auth = &server->auth;
    config->advertise_address = flag_value(flags, "advertise-address", "127.0.0.1");
    config->advertise_port = (int)port;
    configure_admission(config, flags);
    g_autoptr(SSL_CTX) tls = NULL;
    if (configure_services(config, flags, err) < 0 || configure_tls(server, flags, err) < 0 ||
        configure_auth(&server->auth, flags, err) < 0 || tls_server_new(&server->credential, &tls, err) < 0)
        return -1;

    /* Listening first makes envtest's first health check wait for us, rather than fail and sleep. */
    int listener = socket_listen(NETWORK_OWN, address, (int)port, err);
    if (listener < 0 || open_store(flags, &config->store, err) < 0 ||
        apiserver_new(config, &server->api, err) < 0)
        return -1;
    if (str_in(getenv("CORACLE_ENVTEST_CONTROLLERS"), "1", "true"))
        start_controllers(server);
    http_server_listen(http_server_new(tls, API_MAX_BODY, apiserver_serve, server->api), listener);
    return 0;
}
