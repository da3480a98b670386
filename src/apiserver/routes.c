#include "apiserver/routes.h"

#include "apiserver/identity.h"
#include "apiserver/openapi.h"
#include "apiserver/traffic.h"
#include "doc/json.h"

#if defined(__aarch64__)
#define PLATFORM "linux/arm64"
#else
#define PLATFORM "linux/amd64"
#endif

static RouteHandler serve_index;

static int reply_json(HttpExchange *exchange, const Doc *doc)
{
    GString *body = g_string_new(NULL);
    json_write_pretty(body, doc);
    http_reply_take(exchange, 200, "application/json", body);
    return 0;
}

static int serve_version(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    return reply_json(
        exchange,
        doc_build(
            "{major:'1', minor:'34', emulationMajor:'1', emulationMinor:'34', minCompatibilityMajor:'1',"
            " minCompatibilityMinor:'33', gitVersion:%s, gitCommit:'', gitTreeState:'', buildDate:'',"
            " goVersion:'', compiler:%s, platform:%s}",
            KUBERNETES_VERSION, "coracle " CORACLE_VERSION, PLATFORM));
}

/* The port opens only once the server is set up, so what is left to fail is the way to the store. */
static int serve_health(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    const char *name, *check;
    str_cut(exchange->path + 1, "/", &name, &check);
    if (!str_in(name, "healthz", "livez", "readyz") || !str_in(check, "", "ping", "etcd"))
        return error_no_such_path(err);
    bool well = str_eq(check, "ping") || store_catch_up(server->store, NULL) == 0;
    const char *text = "ok";
    if (!well || (!*check && http_param(exchange, "verbose")))
        text = strf("[+]ping ok\n%s\n%s check %s\n", well ? "[+]etcd ok" : "[-]etcd failed: reason withheld",
                    name, well ? "passed" : "failed");
    http_reply(exchange, well ? 200 : 500, "text/plain; charset=utf-8", bytes_of(text));
    return 0;
}

static const Route routes[] = {
    { "/", serve_index },
    { "/.well-known/openid-configuration", serve_openid_configuration },
    { "/.well-known/openid-configuration/", serve_openid_configuration },
    { "/api", serve_discovery },
    { "/api/*", serve_discovery },
    { "/apis", serve_discovery },
    { "/apis/*", serve_discovery },
    { "/healthz*", serve_health },
    { "/livez*", serve_health },
    { "/metrics", serve_prometheus },
    { "/openid/v1/jwks", serve_openid_keys },
    { "/openid/v1/jwks/", serve_openid_keys },
    { "/readyz*", serve_health },
    { "/version", serve_version },
    { "/version/", serve_version },
    { "/openapi/v2", openapi_serve_v2 },
    { "/openapi/v3", openapi_serve_v3 },
    { "/openapi/v3/*", openapi_serve_v3 },
};

const Route *route_find(const char *path)
{
    for (const Route *route = routes; route < routes + COUNT(routes); route++) {
        size_t len = strcspn(route->path, "*");
        if (strncmp(path, route->path, len) == 0 && (route->path[len] || !path[len]))
            return route;
    }
    return NULL;
}

static int serve_index(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    StrList paths = { 0 };
    for (size_t i = 0; i < COUNT(routes); i++) {
        const char *path = str_copy_n(routes[i].path, strcspn(routes[i].path, "*"));
        if (!str_ends(path, "/"))
            str_list_add(&paths, path);
    }
    FOR_EACH (group, discovery_groups(server)) {
        const char *name = doc_str(group, "metadata.name"), *path = *name ? str_cat("/apis/", name) : "/api";
        str_list_add(&paths, path);
        DOC_EACH (version, group, "versions")
            str_list_add(&paths, str_cat(path, "/", doc_str(version, "version")));
    }
    return reply_json(exchange, doc_build("{paths:%p}", doc_of_strings(str_list_sorted(paths))));
}
