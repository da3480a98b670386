/* What a node keeps for each pod, and the small tools that its steps share. */
#include "object/pod.h"
#include "base/fs.h"
#include "node/internal.h"

static void container_free(void *data)
{
    Container *container = data;
    container_unwatch(container);
    fd_close(&container->monitor);
    for (size_t i = 0; i < PROBE_COUNT; i++)
        timer_free(container->probes[i].timer);
    doc_unref(container->spec);
    doc_unref(container->run);
    doc_unref(container->ended);
    doc_unref(container->waiting);
    g_free(container->resize_error);
    g_free(container->name);
    g_free(container);
}

static void set_container(Pod *pod, const Doc *spec, Role role)
{
    Container *container = pod_container(pod, doc_str(spec, "name"));
    if (!container) {
        container = g_new(Container, 1);
        *container =
            (Container){ .pod = pod, .name = g_strdup(doc_str(spec, "name")), .role = role, .monitor = -1 };
        g_ptr_array_add(pod->containers, container);
    }
    doc_assign(&container->spec, spec);
}

void pod_set_object(Pod *pod, const Doc *object)
{
    const Doc *old = doc_hold(pod->object);
    doc_assign(&pod->object, object);
    if (!doc_same(old, object, "metadata.labels") || !doc_same(old, object, "metadata.annotations"))
        pod->volumes_fresh = false;
    if (doc_same(old, object, "spec"))
        return;
    pod->volumes_fresh = false;
    doc_assign(&pod->requests, pod_requests(object));
    DOC_EACH (spec, pod->object, "spec.initContainers")
        set_container(pod, spec, container_is_sidecar(spec) ? ROLE_SIDECAR : ROLE_INIT);
    DOC_EACH (spec, pod->object, "spec.containers")
        set_container(pod, spec, ROLE_MAIN);
    DOC_EACH (spec, pod->object, "spec.ephemeralContainers")
        set_container(pod, spec, ROLE_EPHEMERAL);
}

static const Doc *reported_status(const Container *container)
{
    const char *list = container->role == ROLE_MAIN        ? "status.containerStatuses"
                       : container->role == ROLE_EPHEMERAL ? "status.ephemeralContainerStatuses"
                                                           : "status.initContainerStatuses";
    return doc_find(container->pod->object, list, "name", container->name);
}

/* Carry on with a pod that an earlier server admitted, or may have been about to. */
static void recover(Pod *pod)
{
    pod->start_time = doc_time(pod->object, "status.startTime");
    pod->finished = pod_is_terminal(pod->object);
    bool survived = file_exists(AT_FDCWD, pod_run_path(pod, "bundles"));
    if (survived && !pod->start_time)
        pod->start_time = clock_now();
    if (!pod->start_time)
        return;

    PodNetwork network;
    if (survived && pod_network_find(pod->node->config.network, pod->uid, &network))
        pod->address = g_strdup(network.address);
    else if (survived && doc_bool(pod->object, "spec.hostNetwork"))
        pod->address = g_strdup(node_network_address(pod->node->config.network));
    CONTAINER_EACH(container, pod)
    {
        container_recover(container, reported_status(container));
        if (container->role == ROLE_MAIN && container->run &&
            file_exists(AT_FDCWD, container_bundle(container).dir))
            pod->initialized = true;
    }

    /* A new sandbox is initialised anew, as after a reboot upstream. */
    if (survived || pod->finished || pod_is_ending(pod))
        return;
    CONTAINER_EACH(container, pod)
    {
        if (container->role == ROLE_INIT && container->run)
            container->again = true;
    }
}

Pod *pod_new(Node *node, const char *uid, const Doc *object)
{
    Pod *pod = g_new(Pod, 1);
    *pod = (Pod){
        .node = node,
        .uid = g_strdup(uid),
        .latest = doc_keep(object),
        .containers = g_ptr_array_new_with_free_func(container_free),
        .pause_monitor = -1,
        .sources = str_table_new(NULL),
    };
    g_hash_table_insert(node->pods, pod->uid, pod);
    if (object) {
        pod_set_object(pod, object);
        recover(pod);
    }
    return pod;
}

static void on_own_source(const Doc *old, const Doc *object, void *pod)
{
    const Doc *source = object ? object : old;
    pod_source_changed(pod, source_key(doc_str(source, "kind"), meta_name(source)));
}

static void follow_source(Pod *pod, const Resource *resource, const char *name)
{
    Informer *informer = informer_for_object(&(Client){ pod->node->config.sources }, resource,
                                             meta_namespace(pod->object), name);
    pod->source_informers = g_slist_prepend(pod->source_informers, informer);
    informer_subscribe(informer, on_own_source, pod);
}

static void forget_source(void *informer, void *pod)
{
    informer_unsubscribe(informer, on_own_source, pod);
    informer_retire(informer);
}

void pod_free(void *data)
{
    Pod *pod = data;
    g_slist_foreach(pod->source_informers, forget_source, pod);
    g_slist_free(pod->source_informers);
    g_ptr_array_unref(pod->containers);
    g_hash_table_destroy(pod->sources);
    g_clear_pointer(&pod->pulls, g_hash_table_destroy);
    fd_close(&pod->pause_monitor);
    Doc *docs[] = { pod->latest, pod->object, pod->requests, pod->resize_pending, pod->tokens };
    for (size_t i = 0; i < COUNT(docs); i++)
        doc_unref(docs[i]);
    char *strings[] = { pod->uid, pod->failure_reason, pod->failure_message, pod->address,
                        pod->network_namespace };
    for (size_t i = 0; i < COUNT(strings); i++)
        g_free(strings[i]);
    g_free(pod);
}

void pod_wake(Pod *pod)
{
    if (pod->node->queue)
        queue_add(pod->node->queue, pod->uid);
}

void pod_wake_at(Pod *pod, Duration deadline)
{
    if (pod->node->queue)
        queue_add_after(pod->node->queue, pod->uid, MAX(deadline - clock_monotonic(), MILLISECOND));
}

void pod_cancel_tasks(Pod *pod)
{
    pulls_cancel(pod);
    CONTAINER_EACH(container, pod)
    {
        for (size_t i = 0; i < PROBE_COUNT; i++)
            probe_stop(&container->probes[i]);
        task_cancel(&container->post_start);
        task_cancel(&container->pre_stop);
    }
}

const char *pod_disk_path(const Pod *pod, const char *relative)
{
    return str_cat(pod->node->config.dir, "/pods/", pod->uid, *relative ? "/" : "", relative);
}

const char *pod_run_path(const Pod *pod, const char *relative)
{
    return str_cat(pod->node->config.dir, "/run/pods/", pod->uid, *relative ? "/" : "", relative);
}

const char *pod_cgroup(const Pod *pod)
{
    return str_cat(pod->node->config.name, "/pod", pod->uid);
}

const char *pod_label(const Pod *pod)
{
    return strf("%s_%s(%s)", meta_name(pod->object), meta_namespace(pod->object), pod->uid);
}

Container *pod_container(const Pod *pod, const char *name)
{
    CONTAINER_EACH(container, pod)
    {
        if (str_eq(container->name, name))
            return container;
    }
    return NULL;
}

bool pod_has_running(const Pod *pod)
{
    CONTAINER_EACH(container, pod)
    {
        if (container_is_running(container))
            return true;
    }
    return false;
}

const char *source_key(const char *kind, const char *name)
{
    return str_cat(kind, "/", name);
}

/* It asks the server rather than a cache, which could lag behind an object made just before the pod. */
int pod_source(Pod *pod, const Resource *resource, const char *name, const Doc **ret, Error *err)
{
    if (g_hash_table_add(pod->sources, g_strdup(source_key(resource->kind, name))) &&
        pod->node->config.sources)
        follow_source(pod, resource, name);
    if (client_get(pod->node->client, resource, meta_namespace(pod->object), name, ret, err) == 0)
        return 0;
    if (err && err->reason == REASON_NOT_FOUND)
        return error_set(err, REASON_NOT_FOUND, "%s %s not found", str_lower(resource->kind),
                         str_quote(name));
    return -1;
}

void pod_source_changed(Pod *pod, const char *source)
{
    if (pod->finished || !g_hash_table_contains(pod->sources, source))
        return;
    pod->volumes_fresh = false;
    pod->setup = (Backoff){ 0 };
    CONTAINER_EACH(container, pod)
    container->setup = (Backoff){ 0 };
    pod_wake(pod);
}

static void run_task(void *data)
{
    Task *task = data;
    task->fn(task->data);
    task->fiber = NULL;
    task->pod->tasks--;
    if (task->wakes || fiber_cancelled())
        pod_wake(task->pod);
    cond_broadcast(&task->pod->node->changed);
}

void task_start(Task *task, Pod *pod, Callback *fn, void *data)
{
    *task = (Task){ .pod = pod, .fn = fn, .data = data, .wakes = true };
    pod->tasks++;
    task->fiber = fiber_start(run_task, task);
}

void task_cancel(Task *task)
{
    if (task->fiber)
        fiber_cancel(task->fiber);
}

void backoff_extend(Backoff *backoff, Duration first, Duration longest)
{
    backoff->delay = CLAMP(2 * backoff->delay, first, longest);
    backoff->until = clock_monotonic() + backoff->delay;
}

bool backoff_holds(const Backoff *backoff, Pod *pod)
{
    if (backoff->until <= clock_monotonic())
        return false;
    pod_wake_at(pod, backoff->until);
    return true;
}
