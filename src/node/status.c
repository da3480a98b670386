/* A pod's status, worked out afresh from what the node knows each time, in upstream's words. */
#include "node/internal.h"
#include "object/pod.h"

static const Doc *mount_statuses(const Container *container)
{
    DocList statuses = { 0 };
    DOC_EACH (mount, container->spec, "volumeMounts") {
        bool read_only = doc_bool(mount, "readOnly");
        bool recursive = str_in(doc_str(mount, "recursiveReadOnly"), "Enabled", "IfPossible");
        doc_list_add(&statuses, doc_build("{name:%s, mountPath:%s, readOnly:%p, recursiveReadOnly:%s}",
                                          doc_str(mount, "name"), doc_str(mount, "mountPath"),
                                          read_only ? &doc_true : NULL,
                                          !read_only  ? NULL
                                          : recursive ? "Enabled"
                                                      : "Disabled"));
    }
    return statuses.len ? doc_of_list(statuses) : NULL;
}

const Doc *container_waiting_state(const Container *container)
{
    const Pod *pod = container->pod;
    if (container->ended && (pod_is_ending(pod) || !container_wants_to_run(container)))
        return NULL;
    if (container->waiting)
        return container->waiting;
    if (container->ended && !container->again)
        return NULL;
    bool initializing = !pod->initialized && doc_len(pod->object, "spec.initContainers");
    return doc_build("{reason:%s}", initializing ? "PodInitializing" : "ContainerCreating");
}

static bool is_ready(const Container *container)
{
    if (container->role == ROLE_INIT)
        return container_has_succeeded(container);
    return container->role != ROLE_EPHEMERAL && container->ready;
}

static const Doc *container_status(const Container *container)
{
    const Pod *pod = container->pod;
    const Doc *run = container->run, *state, *last = doc_get(run, "previous");
    /* Upstream shows a container as running only once its postStart hook has returned. */
    bool running = container_is_running(container) && !container->post_start.fiber;
    const Doc *waiting = running ? NULL : container_waiting_state(container);
    if (running)
        state = doc_build("{running:{startedAt:%p}}", doc_get(run, "startedAt"));
    else if (!waiting)
        state = doc_build("{terminated:%p}", container->ended);
    else if (pod->finished && (pod->initialized || meta_deleting(pod->latest)))
        state = doc_build("{terminated:%p}", unknown_outcome());
    else
        state = doc_build("{waiting:%p}", waiting);
    if (waiting && container->ended)
        last = container->ended;

    const Doc *status = doc_build(
        "{name:%s, state:%p, lastState:{terminated:%p}, ready:%p, started:%p, restartCount:%ld, image:%s, imageID:%s,"
        " containerID:%p, user:%p, resources:%p, volumeMounts:%p}",
        container->name, state, last, doc_of_bool(is_ready(container)), doc_of_bool(container->started),
        doc_int(run, "restartCount"), doc_str(run ? run : container->spec, "image"), doc_str(run, "imageID"),
        doc_get(run, "containerID"), doc_get(run, "user"), doc_get(run, "resources"),
        mount_statuses(container));
    if (run && container->role != ROLE_EPHEMERAL)
        doc_set(&status, "allocatedResources", doc_get(container->spec, "resources.requests"));
    return status;
}

static int by_name(const Doc *a, const Doc *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static const char *phase_of(const Pod *pod)
{
    bool all_ran = true, all_succeeded = !pod->failure_reason;
    CONTAINER_EACH(container, pod)
    {
        if (container->role != ROLE_MAIN)
            continue;
        all_ran = all_ran && container->run &&
                  !(container->post_start.fiber && !doc_has(container->run, "previous"));
        all_succeeded = all_succeeded && container->ended && doc_int(container->ended, "exitCode") == 0;
    }
    if (pod->finished)
        return all_succeeded ? "Succeeded" : "Failed";
    return all_ran ? "Running" : "Pending";
}

static const Doc *condition(const char *type, bool holds, const char *reason, const char *message)
{
    return doc_build("{type:%s, status:%s, reason:%s, message:%s}", type, holds ? "True" : "False", reason,
                     message);
}

static const Doc *initialized_condition(const Pod *pod, const char *phase)
{
    StrList incomplete = { 0 };
    CONTAINER_EACH(container, pod)
    {
        if (container->role == ROLE_INIT ? !is_ready(container)
                                         : container->role == ROLE_SIDECAR && !container->started)
            str_list_add(&incomplete, container->name);
    }
    if (str_eq(phase, "Succeeded"))
        return condition("Initialized", true, "PodCompleted", NULL);
    if (pod->initialized || !incomplete.len)
        return condition("Initialized", true, NULL, NULL);
    return condition("Initialized", false, "ContainersNotInitialized",
                     strf("containers with incomplete status: [%s]", str_join(incomplete, " ")));
}

static const Doc *containers_ready_condition(const Pod *pod, const char *type, const char *phase)
{
    StrList unready = { 0 };
    CONTAINER_EACH(container, pod)
    {
        if ((container->role == ROLE_MAIN || container->role == ROLE_SIDECAR) && !container->ready)
            str_list_add(&unready, container->name);
    }
    if (pod->finished)
        return condition(type, false, str_eq(phase, "Succeeded") ? "PodCompleted" : "PodFailed", NULL);
    if (unready.len)
        return condition(type, false, "ContainersNotReady",
                         strf("containers with unready status: [%s]", str_join(unready, " ")));
    return condition(type, true, NULL, NULL);
}

static const Doc *ready_condition(const Pod *pod, const Doc *object, const char *phase)
{
    const Doc *containers = containers_ready_condition(pod, "Ready", phase);
    StrList faults = { 0 };
    DOC_EACH (gate, object, "spec.readinessGates") {
        const char *type = doc_str(gate, "conditionType");
        const Doc *found = condition_find(object, type);
        if (!found)
            str_list_add(&faults, strf("corresponding condition of pod readiness gate %s does not exist.",
                                       str_quote(type)));
        else if (!doc_is(found, "status", "True"))
            str_list_add(&faults, strf("the status of pod readiness gate %s is not \"True\", but %s",
                                       str_quote(type), doc_str(found, "status")));
    }
    if (!faults.len || !doc_is(containers, "status", "True"))
        return containers;
    return condition("Ready", false, "ReadinessGatesNotReady", str_join(faults, ", "));
}

static const Doc *resize_progress_condition(const Pod *pod)
{
    CONTAINER_EACH(container, pod)
    {
        if (container_is_running(container) && container_needs_resize(container))
            return condition("PodResizeInProgress", true, container->resize_error ? "Error" : NULL,
                             container->resize_error);
    }
    return NULL;
}

/* Others' conditions come first and stay as they are; ours follow in upstream's order. */
static void set_conditions(const Doc **object, const Pod *pod, const char *phase)
{
    bool sandbox = pod->has_sandbox && !pod->finished && !pod->node->stopping;
    const struct {
        const char *type;
        const Doc *value;
    } ours[] = {
        { "PodResizePending", pod->finished ? NULL : pod->resize_pending },
        { "PodResizeInProgress", resize_progress_condition(pod) },
        { "PodReadyToStartContainers", condition("PodReadyToStartContainers", sandbox, NULL, NULL) },
        { "Initialized", initialized_condition(pod, phase) },
        { "Ready", ready_condition(pod, *object, phase) },
        { "ContainersReady", containers_ready_condition(pod, "ContainersReady", phase) },
        { "PodScheduled", condition("PodScheduled", true, NULL, NULL) },
    };
    const Doc *old = *object;
    for (size_t i = 0; i < COUNT(ours); i++) {
        const Doc *value = ours[i].value, *before = condition_find(old, ours[i].type);
        condition_remove(object, ours[i].type);
        if (!value)
            continue;
        doc_set(&value, "observedGeneration", doc_get(*object, "status.observedGeneration"));
        if (doc_same(value, before, "status"))
            doc_take(&value, before, "lastTransitionTime");
        condition_set(object, value);
    }
}

static void set_address(const Doc **object, const char *field, const char *address)
{
    doc_set(object, field, doc_of_str(address));
    doc_set(object, str_cat(field, "s"), address ? doc_build("[{ip:%s}]", address) : NULL);
}

const Doc *pod_with_status(const Pod *pod, const Doc *object)
{
    const char *phase = pod_is_terminal(object) ? doc_str(object, "status.phase") : phase_of(pod);
    doc_overlay(&object, "status",
                doc_build("{phase:%s, reason:%s, message:%s, startTime:%p, observedGeneration:%p}", phase,
                          pod->failure_reason, pod->failure_message, doc_of_time(pod->start_time),
                          doc_get(pod->object, "metadata.generation")));
    if (pod->rejected)
        return object;

    DocList init = { 0 }, ordinary = { 0 }, ephemeral = { 0 };
    CONTAINER_EACH(container, pod)
    doc_list_add(container->role == ROLE_MAIN        ? &ordinary
                 : container->role == ROLE_EPHEMERAL ? &ephemeral
                                                     : &init,
                 container_status(container));
    doc_set_list(&object, "status.initContainerStatuses", init);
    doc_set_list(&object, "status.containerStatuses", doc_list_sorted(ordinary, by_name));
    doc_set_list(&object, "status.ephemeralContainerStatuses", ephemeral);

    set_address(&object, "status.hostIP", node_network_address(pod->node->config.network));
    /* A finished pod keeps its address for the record; one that will start again gets another. */
    if (pod->node->stopping && !pod->finished && !pod_has_running(pod))
        set_address(&object, "status.podIP", NULL);
    else if (pod->address)
        set_address(&object, "status.podIP", pod->address);
    set_conditions(&object, pod, phase);
    return object;
}
