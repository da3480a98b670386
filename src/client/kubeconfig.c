/* Reads kubeconfigs; see kubeconfig.h. Of several files, the first to define a name or the current context
 * wins, and a relative path is relative to the file that has it. */
#include "client/kubeconfig.h"

#include "base/fs.h"
#include "base/process.h"
#include "doc/json.h"
#include "doc/yaml.h"
#include "net/socket.h"

#include <sys/mman.h>

#define MAX_FILE (16 * MIB)
#define ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"
#define PLUGIN_TIMEOUT (5 * MINUTE) /* someone may be logging in */
#define TOKEN_FILE_PERIOD MINUTE

/* A cluster, user or context, and the directory of its file. */
typedef struct {
    const Doc *doc;
    const char *dir;
} Entry;

#define unusable(err, ...) error_set((err), REASON_BAD_REQUEST, __VA_ARGS__)

static int read_input(const char *path, Bytes *ret, Error *err)
{
    g_auto(Error) failure = { 0 };
    return file_read(AT_FDCWD, path, MAX_FILE, ret, &failure) < 0 ? unusable(err, "%s", failure.message) : 0;
}

/* Each file becomes {dir, config}. */
static int read_files(const char *path, DocList *files, Error *err)
{
    const char *home = str_cat(g_get_home_dir(), "/.kube/config");
    STR_EACH (name,
              path ? str_list_of(STRINGS(path)) : str_split(str_or(g_getenv("KUBECONFIG"), home), ":")) {
        if (!path && (!*name || access(name, F_OK) < 0))
            continue;
        Bytes text;
        const Doc *config;
        if (read_input(name, &text, err) < 0)
            return -1;
        if (yaml_parse(text, &config, NULL, err) < 0)
            return error_wrap(err, "%s", name);
        g_autofree char *absolute = g_canonicalize_filename(name, NULL), *dir = g_path_get_dirname(absolute);
        doc_list_add(files, doc_build("{dir:%s, config:%p}", dir, config));
    }
    return 0;
}

static int find_entry(DocList files, const char *kind, const char *name, Entry *ret, Error *err)
{
    FOR_EACH (file, files) {
        const Doc *item = doc_find(file, str_cat("config.", kind, "s"), "name", name);
        if (item) {
            *ret = (Entry){ doc_get(item, kind), doc_str(file, "dir") };
            return 0;
        }
    }
    return unusable(err, "the kubeconfig has no %s named %s", kind, str_quote(name));
}

static const char *entry_path(Entry entry, const char *field)
{
    const char *path = doc_str(entry.doc, field);
    return !*path || *path == '/' ? path : str_cat(entry.dir, "/", path);
}

/* From FIELD-data, or else from the file that FIELD names. */
static int entry_data(Entry entry, const char *field, Bytes *ret, Error *err)
{
    const char *data = doc_str(entry.doc, str_cat(field, "-data")), *path = entry_path(entry, field);
    if (!*data && *path)
        return read_input(path, ret, err) < 0 ? error_wrap(err, "the kubeconfig's %s", field) : 0;
    return base64_decode(data, ret) ? 0 : unusable(err, "the kubeconfig's %s-data is not base64", field);
}

static int load_cluster(Entry cluster, Kubeconfig *config, Error *err)
{
    const char *server = doc_str(cluster.doc, "server");
    if (!*server)
        return unusable(err, "the cluster of context %s has no server", str_quote(config->context));
    if (doc_len(cluster.doc, "proxy-url"))
        return unusable(err,
                        "the kubeconfig's proxy-url is not supported; use `kubectl proxy` and its address");
    server = str_copy_n(server, strlen(server) - str_ends(server, "/"));
    config->server = strstr(server, "://") ? server : str_cat("https://", server);
    config->server_name = doc_str(cluster.doc, "tls-server-name");
    config->insecure = doc_bool(cluster.doc, "insecure-skip-tls-verify");
    return entry_data(cluster, "certificate-authority", &config->ca, err);
}

static int load_user(Entry user, Kubeconfig *config, Error *err)
{
    config->token = str_or(doc_str(user.doc, "token"), doc_str(user.doc, "auth-provider.config.id-token"));
    config->token_file = entry_path(user, "tokenFile");
    config->impersonate = doc_str(user.doc, "as");
    config->impersonate_groups = doc_strings(user.doc, "as-groups");
    if (!*config->token && (doc_has(user.doc, "auth-provider") || doc_len(user.doc, "username")))
        return unusable(
            err,
            "passwords and auth-provider are not supported; use a certificate, a token or an exec plugin");
    if (doc_has(user.doc, "exec")) {
        config->exec = doc_get(user.doc, "exec");
        if (strchr(doc_str(config->exec, "command"), '/'))
            doc_set_str(&config->exec, "command", entry_path(user, "exec.command"));
    }
    return entry_data(user, "client-certificate", &config->certificate, err) < 0
               ? -1
               : entry_data(user, "client-key", &config->key, err);
}

static int load_in_pod(Kubeconfig *ret, Error *err)
{
    const char *host = g_getenv("KUBERNETES_SERVICE_HOST");
    int64_t port;
    if (str_empty(host) || !str_to_int(str_or(g_getenv("KUBERNETES_SERVICE_PORT"), ""), &port) ||
        access(ACCOUNT_DIR "/token", F_OK) < 0)
        return unusable(err, "found no kubeconfig: give --kubeconfig, set KUBECONFIG, or run `coracle up`");
    Bytes ns = bytes_of("");
    read_input(ACCOUNT_DIR "/namespace", &ns, NULL);
    *ret = (Kubeconfig){ "",
                         str_trim(ns.data),
                         str_cat("https://", host_port_join(host, (int)port)),
                         "",
                         .token = "",
                         .token_file = ACCOUNT_DIR "/token",
                         .impersonate = "" };
    return read_input(ACCOUNT_DIR "/ca.crt", &ret->ca, err);
}

int kubeconfig_load(const char *path, const char *name, Kubeconfig *ret, Error *err)
{
    DocList files = { 0 };
    if (read_files(str_or(path, NULL), &files, err) < 0)
        return -1;
    if (!files.len)
        return load_in_pod(ret, err);
    FOR_EACH (file, files)
        name = str_or(name, doc_str(file, "config.current-context"));
    if (str_empty(name))
        return unusable(err, "the kubeconfig has no current context; choose one with --context");

    Entry context = { 0 }, cluster = { 0 }, user = { 0 };
    if (find_entry(files, "context", name, &context, err) < 0 ||
        find_entry(files, "cluster", doc_str(context.doc, "cluster"), &cluster, err) < 0 ||
        (doc_len(context.doc, "user") &&
         find_entry(files, "user", doc_str(context.doc, "user"), &user, err) < 0))
        return -1;
    Kubeconfig config = { name, doc_str(context.doc, "namespace") };
    if (load_cluster(cluster, &config, err) < 0 || load_user(user, &config, err) < 0)
        return -1;
    *ret = config;
    return 0;
}

/* ---- Credentials that change ---- */

static const char *const *plugin_environment(const Kubeconfig *config, bool interactive)
{
    const Doc *cluster = doc_build(
        "{server:%s, 'tls-server-name':%s, 'insecure-skip-tls-verify':%p, 'certificate-authority-data':%s}",
        config->server, str_or(config->server_name, NULL), doc_of_bool(config->insecure),
        config->ca.len ? base64_encode(config->ca) : NULL);
    const Doc *info = doc_build("{apiVersion:%s, kind:'ExecCredential', spec:{interactive:%p, cluster:%p}}",
                                doc_str(config->exec, "apiVersion"), doc_of_bool(interactive),
                                doc_bool(config->exec, "provideClusterInfo") ? cluster : NULL);
    char **env = g_environ_setenv(g_get_environ(), "KUBERNETES_EXEC_INFO", json_text(info), true);
    DOC_EACH (variable, config->exec, "env")
        if (!strchr(doc_str(variable, "name"), '='))
            env = g_environ_setenv(env, doc_str(variable, "name"), doc_str(variable, "value"), true);
    return scratch_defer((GDestroyNotify)g_strfreev, env);
}

static int run_plugin(const Kubeconfig *config, const Doc **ret, Error *err)
{
    StrList argv = { 0 };
    str_list_add(&argv, doc_str(config->exec, "command"));
    STR_EACH (argument, doc_strings(config->exec, "args"))
        str_list_add(&argv, argument);
    bool interactive = isatty(STDIN_FILENO) && !doc_is(config->exec, "interactiveMode", "Never");
    AUTO_FD int output = memfd_create("credential", MFD_CLOEXEC);
    if (output < 0)
        return error_errno(err, "make a file for its output");
    int fds[] = { interactive ? STDIN_FILENO : -1, output, STDERR_FILENO };
    ProcessSpec spec = { str_list_terminated(argv), plugin_environment(config, interactive), fds,
                         COUNT(fds) };
    AUTO_FD int process = process_start(&spec, NULL, err);
    if (process < 0)
        return -1;
    int status = process_wait(process, PLUGIN_TIMEOUT, err);
    if (status < 0)
        process_kill(process);
    if (status != 0)
        return status < 0 ? -1 : unusable(err, "exit status %d", status);
    Bytes text;
    lseek(output, 0, SEEK_SET);
    return fd_read_all(output, MAX_FILE, &text, err) < 0 ? -1 : yaml_parse(text, ret, NULL, err);
}

int kubeconfig_refresh(Kubeconfig *config, Time *ret_expiry, Error *err)
{
    *ret_expiry = 0;
    if (!str_empty(config->token_file)) {
        Bytes text;
        if (read_input(config->token_file, &text, err) < 0)
            return -1;
        config->token = str_trim(text.data);
        *ret_expiry = clock_now() + TOKEN_FILE_PERIOD;
    } else if (config->exec) {
        const char *command = doc_str(config->exec, "command");
        const Doc *credential = NULL;
        if (run_plugin(config, &credential, err) < 0)
            return error_wrap(err, "credential plugin %s", command);
        const Doc *status = doc_get(credential, "status");
        if (!doc_len(status, "token") && !doc_len(status, "clientCertificateData"))
            return unusable(err, "credential plugin %s gave neither a token nor a certificate", command);
        config->token = doc_str(status, "token");
        if (doc_len(status, "clientCertificateData")) {
            config->certificate = doc_bytes(status, "clientCertificateData");
            config->key = doc_bytes(status, "clientKeyData");
        }
        *ret_expiry = doc_time(status, "expirationTimestamp");
    }
    return 0;
}
