/* Makes, pins and finds the namespaces of the cluster, its nodes and their pods. */
#include "network/netns.h"

#include "base/fs.h"
#include "network/network.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
/* Clear of the links that the kernel may put in a new namespace. The two ends of a pair must differ, or the
 * kernel takes up to a second to notice their carrier. */
#define UPLINK_INDEX 1000

/* A new namespace starts with the machine's settings, so those that we rely on are all given. IPv6 is left to
 * `lo`, since on other links it would keep sending solicitations. */
#define COMMON_SETTINGS                                                                                  \
    "?ipv6/conf/default/disable_ipv6=1", "ipv4/conf/all/arp_ignore=0", "ipv4/conf/default/arp_ignore=0", \
        "ipv4/conf/all/send_redirects=0", "ipv4/conf/default/send_redirects=0"

static int cluster_namespace = -1;

int netns_enter(int fd, Error *err)
{
    return setns(fd, CLONE_NEWNET) < 0 ? error_errno(err, "enter a network namespace") : 0;
}

void netns_leave(void)
{
    if (setns(cluster_namespace, CLONE_NEWNET) < 0)
        g_error("cannot return to the cluster's network: %s", g_strerror(errno));
}

int netns_open(const char *pin, Error *err)
{
    AUTO_FD int fd = open(pin, O_RDONLY | O_CLOEXEC);
    struct statfs where;
    if (fd < 0 ? errno == ENOENT : fstatfs(fd, &where) == 0 && where.f_type != NSFS_MAGIC)
        return error_set(err, REASON_NOT_FOUND, "there is no network namespace at %s", pin);
    return fd < 0 ? error_errno(err, "open %s", pin) : TAKE_FD(fd);
}

void netns_unpin(const char *pin)
{
    umount2(pin, MNT_DETACH | UMOUNT_NOFOLLOW);
    unlink(pin);
}

static int pin_own(const char *pin, Error *err)
{
    if (file_write(AT_FDCWD, pin, bytes_of(""), 0600, err) < 0)
        return -1;
    return mount(OWN_NAMESPACE, pin, NULL, MS_BIND, NULL) < 0 ? error_errno(err, "pin %s", pin) : 0;
}

int netns_configure(const char *const *settings, Error *err)
{
    STR_EACH (setting, str_list_of(settings)) {
        bool optional = setting[0] == '?';
        const char *name, *value;
        str_cut(setting + optional, "=", &name, &value);
        AUTO_FD int fd = open(str_cat("/proc/sys/net/", name), O_WRONLY | O_CLOEXEC);
        if ((fd < 0 || write(fd, value, strlen(value)) < 0) && !optional)
            return error_errno(err, "set /proc/sys/net/%s", name);
    }
    return 0;
}

/* Move this thread into a new namespace with `lo` up. Returns a descriptor of it. */
static int enter_new(const char *const *settings, Netlink **ret, Error *err)
{
    AUTO_FD int fd = unshare(CLONE_NEWNET) < 0 ? -1 : open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "make a network namespace");
    if (netns_configure(STRINGS(COMMON_SETTINGS), err) < 0 || netns_configure(settings, err) < 0 ||
        netlink_open(NETLINK_ROUTE, ret, err) < 0 || link_set_up(*ret, LOOPBACK_INDEX, err) < 0)
        return -1;
    return TAKE_FD(fd);
}

const char *cluster_network_pin(const char *dir)
{
    return str_cat(dir, "/cluster.net");
}

int cluster_network_enter(const char *dir, Error *err)
{
    cluster_namespace = netns_open(cluster_network_pin(dir), NULL);
    if (cluster_namespace >= 0)
        return netns_enter(cluster_namespace, err);

    g_autoptr(Netlink) netlink = NULL;
    cluster_namespace =
        enter_new(STRINGS("ipv4/ip_forward=1", "ipv4/conf/all/rp_filter=0", "ipv4/conf/default/rp_filter=0"),
                  &netlink, err);
    if (cluster_namespace < 0)
        return -1;
    /* The first is the source of what we send. */
    STR_EACH (address, str_list_of(STRINGS(SERVER_ADDRESS, DNS_SERVER_ADDRESS, OUTSIDE_ADDRESS)))
        if (address_add(netlink, LOOPBACK_INDEX, address, err) < 0)
            return -1;
    /* What no node claims must not go out by the default route. */
    STR_EACH (range, str_list_of(STRINGS(POD_RANGE, NODE_RANGE, SERVICE_RANGE, LOAD_BALANCER_RANGE)))
        if (route_set(netlink, range, 0, NULL, err) < 0)
            return -1;
    return pin_own(cluster_network_pin(dir), err);
}

static int route_branch(const Branch *branch, Netlink *above, Netlink *below, int link, Error *err)
{
    if (link_set_up(below, UPLINK_INDEX, err) < 0 ||
        address_add(below, UPLINK_INDEX, branch->address, err) < 0 ||
        route_set(below, "0.0.0.0/0", UPLINK_INDEX, branch->gateway, err) < 0 ||
        route_set(above, branch->address, link, NULL, err) < 0)
        return -1;
    if (branch->range && (address_add(below, LOOPBACK_INDEX, branch->router, err) < 0 ||
                          route_set(below, branch->range, 0, NULL, err) < 0 ||
                          route_set(above, branch->range, link, branch->address, err) < 0))
        return -1;
    return 0;
}

int netns_branch_link(int number)
{
    return UPLINK_INDEX + number;
}

static int grow(const Branch *branch, Error *err)
{
    g_autoptr(Netlink) above = NULL;
    g_autoptr(Netlink) below = NULL;
    if ((branch->parent >= 0 && netns_enter(branch->parent, err) < 0) ||
        netlink_open(NETLINK_ROUTE, &above, err) < 0)
        return -1;
    AUTO_FD int fd = enter_new(branch->settings, &below, err);
    Link near = { strf("%s-%d", branch->kind, branch->number), netns_branch_link(branch->number) };
    if (fd < 0 || link_add_pair(above, near, (Link){ "eth0", UPLINK_INDEX }, fd, err) < 0 ||
        route_branch(branch, above, below, near.index, err) < 0)
        return -1;
    return pin_own(branch->pin, err);
}

int netns_branch(void *branch, Error *err)
{
    int result = grow(branch, err);
    netns_leave();
    return result;
}

int program_find(const char *name, const char *package, const char **ret, Error *err)
{
    STR_EACH (prefix, str_list_of(STRINGS("", "/usr/sbin/", "/sbin/"))) {
        g_autofree char *path = g_find_program_in_path(str_cat(prefix, name));
        if (path) {
            *ret = str_copy(path);
            return 0;
        }
    }
    return error_set(err, REASON_UNAVAILABLE, "%s is missing; run `sudo apt-get install %s`", name, package);
}
