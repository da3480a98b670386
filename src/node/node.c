/* Starting and stopping a node, and passing the cluster's changes on to its pods. */
#include "base/fs.h"
#include "node/internal.h"
#include "runtime/mount.h"

/* Pods that take a step at once. Enough to keep the cores busy while some wait for a commit. */
#define WORKERS 16
/* How long after their deadline we still wait for pods to be gone. */
#define STOP_MARGIN (5 * SECOND)

/* What pods read besides themselves. */
static const Resource *const source_resources[] = { &res_configmaps, &res_secrets,
                                                    &res_persistentvolumeclaims };

const char *node_path(const Node *node, const char *relative)
{
    return str_cat(node->config.dir, "/", relative);
}

Pod **node_pods(const Node *node)
{
    Pod **pods = scratch_new(Pod *, g_hash_table_size(node->pods) + 1), **at = pods;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, node->pods);
    for (void *pod; g_hash_table_iter_next(&iter, NULL, &pod);)
        *at++ = pod;
    return pods;
}

const Doc *node_object(const Node *node)
{
    return informer_get(node->objects, node->config.name);
}

static void pod_seen(Node *node, const char *uid, const Doc *object)
{
    Pod *pod = g_hash_table_lookup(node->pods, uid);
    if (!pod && (!object || node->stopping))
        return;
    if (!pod)
        pod = pod_new(node, uid, object);
    doc_assign(&pod->latest, object);
    pod_wake(pod);
}

static void on_pod(const Doc *old, const Doc *object, void *node)
{
    if (old && !str_eq(meta_uid(old), meta_uid(object)))
        pod_seen(node, meta_uid(old), NULL);
    if (object)
        pod_seen(node, meta_uid(object), object);
}

static void on_source(const Doc *old, const Doc *object, void *data)
{
    const Node *node = data;
    const Doc *source = object ? object : old;
    if (!g_hash_table_size(node->pods))
        return;
    const char *key = source_key(doc_str(source, "kind"), meta_name(source));
    for (Pod **pod = node_pods(node); *pod; pod++) {
        if (str_eq(meta_namespace((*pod)->object), meta_namespace(source)))
            pod_source_changed(*pod, key);
    }
}

/* Pods that were deleted while no server ran. */
static void find_orphans(Node *node)
{
    StrList uids = { 0 };
    dir_list(AT_FDCWD, node_path(node, "pods"), &uids, NULL);
    STR_EACH (uid, pod_network_list(node->config.network))
        str_list_add(&uids, uid);
    STR_EACH (uid, uids) {
        if (!g_hash_table_contains(node->pods, uid))
            pod_wake(pod_new(node, uid, NULL));
    }
}

static int prepare_machine(Node *node, Error *err)
{
    const char *run = node_path(node, "run");
    if (runtime_check(err) < 0 || cgroup_tree_open(node->config.cgroups, &node->cgroups, err) < 0 ||
        cgroup_make_branch(node->cgroups, node->config.name, err) < 0)
        return -1;
    return is_mount_point(run) ? 0 : mount_tmpfs(run, 0700, 0, err);
}

static void node_free(Node *node)
{
    g_hash_table_destroy(node->pods);
    g_hash_table_destroy(node->pulling);
    cgroup_tree_free(node->cgroups);
    http_client_free(node->prober);
    log_watcher_free(node->log_watcher);
    doc_unref(node->lease);
    g_free(node);
}

int node_start(const NodeConfig *config, Node **ret, Error *err)
{
    Node *node = g_new0(Node, 1);
    node->config = *config;
    node->config.client.manager = node->config.client.component = "kubelet";
    node->config.client.host = config->name;
    node->client = &node->config.client;
    node->pods = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, pod_free);
    node->pulling = str_table_new(NULL);

    node->objects = informer_for_fields(node->client, &res_nodes, str_cat("metadata.name=", config->name));
    node->own_pods = informer_for_fields(node->client, &res_pods, str_cat("spec.nodeName=", config->name));
    informer_for(node->client, &res_services);
    if (prepare_machine(node, err) < 0 || node_register(node, err) < 0 ||
        informers_wait(node->client, MINUTE, err) < 0) {
        node_free(node);
        return error_wrap(err, "start %s", config->name);
    }

    node->queue = queue_new(node->client, WORKERS, pod_sync, node);
    for (size_t i = 0; i < COUNT(source_resources) && !config->sources; i++)
        informer_subscribe(informer_for(node->client, source_resources[i]), on_source, node);
    provisioned_start(node);
    informer_subscribe(node->own_pods, on_pod, node);
    find_orphans(node);
    heartbeat_start(node);
    *ret = node;
    return 0;
}

static void stop_pods_gracefully(Node *node, Duration timeout)
{
    node->stop_by = clock_monotonic() + MIN(timeout, 24 * HOUR);
    for (Pod **pod = node_pods(node); *pod; pod++)
        pod_wake(*pod);
    for (Duration left;
         g_hash_table_size(node->pods) && (left = node->stop_by + STOP_MARGIN - clock_monotonic()) > 0;) {
        if (cond_wait(&node->changed, left, NULL) < 0)
            break;
    }
}

static void unsubscribe(Node *node)
{
    informer_unsubscribe(node->own_pods, on_pod, node);
    for (size_t i = 0; i < COUNT(source_resources) && !node->config.sources; i++)
        informer_unsubscribe(informer_for(node->client, source_resources[i]), on_source, node);
}

static int kill_pod(size_t index, void *pods, Error *err)
{
    Pod *pod = ((Pod **)pods)[index];
    pod_cancel_tasks(pod);
    while (pod->tasks)
        cond_wait_firmly(&pod->node->changed);
    return sandbox_remove(pod, err);
}

void node_stop(Node *node, Duration timeout)
{
    if (!node)
        return;
    node->stopping = true;
    if (timeout > 0)
        stop_pods_gracefully(node, timeout);

    unsubscribe(node);
    queue_free(TAKE(node->queue));
    heartbeat_stop(node);
    g_auto(Error) err = { 0 };
    if (fiber_parallel(g_hash_table_size(node->pods), kill_pod, node_pods(node), &err) < 0)
        log_warn("stop %s: %s", node->config.name, err.message);

    for (GList *request = node->requests; request; request = request->next)
        fiber_cancel(request->data);
    while (node->requests)
        cond_wait_firmly(&node->changed);
    provisioned_stop(node);

    mount_remove(node_path(node, "run"));
    mount_remove(node_path(node, "root"));
    node_free(node);
}
