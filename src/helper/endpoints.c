/* Reads registries.yaml, and matches pull secrets to images by the kubelet's rules. */
#include "helper/endpoints.h"

#include "base/fs.h"
#include "doc/yaml.h"

#include <fnmatch.h>

/* "https://host:5000/v2/team" has the authority "host:5000" and the path "team". */
static void split_url(const char *url, const char **ret_authority, const char **ret_path)
{
    const char *rest = strstr(url, "://") ? strstr(url, "://") + 3 : url, *path;
    if (!str_cut(rest, "/", ret_authority, &path))
        path = "";
    *ret_path = str_after(path, "v1/") ?: str_after(path, "v2/") ?: str_in(path, "v1", "v2") ? "" : path;
    if (str_in(*ret_authority, "index.docker.io", "registry-1.docker.io"))
        *ret_authority = "docker.io";
}

bool url_is_loopback(const char *url)
{
    g_autofree char *host = NULL;
    g_uri_split(url, G_URI_FLAGS_NONE, NULL, NULL, &host, NULL, NULL, NULL, NULL, NULL);
    return host &&
           (str_in(host, "localhost", "::1") || (str_starts(host, "127.") && g_hostname_is_ip_address(host)));
}

/* A key such as "*.example.com/team": a star stands for part of one label, and the path is a prefix. */
static bool key_matches(const char *key, const char *authority, const char *repository)
{
    const char *pattern, *path;
    split_url(key, &pattern, &path);
    return str_starts(repository, path) &&
           (str_eq(pattern, authority) ||
            fnmatch(g_strdelimit(str_copy(pattern), ".:", '/'), g_strdelimit(str_copy(authority), ".:", '/'),
                    FNM_PATHNAME) == 0);
}

static const Doc *login_of(const Doc *entry)
{
    Bytes pair;
    const char *username, *password;
    if (base64_decode(doc_str(entry, "auth"), &pair) && str_cut(pair.data, ":", &username, &password))
        doc_overlay(&entry, "", doc_build("{username:%s, password:%s}", username, password));
    return entry;
}

/* Within one secret the longer keys, which sort later, are the more specific and go first. */
static DocList logins_for(DocList credentials, const char *authority, const char *repository)
{
    DocList logins = { 0 };
    FOR_EACH (secret, credentials) {
        MemberList entries = doc_members(secret, doc_has(secret, "auths") ? "auths" : "");
        for (size_t i = entries.len; i-- > 0;)
            if (key_matches(entries.items[i].key->text, authority, repository))
                doc_list_add(&logins, login_of(entries.items[i].value));
    }
    return logins;
}

static int check_settings(const Doc *settings, Error *err)
{
    if (doc_type(settings) != DOC_OBJECT && doc_type(settings) != DOC_NULL)
        return error_set(err, REASON_BAD_REQUEST, "expected a mapping from registries to their settings");
    DOC_EACH_MEMBER (registry, settings, "")
        DOC_EACH_MEMBER (setting, registry->value, "") {
            const char *name = setting->key->text;
            DocType type = doc_type(setting->value);
            if (!(str_eq(name, "mirrors") && type == DOC_ARRAY) &&
                !(str_eq(name, "ca") && type == DOC_STRING) &&
                !(str_eq(name, "plainHTTP") && type == DOC_BOOL))
                return error_set(
                    err, REASON_BAD_REQUEST,
                    "%s: %s: expected mirrors (a list), ca (a file) or plainHTTP (true or false)",
                    registry->key->text, name);
        }
    return 0;
}

static int read_settings(const char *home, const Doc **ret, Error *err)
{
    const char *path = str_cat(home, "/registries.yaml");
    Bytes text;
    *ret = NULL;
    if (!file_exists(AT_FDCWD, path))
        return 0;
    if (file_read(AT_FDCWD, path, MIB, &text, err) < 0 || yaml_parse(text, ret, NULL, err) < 0 ||
        check_settings(*ret, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

/* `location` is a host, or a URL whose path, if any, leads to the repositories. */
static Endpoint endpoint_at(const char *location, const char *repository, const char *home,
                            const Doc *settings)
{
    const char *authority, *prefix;
    split_url(location, &authority, &prefix);
    const Doc *own = doc_member(settings, authority);
    const char *ca = doc_str(own, "ca");
    bool plain = str_starts(location, "http://") || doc_bool(own, "plainHTTP");
    return (Endpoint){
        .url = str_cat(plain ? "http://" : "https://",
                       str_eq(authority, "docker.io") ? "registry-1.docker.io" : authority, "/v2"),
        .repository = str_cat(prefix, !*prefix || str_ends(prefix, "/") ? "" : "/", repository),
        .query = "",
        .ca_file = *ca ? scratch_defer(g_free, g_canonicalize_filename(ca, home)) : NULL,
    };
}

int endpoints_for(const char *home, const ImageReference *reference, DocList credentials, EndpointList *ret,
                  Error *err)
{
    const Doc *settings;
    if (read_settings(home, &settings, err) < 0)
        return -1;
    StrList locations = doc_strings(doc_member(settings, reference->registry), "mirrors");
    str_list_add(&locations, reference->registry);

    for (size_t i = 0; i < locations.len; i++) {
        const char *authority, *prefix;
        Endpoint endpoint = endpoint_at(locations.items[i], reference->repository, home, settings);
        if (i + 1 < locations.len)
            endpoint.query = str_cat("?ns=", reference->registry);
        split_url(locations.items[i], &authority, &prefix);
        DocList logins = logins_for(credentials, authority, endpoint.repository);
        for (size_t n = 0; n < MAX(logins.len, 1); n++) {
            endpoint.login = logins.len ? logins.items[n] : NULL;
            ret->items = scratch_reserve(ret->items, ret->len, &ret->cap, sizeof endpoint);
            ret->items[ret->len++] = endpoint;
        }
    }
    return 0;
}
