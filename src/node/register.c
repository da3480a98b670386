/* The Node object and its Lease. The status is written when it would change, and never to show life: the
 * Lease does that. */
#include "apiserver/apiserver.h"
#include "base/fs.h"
#include "node/internal.h"
#include "object/quantity.h"

#include <sched.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#define LEASE_NAMESPACE "kube-node-lease"
#define LEASE_DURATION_SECONDS 40
#define LEASE_RENEWAL (10 * SECOND)

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#error "name this architecture as Go does"
#endif

static const struct {
    const char *type, *status, *reason, *message;
} healthy[] = {
    { "MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available" },
    { "DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure" },
    { "PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available" },
    { "Ready", "True", "KubeletReady", "kubelet is posting ready status" },
};

int64_t machine_memory(void)
{
    struct sysinfo info = { 0 };
    sysinfo(&info);
    return (int64_t)info.totalram * info.mem_unit;
}

static const Doc *binary_quantity(int64_t bytes)
{
    return doc_of_quantity(quantity_from_units(bytes, QUANTITY_BINARY));
}

static const Doc *capacity(const Node *node)
{
    cpu_set_t cpus;
    struct statvfs disk = { 0 };
    statvfs(node->config.dir, &disk);
    int cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs();
    return doc_build("{cpu:%s, memory:%p, 'ephemeral-storage':%p, pods:%s}", str_from_int(cores),
                     binary_quantity(machine_memory()),
                     binary_quantity((int64_t)(disk.f_blocks * disk.f_frsize)), str_from_int(NODE_MAX_PODS));
}

static const Doc *node_info(void)
{
    struct utsname system;
    uname(&system);
    g_autofree char *distribution = g_get_os_info(G_OS_INFO_KEY_PRETTY_NAME);
    return doc_build(
        "{architecture:%s, operatingSystem:'linux', osImage:%s, kernelVersion:%s, kubeletVersion:%s,"
        " containerRuntimeVersion:%s}",
        ARCHITECTURE, distribution, system.release, KUBERNETES_VERSION, "coracle://" CORACLE_VERSION);
}

/* What others added to the status, such as extended resources and conditions, stays. */
static const Doc *with_status(const Node *node, const Doc *object)
{
    doc_overlay(&object, "status.capacity", capacity(node));
    doc_set(&object, "status.allocatable", doc_get(object, "status.capacity"));
    doc_overlay(&object, "status.nodeInfo", node_info());
    doc_overlay(&object, "status",
                doc_build("{addresses:[{type:'InternalIP', address:%s}, {type:'Hostname', address:%s}],"
                          " features:{supplementalGroupsPolicy:true}}",
                          node_network_address(node->config.network), node->config.name));
    for (size_t i = 0; i < COUNT(healthy); i++) {
        if (!doc_is(condition_find(object, healthy[i].type), "status", healthy[i].status))
            condition_set(&object,
                          doc_build("{type:%s, status:%s, reason:%s, message:%s, lastHeartbeatTime:%p}",
                                    healthy[i].type, healthy[i].status, healthy[i].reason, healthy[i].message,
                                    doc_of_time(clock_now())));
    }
    return object;
}

static const Doc *new_node(const Node *node)
{
    const char *name = node->config.name, *range = node_network_pod_range(node->config.network);
    const Doc *object = object_new(&res_nodes, NULL, name);
    doc_set(&object, "metadata.labels",
            doc_build("{'kubernetes.io/hostname':%s, 'kubernetes.io/os':'linux', 'kubernetes.io/arch':%s,"
                      " 'beta.kubernetes.io/os':'linux', 'beta.kubernetes.io/arch':%s}",
                      name, ARCHITECTURE, ARCHITECTURE));
    doc_set(&object, "spec", doc_build("{podCIDR:%s, podCIDRs:[%s]}", range, range));
    return with_status(node, object);
}

int node_register(Node *node, Error *err)
{
    const Doc *object;
    if (client_get(node->client, &res_nodes, NULL, node->config.name, &object, err) == 0)
        return client_patch(node->client, &res_nodes, "status", object, with_status(node, object), NULL, err);
    if (error_ignore(err, REASON_NOT_FOUND) < 0)
        return -1;
    return client_create(node->client, &res_nodes, new_node(node), NULL, err);
}

static int renew_lease(Node *node, const Doc *owner, Error *err)
{
    const char *name = node->config.name;
    const Doc *lease = doc_hold(node->lease);
    doc_assign(&node->lease, NULL); /* after a failure, read it afresh */
    if (!lease && client_get(node->client, &res_leases, LEASE_NAMESPACE, name, &lease, err) < 0 &&
        error_ignore(err, REASON_NOT_FOUND) < 0)
        return -1;
    bool exists = lease != NULL;
    if (!exists)
        lease = object_new(&res_leases, LEASE_NAMESPACE, name);
    doc_set(&lease, "metadata.ownerReferences",
            doc_build("[{apiVersion:'v1', kind:'Node', name:%s, uid:%s}]", name, meta_uid(owner)));
    doc_overlay(&lease, "spec",
                doc_build("{holderIdentity:%s, leaseDurationSeconds:%d, renewTime:%s}", name,
                          LEASE_DURATION_SECONDS, time_format(clock_now(), 6)));
    if ((exists ? client_update : client_create)(node->client, &res_leases, lease, &lease, err) < 0)
        return -1;
    doc_assign(&node->lease, lease);
    return 0;
}

/* There are two keys: the name of the Node, and one for the Lease, which comes round by itself. */
static int beat(Reconcile *rc, Error *err)
{
    Node *node = rc->data;
    const Doc *object = node_object(node);
    if (str_eq(rc->key, node->config.name))
        return object ? client_update_status(rc->client, &res_nodes, object, with_status(node, object), err)
                      : 0;
    Duration grace = node->config.grace;
    queue_add_after(rc->queue, rc->key,
                    grace ? CLAMP(grace / 5, LEASE_RENEWAL / 100, LEASE_RENEWAL) : LEASE_RENEWAL);
    return object ? renew_lease(node, object, err) : 0;
}

void heartbeat_start(Node *node)
{
    node->heartbeat = queue_new(node->client, 2, beat, node);
    informer_subscribe(node->objects, queue_object, node->heartbeat);
    queue_add(node->heartbeat, LEASE_NAMESPACE "/");
}

void heartbeat_stop(Node *node)
{
    informer_unsubscribe(node->objects, queue_object, node->heartbeat);
    queue_free(TAKE(node->heartbeat));
}
