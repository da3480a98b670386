/* A node's network: its namespace, its pods' namespaces, and a table of rules that follows the API.
 *
 * The pins are the only record: a pod's is named NUMBER-UID, after the last part of its address. Changes only
 * mark what is stale; one run of the queue then works out the rules for all of it and commits them together.
 */
#include "network/network.h"

#include "base/fs.h"
#include "client/queue.h"
#include "net/socket.h"
#include "network/netns.h"
#include "network/rules.h"
#include "network/ruleset.h"
#include "object/pod.h"

#include <sys/socket.h>

#define FIRST_POD 2 /* 1 is the node's own, as their gateway */
#define LAST_POD 254
/* Each run of `nft` costs milliseconds. After a burst of runs, changes gather for a moment between them. */
#define RUN_BURST 20
#define RUN_INTERVAL (100 * MILLISECOND)
#define RULES_TIMEOUT (2 * MINUTE)

struct NodeNetwork {
    Client client;
    char *name, *address, *pod_range, *pin, *pod_dir;
    int number, netns;

    GHashTable *pods;         /* uid to number */
    bool taken[LAST_POD + 1]; /* also while a namespace is being made or removed */
    int last_given;
    size_t removals;

    Ruleset *ruleset;
    Queue *queue;
    GHashTable *stale_services; /* a set of keys */
    bool stale_policies;
    uint64_t runs_begun, runs_ended;
    Duration paid_until; /* each run moves it on by RUN_INTERVAL */
    Error failure;       /* of the last run */
    Cond progress;
};

const char *local_node_address(int number)
{
    return strf("10.240.1.%d", number);
}

static const char *pod_address(const NodeNetwork *network, int number)
{
    return strf("10.244.%d.%d", network->number, number);
}

static const char *pod_pin(const NodeNetwork *network, const char *uid, int number)
{
    return strf("%s/%d-%s", network->pod_dir, number, uid);
}

static int pod_number(const NodeNetwork *network, const char *uid)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(network->pods, uid));
}

/* ---- Rules ---- */

static void want_run(NodeNetwork *network)
{
    if (network->queue)
        queue_add(network->queue, network->name);
}

static bool has_policies(const NodeNetwork *network)
{
    return informer_count(informer_for(&network->client, &res_networkpolicies)) > 0;
}

static void on_policy(const Doc *old, const Doc *object, void *data)
{
    NodeNetwork *network = data;
    network->stale_policies = true;
    want_run(network);
}

/* For pods and namespaces, which policies select. */
static void on_selectable(const Doc *old, const Doc *object, void *data)
{
    if (has_policies(data) &&
        (!doc_same(old, object, "metadata.labels") || !doc_same(old, object, "status.podIP") ||
         pod_is_terminal(old) != pod_is_terminal(object)))
        on_policy(old, object, data);
}

static void on_service(const Doc *old, const Doc *object, void *data)
{
    NodeNetwork *network = data;
    g_hash_table_add(network->stale_services, g_strdup(meta_key(object ? object : old)));
    want_run(network);
}

static void on_slice(const Doc *old, const Doc *object, void *data)
{
    NodeNetwork *network = data;
    STR_EACH (key, index_by_service(old))
        g_hash_table_add(network->stale_services, g_strdup(key));
    STR_EACH (key, index_by_service(object))
        g_hash_table_add(network->stale_services, g_strdup(key));
    want_run(network);
}

static const struct {
    const Resource *resource;
    InformerHandler *handler;
} subscriptions[] = {
    { &res_networkpolicies, on_policy }, { &res_pods, on_selectable },
    { &res_namespaces, on_selectable },  { &res_services, on_service },
    { &res_endpointslices, on_slice },
};

/* Returns whether it has any. */
static bool want_host_ports(NodeNetwork *network, const Doc *pod)
{
    int number = pod_number(network, meta_uid(pod));
    const Doc *units =
        number ? rules_for_host_ports(pod, pod_address(network, number), network->address) : NULL;
    ruleset_want(network->ruleset, meta_uid(pod), units);
    return doc_len(units, "") > 0;
}

static void want_services(NodeNetwork *network)
{
    Informer *services = informer_for(&network->client, &res_services);
    Informer *slices = informer_for(&network->client, &res_endpointslices);
    GHashTableIter each;
    void *key;
    for (g_hash_table_iter_init(&each, network->stale_services); g_hash_table_iter_next(&each, &key, NULL);) {
        SCRATCH_SCOPE;
        ruleset_want(network->ruleset, key,
                     rules_for_service(informer_get(services, key),
                                       informer_lookup(slices, index_by_service, key), network->name,
                                       network->address));
    }
    g_hash_table_remove_all(network->stale_services);
}

static void want_policies(NodeNetwork *network)
{
    MemberList local = { 0 };
    STR_EACH (uid, pod_network_list(network))
        member_list_add(&local, uid, doc_of_str(pod_address(network, pod_number(network, uid))));
    ruleset_want(network->ruleset, "policies", rules_for_policies(&network->client, doc_of_members(local)));
    network->stale_policies = false;
}

static int update_rules(Reconcile *rc, Error *err)
{
    NodeNetwork *network = rc->data;
    Duration now = clock_monotonic();
    network->paid_until = MAX(network->paid_until, now) + RUN_INTERVAL;
    Duration debt = network->paid_until - now - RUN_BURST * RUN_INTERVAL;
    if (debt > 0 && fiber_sleep(debt, err) < 0)
        return -1;

    if (network->runs_begun++ == 0) /* for the pods that an earlier server left */
        FOR_EACH (pod, informer_lookup(informer_for(rc->client, &res_pods), index_by_node, network->name))
            want_host_ports(network, pod);
    want_services(network);
    if (network->stale_policies)
        want_policies(network);

    int result = ruleset_commit(network->ruleset, err);
    error_clear(&network->failure);
    if (result < 0)
        error_copy(&network->failure, err);
    network->runs_ended++;
    cond_broadcast(&network->progress);
    return result;
}

/* Wait for the rules as they are wanted now; or, unless `latest`, for any at all. */
static int await_rules(NodeNetwork *network, bool latest, Error *err)
{
    latest = latest || network->failure.message;
    uint64_t run = latest ? network->runs_begun + 1 : 1;
    if (latest)
        want_run(network);
    while (network->runs_ended < run)
        if (cond_wait(&network->progress, RULES_TIMEOUT, err) < 0)
            return error_wrap(err, "wait for the node's rules");
    return network->failure.message ? error_copy(err, &network->failure) : 0;
}

/* ---- The node ---- */

static bool running[NODE_MAX + 1];

/* 0 if none runs. */
static int first_running(void)
{
    for (int number = 1; number <= NODE_MAX; number++)
        if (running[number])
            return number;
    return 0;
}

const char *first_node_address(void)
{
    return first_running() ? local_node_address(first_running()) : NULL;
}

bool node_address_is_local(const char *address)
{
    int64_t number;
    return str_to_int(str_or(str_after(address, "10.240.1."), ""), &number) && number > 0 &&
           number <= NODE_MAX && running[number];
}

/* The server and `coracle shell` reach Services through the first node that runs. */
static int set_running(int number, bool runs, Error *err)
{
    int before = first_running();
    running[number] = runs;
    int first = first_running();
    if (first == before)
        return 0;
    g_autoptr(Netlink) netlink = NULL;
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    STR_EACH (range, str_list_of(STRINGS(SERVICE_RANGE, LOAD_BALANCER_RANGE)))
        if (route_set(netlink, range, first ? netns_branch_link(first) : 0, first_node_address(), err) < 0)
            return -1;
    return 0;
}

static int make_namespace(NodeNetwork *network, Error *err)
{
    Branch branch = {
        .pin = network->pin,
        .parent = -1,
        .kind = "node",
        .number = network->number,
        .address = network->address,
        .gateway = SERVER_ADDRESS,
        /* The strict filter of return paths keeps a pod from sending as another. */
        .settings = STRINGS("ipv4/ip_forward=1", "ipv4/conf/all/rp_filter=1", "ipv4/conf/default/rp_filter=1",
                            "ipv4/conf/all/route_localnet=1"),
        .range = network->pod_range,
        .router = pod_address(network, 1),
    };
    if (dir_make(AT_FDCWD, network->pod_dir, 0700, err) < 0 || fiber_offload(netns_branch, &branch, err) < 0)
        return -1;
    network->netns = netns_open(network->pin, err);
    return network->netns < 0 ? -1 : 0;
}

static int adopt_pods(NodeNetwork *network, Error *err)
{
    StrList names;
    if (dir_list(AT_FDCWD, network->pod_dir, &names, err) < 0)
        return -1;
    STR_EACH (name, names) {
        const char *pin = str_cat(network->pod_dir, "/", name), *digits, *uid;
        AUTO_FD int fd = netns_open(pin, NULL);
        int64_t number;
        if (fd < 0 || !str_cut(name, "-", &digits, &uid) || !str_to_int(digits, &number) ||
            number < FIRST_POD || number > LAST_POD) {
            netns_unpin(pin);
            continue;
        }
        g_hash_table_insert(network->pods, g_strdup(uid), GINT_TO_POINTER(number));
        network->taken[number] = true;
        network->last_given = MAX(network->last_given, (int)number);
    }
    return 0;
}

int node_network_start(const Client *client, const char *dir, const char *name, int number, NodeNetwork **ret,
                       Error *err)
{
    NodeNetwork *network = g_new(NodeNetwork, 1);
    *network = (NodeNetwork){
        .client = { client->connection, .manager = "kube-proxy" },
        .name = g_strdup(name),
        .address = g_strdup(local_node_address(number)),
        .pod_range = g_strdup_printf("10.244.%d.0/24", number),
        .pin = g_strdup_printf("%s/node-%d.net", dir, number),
        .pod_dir = g_strdup_printf("%s/node-%d.pods", dir, number),
        .number = number,
        .pods = str_table_new(NULL),
        .last_given = FIRST_POD - 1,
        .stale_services = str_table_new(NULL),
    };
    network->netns = netns_open(network->pin, NULL);
    bool inherited = network->netns >= 0;
    if ((inherited ? adopt_pods(network, err) : make_namespace(network, err)) < 0 ||
        ruleset_new(network->netns, rules_fixed(network->pod_range), inherited, &network->ruleset, err) < 0 ||
        set_running(number, true, err) < 0) {
        node_network_free(network);
        return -1;
    }
    *ret = network;
    return 0;
}

void node_network_follow(NodeNetwork *network)
{
    network->queue = queue_new(&network->client, 1, update_rules, network);
    for (size_t i = 0; i < COUNT(subscriptions); i++)
        informer_subscribe(informer_for(&network->client, subscriptions[i].resource),
                           subscriptions[i].handler, network);
    want_run(network);
}

void node_network_free(NodeNetwork *network)
{
    if (!network)
        return;
    for (size_t i = 0; network->queue && i < COUNT(subscriptions); i++)
        informer_unsubscribe(informer_for(&network->client, subscriptions[i].resource),
                             subscriptions[i].handler, network);
    while (network->removals)
        cond_wait_firmly(&network->progress);
    queue_free(network->queue);
    ruleset_free(network->ruleset);
    fd_close(&network->netns);
    error_clear(&network->failure);
    g_hash_table_unref(network->stale_services);
    g_hash_table_unref(network->pods);
    char *strings[] = { network->name, network->address, network->pod_range, network->pin, network->pod_dir };
    for (size_t i = 0; i < COUNT(strings); i++)
        g_free(strings[i]);
    g_free(network);
}

static int unplug_job(void *data, Error *err)
{
    const Branch *branch = data;
    g_autoptr(Netlink) netlink = NULL;
    netns_unpin(branch->pin);
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    link_remove(netlink, netns_branch_link(branch->number));
    return 0;
}

void node_network_remove(NodeNetwork *network)
{
    if (!network)
        return;
    Branch branch = { str_copy(network->pin), .number = network->number };
    STR_EACH (uid, pod_network_list(network))
        pod_network_release(network, uid);
    node_network_free(network);
    g_auto(Error) err = { 0 };
    if (set_running(branch.number, false, &err) < 0 || fiber_offload(unplug_job, &branch, &err) < 0)
        log_warn("remove the network of node %d: %s", branch.number, err.message);
}

int node_network_listen(NodeNetwork *network, int port, Error *err)
{
    if (netns_enter(network->netns, err) < 0)
        return -1;
    int fd = socket_listen(NETWORK_OWN, network->address, port, err);
    netns_leave();
    return fd;
}

const char *node_network_address(const NodeNetwork *network)
{
    return network->address;
}

const char *node_network_pod_range(const NodeNetwork *network)
{
    return network->pod_range;
}

const char *node_network_namespace(const NodeNetwork *network)
{
    return network->pin;
}

/* ---- Pods ---- */

/* In turn, so that an address rests as long as it can before another pod has it. Returns 0 if none is free.
 */
static int take_number(NodeNetwork *network)
{
    for (int tries = FIRST_POD; tries <= LAST_POD; tries++) {
        network->last_given = network->last_given < LAST_POD ? network->last_given + 1 : FIRST_POD;
        if (!network->taken[network->last_given]) {
            network->taken[network->last_given] = true;
            return network->last_given;
        }
    }
    return 0;
}

static int attach(NodeNetwork *network, const char *uid, Error *err)
{
    int number = take_number(network);
    if (!number)
        return error_set(err, REASON_UNAVAILABLE, "no IP addresses available in range %s",
                         network->pod_range);
    Branch branch = {
        .pin = pod_pin(network, uid, number),
        .parent = network->netns,
        .kind = "pod",
        .number = number,
        .address = pod_address(network, number),
        .gateway = pod_address(network, 1),
        /* As under containerd, any user may ping and listen on a low port. Without root, fewer groups exist.
         */
        .settings = STRINGS("ipv4/ip_unprivileged_port_start=0", "?ipv4/ping_group_range=0 65535",
                            "?ipv4/ping_group_range=0 2147483647"),
    };
    if (fiber_offload(netns_branch, &branch, err) < 0) {
        network->taken[number] = false;
        return -1;
    }
    g_hash_table_insert(network->pods, g_strdup(uid), GINT_TO_POINTER(number));
    return 0;
}

int pod_network_ensure(NodeNetwork *network, const Doc *pod, PodNetwork *ret, Error *err)
{
    const char *uid = meta_uid(pod);
    if (doc_bool(pod, "spec.hostNetwork")) {
        *ret = (PodNetwork){ str_copy(network->address), str_copy(network->pin) };
        return await_rules(network, false, err);
    }
    if (!pod_number(network, uid) && attach(network, uid, err) < 0)
        return -1;
    pod_network_find(network, uid, ret);
    bool has_ports = want_host_ports(network, pod);
    network->stale_policies |= has_policies(network);
    return await_rules(network, has_ports || network->stale_policies, err);
}

bool pod_network_find(NodeNetwork *network, const char *uid, PodNetwork *ret)
{
    int number = pod_number(network, uid);
    if (number)
        *ret = (PodNetwork){ pod_address(network, number), pod_pin(network, uid, number) };
    return number;
}

StrList pod_network_list(NodeNetwork *network)
{
    StrList uids = { 0 };
    GHashTableIter each;
    void *uid;
    for (g_hash_table_iter_init(&each, network->pods); g_hash_table_iter_next(&each, &uid, NULL);)
        str_list_add(&uids, str_copy(uid));
    return uids;
}

typedef struct {
    NodeNetwork *network;
    int number;
    char *pin;
} Removal;

static int unpin_job(void *pin, Error *err)
{
    netns_unpin(pin);
    return 0;
}

/* Deleting a link takes tens of milliseconds, so we leave that to the kernel, which does many at once. */
static void remove_namespace(void *data)
{
    g_autofree Removal *removal = data;
    g_autofree char *pin = removal->pin;
    fiber_offload(unpin_job, pin, NULL);
    removal->network->taken[removal->number] = false;
    removal->network->removals--;
    cond_broadcast(&removal->network->progress);
}

void pod_network_release(NodeNetwork *network, const char *uid)
{
    int number = pod_number(network, uid);
    if (!number)
        return;
    Removal removal = { network, number, g_strdup(pod_pin(network, uid, number)) };
    network->removals++;
    fiber_start(remove_namespace, g_memdup2(&removal, sizeof(removal)));
    bool changed = ruleset_want(network->ruleset, uid, NULL);
    network->stale_policies |= has_policies(network);
    g_hash_table_remove(network->pods, uid);
    if (changed || network->stale_policies)
        want_run(network);
}

int node_network_dial(NodeNetwork *network, const char *uid, const char *address, int port, Duration timeout,
                      Error *err)
{
    PodNetwork pod;
    bool in_pod = uid && pod_network_find(network, uid, &pod);
    AUTO_FD int netns = in_pod ? netns_open(pod.namespace_path, err) : -1;
    if ((in_pod && netns < 0) || netns_enter(in_pod ? netns : network->netns, err) < 0)
        return -1;
    AUTO_FD int fd =
        socket(strchr(address, ':') ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    netns_leave();
    if (fd < 0)
        return error_errno(err, "make a socket");
    return socket_connect(fd, address, port, timeout, err) < 0 ? -1 : TAKE_FD(fd);
}
