/* The inside of a node, shared by the files of this folder.
 *
 * Each pod is a state machine that sync.c advances, one short step at a time, whenever something may have
 * changed: its object, a container's exit, a probe's verdict, a timer. What takes long (a pull, a hook, a
 * probe) is a Task, which wakes the pod when it ends. An idle pod has no fiber.
 *
 *     DIR/root                 the node's own files, for hostPath and local volumes
 *     DIR/pods/UID             logs, emptyDir volumes and containers' changes
 *     DIR/run                  a tmpfs that ends with the cluster's mount namespace
 *     DIR/run/pods/UID         a tmpfs for each pod: projected volumes, mounted volumes, bundles */
#pragma once

#include "client/informer.h"
#include "client/queue.h"
#include "net/http_client.h"
#include "network/network.h"
#include "node/node.h"
#include "runtime/container.h"
#include "runtime/spec.h"

#define NODE_MAX_PODS 250
#define CONTAINER_ID_PREFIX "coracle://"

typedef struct Pod Pod;
typedef struct Container Container;

/* Work for a pod in a fiber of its own. Zeroed, it is idle. */
typedef struct {
    Fiber *fiber;
    Pod *pod;
    Callback *fn;
    void *data;
    bool wakes; /* the pod, when it ends; fn may clear this if nothing has changed */
} Task;

/* A pause that doubles. Zeroed, there is none. */
typedef struct {
    Duration delay;
    Duration until; /* on the monotonic clock, as all deadlines here */
} Backoff;

/* The last measurement of a control group. */
typedef struct {
    Duration at, cpu;
    Duration window; /* over which `nanocores` was measured; 0 until there have been two */
    int64_t nanocores, working_set;
} Sample;

struct Node {
    NodeConfig config;
    const Client *client;
    CgroupTree *cgroups;
    Informer *objects, *own_pods; /* the Node itself, and the pods bound to it */
    GHashTable *pods;             /* uid -> Pod */
    Queue *queue;                 /* of uids */
    Queue *heartbeat;
    Doc *lease;

    bool stopping;
    Duration stop_by;
    Cond changed; /* a pod, a task, a request or a pull has ended */

    GHashTable *pulling; /* the references being pulled */
    GList *requests;     /* the fibers of node_serve() */
    Queue *volumes;      /* see provisioned.c */
    HttpClient *prober;
    struct LogWatcher *log_watcher;
    Sample sample;
};

struct Pod {
    Node *node;
    char *uid;
    Doc *latest; /* as the API has it; NULL once it is gone from there */
    Doc *object; /* what we act on: `latest` at the last step, but with the resources that we granted */
    Doc *requests;
    GPtrArray *containers; /* init, ordinary, ephemeral */

    Time start_time; /* set once it is admitted */
    char *failure_reason, *failure_message;
    Doc *resize_pending; /* the condition */
    bool rejected, has_sandbox, has_volumes, initialized;
    bool finished; /* nothing of it runs or will run */
    bool released; /* and its sandbox is gone */
    Backoff setup;
    Duration new_images_due; /* when a change of image takes effect; 0 if none waits */

    char *address, *network_namespace;
    int pause_monitor;

    bool volumes_fresh;
    GHashTable *sources;      /* the objects that it has asked for, as "KIND/NAME" */
    GSList *source_informers; /* for them, with NodeConfig.sources */
    Doc *tokens;              /* by request: {token, refresh} */
    GHashTable *pulls;
    size_t tasks;
};

typedef enum {
    ROLE_INIT,
    ROLE_SIDECAR,
    ROLE_MAIN,
    ROLE_EPHEMERAL,
} Role;

typedef enum {
    PROBE_STARTUP,
    PROBE_LIVENESS,
    PROBE_READINESS,
    PROBE_COUNT,
} ProbeType;

typedef struct {
    Container *container;
    ProbeType type;
    Timer *timer;
    Task task;
    Duration due;   /* of the next try that counts */
    Duration eager; /* twice the pause before the next one that does not; or 0 */
    bool passed;    /* the last time */
    int64_t streak;
} Probe;

struct Container {
    Pod *pod;
    char *name;
    Role role;
    Doc *spec;

    /* The latest run, or NULL: the members of a ContainerStatus that hold for all of it, and `startedAt`,
     * `specImage`, `stopSignal` and `previous`, the end of the run before. A copy is in the bundle. */
    Doc *run;
    Doc *ended;   /* how it ended, as a ContainerStateTerminated */
    Doc *waiting; /* why the next has not begun, as a ContainerStateWaiting */
    bool again;   /* we ended it, and it runs again whatever the policy */
    Backoff crashes, setup;
    char *resize_error;

    Time began;  /* more exactly than `run` has it */
    int monitor; /* -1 unless it is running */
    FdWatch *watch;
    bool exited; /* and the next step has yet to see to it */
    bool littered;

    bool started, ready;
    Probe probes[PROBE_COUNT];
    const Probe *failed_probe;
    Task post_start, pre_stop;
    bool hook_failed;
    Duration stop_by; /* 0 unless it is being stopped */
    Duration spared_until;
    bool has_grace, signalled;
    Sample sample;
};

#define CONTAINER_EACH(container, pod)                                                       \
    for (Container **container##_at = (Container **)(pod)->containers->pdata, *container;    \
         container##_at < (Container **)(pod)->containers->pdata + (pod)->containers->len && \
         (container = *container##_at, true);                                                \
         container##_at++)

/* ---- node.c, register.c ---- */

/* The path of `relative` in the node's directory. */
const char *node_path(const Node *node, const char *relative);
/* Its pods, in no order, as a NULL-terminated array in scratch memory. Stale after a wait. */
Pod **node_pods(const Node *node);
/* The Node as the API has it, or NULL. */
const Doc *node_object(const Node *node);
int64_t machine_memory(void);
int node_register(Node *node, Error *err);
void heartbeat_start(Node *node);
void heartbeat_stop(Node *node);

/* ---- pod.c ---- */

/* With a NULL object it stands for what a pod that is gone left behind. */
Pod *pod_new(Node *node, const char *uid, const Doc *object);
void pod_free(void *pod);
/* Act on this object from now on. */
void pod_set_object(Pod *pod, const Doc *object);
void pod_wake(Pod *pod);
void pod_wake_at(Pod *pod, Duration deadline);
void pod_cancel_tasks(Pod *pod);
const char *pod_disk_path(const Pod *pod, const char *relative);
const char *pod_run_path(const Pod *pod, const char *relative);
const char *pod_cgroup(const Pod *pod);
/* "NAME_NAMESPACE(UID)", as upstream's messages have it. */
const char *pod_label(const Pod *pod);
Container *pod_container(const Pod *pod, const char *name);
bool pod_has_running(const Pod *pod);
/* Read an object of the pod's namespace, and have the pod woken when it changes or appears. */
int pod_source(Pod *pod, const Resource *resource, const char *name, const Doc **ret, Error *err);
/* An object in its namespace has changed. */
void pod_source_changed(Pod *pod, const char *source);
const char *source_key(const char *kind, const char *name);

void task_start(Task *task, Pod *pod, Callback *fn, void *data);
void task_cancel(Task *task);

void backoff_extend(Backoff *backoff, Duration first, Duration longest);
/* Is it still to be waited out? Then the pod is woken when it is over. */
bool backoff_holds(const Backoff *backoff, Pod *pod);

/* ---- sync.c, admit.c, status.c, sandbox.c ---- */

int pod_sync(Reconcile *rc, Error *err);
/* Is it deleted, failed or complete, so that no container of it starts again? */
bool pod_is_ending(const Pod *pod);
void pod_fail(Pod *pod, const char *reason, const char *message);

/* Admit the pod or fail it, and later grant or defer its resizes. */
void pod_admit(Pod *pod);
/* What in it this node cannot enforce, or NULL. */
const char *security_context_fault(const Doc *context);
/* Room has been freed: wake the pods whose resize was deferred. */
void resizes_retry(Node *node);

/* Why a container that is not running is not, or NULL if that is because it has ended. */
const Doc *container_waiting_state(const Container *container);
/* `object` with the status that the pod has now. */
const Doc *pod_with_status(const Pod *pod, const Doc *object);

/* Make what its containers share, and bring its volumes up to date. Returns whether they can start. */
bool sandbox_ensure(Pod *pod);
/* Kill and remove all that it has but the files on disk. */
int sandbox_remove(Pod *pod, Error *err);
/* Where its IPC namespace is pinned, as "ipc", beside "shm". */
const char *sandbox_ipc_dir(const Pod *pod);
/* The PID namespace for a container to join; NULL for one of its own. */
int sandbox_pid_namespace(Container *container, const char **ret, Error *err);
Bundle sandbox_bundle(const Pod *pod, const char *name, const char *id);
int sandbox_set_limits(const Pod *pod, Error *err);
CgroupLimits limits_of(const Doc *resources);
/* By their names with dots. */
const Doc *pod_sysctls(const Pod *pod);

/* ---- run.c, launch.c, configure.c, images.c, probes.c ---- */

static inline bool container_is_running(const Container *container)
{
    return container->monitor >= 0;
}

static inline bool container_has_succeeded(const Container *container)
{
    return container->ended && doc_int(container->ended, "exitCode") == 0 && !container->again;
}

/* Of its latest run; the strings are in scratch memory. */
Bundle container_bundle(const Container *container);
const char *container_log_path(const Container *container, int64_t restart_count);
const char *container_field_path(const Container *container);
void container_event(const Container *container, const char *type, const char *reason, const char *format,
                     ...) PRINTF(4, 5);
/* Learn what became of it from its bundle or, failing that, from `status`. */
void container_recover(Container *container, const Doc *status);
void container_watch(Container *container, int monitor);
void container_unwatch(Container *container);
/* Record the end of a run, from {exitCode, reason, message, finishedAt}. */
void container_end(Container *container, const Doc *outcome);
/* The outcome of a run that nobody saw end. */
const Doc *unknown_outcome(void);
/* See to its exit, if it has exited. */
void container_collect(Container *container);
/* Give a running container the resources that its spec now has. */
void container_resize(Container *container);
bool container_needs_resize(const Container *container);
/* Make this its latest run, and copy it into the bundle. */
void container_set_run(Container *container, const Doc *run);
/* That copy, or NULL; and the runtime's name for a run, or "". */
const Doc *run_read(const char *bundle_dir);
const char *run_id(const Doc *run);
/* Remove what its last run no longer needs. */
void container_sweep(Container *container);
/* By its policy, and leaving aside whether the pod is ending. */
bool container_wants_to_run(const Container *container);
/* Begin to stop it, or bring the deadline forward. container_advance_stop() does the rest; with `its_turn`
 * false it is not signalled before the deadline. */
void container_stop(Container *container, Duration deadline, const char *why);
void container_advance_stop(Container *container, bool its_turn);

/* Start its next run if nothing is in the way; otherwise say what is in `waiting`. */
void container_launch(Container *container);

/* Fill in how to run it. The last two need spec->root mounted, and may run off the loop. */
int configure_process(const Container *container, const Image *image, const Doc *variables,
                      ContainerSpec *spec, Error *err);
int configure_user(const Container *container, const Image *image, ContainerSpec *spec, Error *err);
int configure_mounts(const Container *container, const Image *image, const Doc *variables,
                     ContainerSpec *spec, Error *err);
/* A field of its security context, or else of its pod's. */
const Doc *security_field(const Container *container, const char *name);

/* The store, with the pod as the holder of what is found. */
ImageStore pod_images(const Pod *pod);
/* Returns NULL with the image, or else a ContainerStateWaiting, which is empty during a first pull; the pod
 * is woken when that may change. `field_path` says who wants it. */
const Doc *image_ensure(Pod *pod, const char *field_path, const char *reference, const char *policy,
                        Image *ret);
/* Record the Pulled Event for an image that image_ensure() gave, and forget the request. */
void image_announce(Pod *pod, const char *field_path, const char *reference);
void pulls_cancel(Pod *pod);

/* For a run that has just begun or been adopted. */
void probes_start(Container *container);
void probe_stop(Probe *probe);
const char *probe_field(ProbeType type); /* "livenessProbe" */
/* Run the container's "postStart" or "preStop" hook, in a task, and report a failure. */
int hook_run(Container *container, const char *name);

/* ---- environment.c, names.c ---- */

/* Its variables, as an object of strings. */
int environment_of(Container *container, const Doc **ret, Error *err);
/* Replace $(NAME) where `variables` has it, and $$ with $. */
const char *expand_variables(const char *text, const Doc *variables);
/* The value of a downward API fieldRef or resourceFieldRef in `source`. */
const char *downward_value(const Pod *pod, const Doc *source, const char *container_name);
/* The data of a ConfigMap or a Secret, decoded, as an object of strings. */
const Doc *source_data(const Doc *object, bool with_binary);

const char *pod_hostname(const Pod *pod);
/* Write its hosts, hostname and resolv.conf. */
int names_write(const Pod *pod, Error *err);
/* Write the node's own, in `root`, unless they are there. */
int names_write_for_node(const Node *node, int root, Error *err);

/* ---- volumes.c, provisioned.c, projection.c, host.c ---- */

/* Set up the volumes that are missing, and refresh the projected ones. Returns 1 when all are
 * there, and 0 while an image is still to come.
 */
int volumes_ensure(Pod *pod, Error *err);
/* The OCI mount for a volumeMount. A subPath is pinned at `spare`. May run off the loop. */
int volume_mount(const Pod *pod, const Doc *mount, const Doc *variables, const char *spare, const Doc **ret,
                 Error *err);

/* Is this PersistentVolume a directory that a node makes at its first use? */
bool volume_is_provisioned(const Doc *persistent);
void provisioned_start(Node *node);
/* Such a directory may have been made. */
void provisioned_changed(Node *node);
void provisioned_stop(Node *node);

/* Is it a ConfigMap, Secret, downward API or projected volume? */
bool volume_is_projected(const Doc *volume);
int projection_update(Pod *pod, const Doc *volume, const char *dir, Error *err);
/* When its first token is due for renewal, or 0. */
Time projection_next_refresh(const Pod *pod);

/* Open `path` below `root` with O_PATH. A `mode` other than 0 makes the directories that are missing. With
 * `strict` a link that leads out is an error; otherwise `root` stands for "/". */
int open_below(int root, const char *path, bool strict, mode_t mode, Error *err);
/* Make a new file that all may read, and open it for writing; -1 if it exists or cannot be made. */
int file_make_below(int root, const char *path);
/* Open a path of the node, checking it against a hostPath type. Directories that the type makes get `mode`.
 */
int host_open(Node *node, const char *path, const char *type, mode_t mode, Error *err);

/* ---- serve.c, logs.c, streams.c, stats.c ---- */

int serve_logs(HttpExchange *exchange, Container *container, Error *err);
int serve_exec(HttpExchange *exchange, Container *container, Error *err);
int serve_attach(HttpExchange *exchange, Container *container, Error *err);
int serve_port_forward(HttpExchange *exchange, Pod *pod, Error *err);
int serve_summary(HttpExchange *exchange, Node *node, Error *err);
int serve_resource_metrics(HttpExchange *exchange, Node *node, Error *err);

/* The end of a log, for a termination message. */
const char *log_tail(const char *path, int64_t lines, size_t max_bytes);
/* Have those who follow logs look again: a container has ended. */
void log_watcher_poke(Node *node);
void log_watcher_free(struct LogWatcher *watcher);
