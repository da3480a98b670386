/* coracle up. All input is checked before anything is made. */
#include "cli/up.h"

#include "base/fs.h"
#include "cli/inspect.h"
#include "cli/manifests.h"
#include "cluster/control.h"
#include "cluster/kubeconfig_edit.h"
#include "cluster/saved.h"
#include "image/image.h"

typedef struct {
    const Invocation *call;
    Cluster *cluster;
    const Doc *manifests;
    Duration wait;
    const Saved *saved; /* NULL without --from */
} Up;

static int load_images(void *data, Error *err)
{
    Up *up = data;
    ImageStore store = { up->cluster->home, up->cluster->name };
    STR_EACH (path, cli_values(up->call, "image")) {
        AUTO_FD int fd = str_eq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
        StrList references;
        if (fd < 0)
            return error_errno(err, "open %s", path);
        if (image_load(&store, fd, &references, err) < 0)
            return error_wrap(err, "--image %s", path);
    }
    return 0;
}

static int apply_manifests(void *data, Error *err)
{
    Up *up = data;
    return manifests_apply(up->manifests, cluster_path(up->cluster, "kubeconfig"), err);
}

static int await_health(void *data, Error *err)
{
    Up *up = data;
    dup2(STDERR_FILENO, STDOUT_FILENO); /* under `run`, standard output is the command's */
    return inspect_wait(&(Target){ cluster_path(up->cluster, "kubeconfig") }, up->wait, err);
}

/* Returns the file that is to have the cluster's context, or NULL; and records it, for `delete`. */
static const char *choose_kubeconfig(const Invocation *call, bool throwaway, const Doc **options)
{
    if (doc_bool(*options, "worker")) /* it has no administrator's credential */
        return NULL;
    const char *given = cli_value(call, "kubeconfig");
    if (given)
        doc_set_str(options, "kubeconfig", scratch_defer(g_free, g_canonicalize_filename(given, NULL)));
    const char *path = str_or(doc_str(*options, "kubeconfig"), throwaway ? NULL : kubeconfig_default_path());
    if (path && !doc_contains(*options, "merged", path))
        doc_append(options, "merged", doc_of_str(path));
    return path;
}

static int start(Up *up, const Doc *given, bool throwaway, Error *err)
{
    Cluster *cluster = up->cluster;
    bool foreground = cli_flag(up->call, "foreground"), running = cluster_pid(cluster, "server");
    if (running && foreground)
        return error_set(err, REASON_CONFLICT,
                         "cluster \"%s\" is already running; stop it with `coracle down %s`", cluster->name,
                         cluster->name);

    const Doc *old = cluster->options;
    const Doc *options = old ? old : doc_build("{nodes:1, offline:false}"), *wanted = options;
    if (up->saved)
        doc_overlay(&wanted, "", doc_get(up->saved->description, "options"));
    doc_overlay(&wanted, "", given);
    if (doc_has(old, "machine") && (!doc_same(old, wanted, "listen") || doc_int(wanted, "nodes") > 1))
        return error_set(err, REASON_CONFLICT,
                         "a machine that joined keeps its address, and has at most one node");
    if (doc_has(given, "nodes"))
        doc_remove(&wanted, "removedNodes");
    if (!running)
        options = wanted;
    else if (!doc_equal(options, wanted))
        cli_say(
            "Cluster \"%s\" is running, so it keeps its options; to change them, first `coracle down %s`.",
            cluster->name, cluster->name);
    const char *kubeconfig = choose_kubeconfig(up->call, throwaway, &options);
    cluster->options = options;
    if (!doc_equal(old, options) && !doc_has(old, "damaged") && cluster_write_options(cluster, err) < 0)
        return -1;

    if (cli_flag(up->call, "image") && run_in_child(load_images, up, true, "images to load", err) < 0)
        return -1;
    if (up->saved && saved_restore(up->saved, cluster, err) < 0)
        return -1;
    StartMode mode = { .attached = throwaway || foreground, .foreground = foreground };
    if (!running && cluster_start(cluster, mode, err) < 0) {
        cluster->options = old ? old : options; /* those that it last started with */
        if (old && !doc_equal(old, options) && !doc_has(old, "damaged"))
            cluster_write_options(cluster, NULL);
        return -1;
    }
    if (kubeconfig && kubeconfig_merge(cluster, kubeconfig, err) < 0)
        return -1;
    return throwaway ? 0 : cluster_keep(cluster, err);
}

int bring_up(const Invocation *call, const char *name, bool throwaway, Cluster *cluster, Error *err)
{
    Up up = { call, cluster };
    const Doc *given = NULL;
    if (up_options_parse(call, &given, err) < 0 || cli_duration(call, "wait", &up.wait, err) < 0 ||
        manifests_read(cli_values(call, "filename"), &up.manifests, err) < 0)
        return -1;
    g_auto(Saved) saved = { .fd = -1 };
    if (cli_value(call, "from")) {
        if (saved_open(cli_value(call, "from"), &saved, err) < 0)
            return error_wrap(err, "--from");
        up.saved = &saved;
    }
    interrupts_catch();
    if (cluster_find(name, OPEN_CREATE, cluster, err) < 0)
        return -1;
    bool is_new = !cluster->options;
    if (up.saved && !is_new)
        return error_set(err, REASON_CONFLICT,
                         "--from makes a new cluster, and \"%s\" exists; choose another name, or delete it",
                         name);
    if (start(&up, given, throwaway, err) < 0) {
        if (is_new) {
            g_auto(Error) ignored = { 0 };
            cluster_remove(cluster, &ignored);
        }
        return -1;
    }
    fd_close(&cluster->lock);
    if (up.manifests->len &&
        run_in_child(apply_manifests, &up, false, "the manifests to be applied", err) < 0)
        return -1;
    return up.wait ? run_in_child(await_health, &up, false, NULL, err) : 0;
}

/* Stay until the cluster ends, and end it if we are told to. */
static int attend(const Cluster *cluster, Error *err)
{
    AUTO_FD int keeper = cluster_process(cluster, "keeper", NULL);
    bool interrupted = keeper >= 0 && wait_readable(keeper, FOREVER, NULL, NULL) < 0;
    g_auto(Cluster) locked = CLUSTER_NONE;
    if (cluster_open(cluster->home, cluster->name, OPEN_CHANGE, &locked, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    if (interrupted)
        return cluster_stop(&locked, STOP_TIMEOUT, err);
    if (cluster_pid(&locked, "keeper"))
        return 0; /* another command has started it again */
    if (cluster_kill(&locked, err) < 0)
        return -1;
    /* An orderly stop takes the server's socket with it. */
    if (file_exists(AT_FDCWD, cluster_path(&locked, "server.sock")))
        return error_set(err, REASON_INTERNAL, "the server ended without being stopped");
    return 0;
}

static int up(const Invocation *call, Error *err)
{
    g_auto(Cluster) cluster = CLUSTER_NONE;
    if (bring_up(call, cli_cluster_name(call), false, &cluster, err) < 0)
        return -1;
    const char *file = doc_str(cluster.options, "kubeconfig");
    if (doc_bool(cluster.options, "worker"))
        cli_say("Node \"%s\" is ready.", doc_str(cluster.options, "machine.name"));
    else if (*file)
        cli_say("Cluster \"%s\" is ready at %s; its kubeconfig is %s.", cluster.name, cluster_url(&cluster),
                file);
    else
        cli_say("Cluster \"%s\" is ready at %s; kubectl's context is now coracle-%s.", cluster.name,
                cluster_url(&cluster), cluster.name);
    return cli_flag(call, "foreground") ? attend(&cluster, err) : 0;
}

const Command command_up = {
    .name = "up",
    .usage = "[NAME] [-f FILE|DIR]...",
    .summary = "create or restart a cluster, and return when it is ready",
    .details =
        "NAME defaults to \"default\". The context coracle-NAME is merged into your kubeconfig and selected.\n"
        "A cluster keeps its options across restarts; those given at a restart replace them.",
    .example = "coracle up\nkubectl create deployment web --image=nginx",
    .options =
        (const Option[]){
            UP_OPTIONS,
            { "listen", 0, "ADDR",
              "serve other machines at this address, so that they can join; needs root" },
            { "etcd", 0, "URLS", "keep the cluster in etcd, moving it there if it exists" },
            { "etcd-ca", 0, "FILE", "the CA of etcd's certificates" },
            { "etcd-cert", 0, "FILE", "the certificate to show etcd" },
            { "etcd-key", 0, "FILE", "its key" },
            { "disable", 0, "PARTS", "controllers, scheduler or both, so that you can run others; or none" },
            { "foreground", 0, NULL, "stay, and log to standard error; for systemd and containers" },
            { 0 },
        },
    .max_arguments = 1,
    .run = up,
};
