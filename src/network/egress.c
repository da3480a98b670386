/* slirp4netns turns the packets that leave the cluster into ordinary connections on the machine, so the
 * machine needs no route or firewall rule. Most clusters never send one, so it is started on first need: the
 * default route leads to a tap device, which we hold until something arrives on it and then hand over. What
 * arrives is the kernel's question for the gateway, which it repeats, keeping the packet until there is an
 * answer. */
#include "network/egress.h"

#include "base/fs.h"
#include "base/process.h"
#include "network/netns.h"
#include "network/network.h"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#define TAP "outside"
#define GATEWAY "10.240.0.2" /* slirp4netns takes the second address of its range */
#define RESTART_PAUSE (5 * SECOND)

/* Make the device if it is missing, and hold it. */
static int open_tap(void *ret, Error *err)
{
    AUTO_FD int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    struct ifreq request = { .ifr_name = TAP, .ifr_flags = IFF_TAP | IFF_NO_PI };
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0 || ioctl(fd, TUNSETPERSIST, 1) < 0)
        return error_errno(err, "use /dev/net/tun");
    /* slirp4netns believes that the nodes are on its link, so we answer for them. */
    const char *const *settings =
        STRINGS("ipv4/conf/" TAP "/proxy_arp=1", "ipv4/neigh/" TAP "/proxy_delay=0",
                "ipv4/neigh/" TAP "/retrans_time_ms=20", "ipv4/neigh/" TAP "/mcast_solicit=100",
                "?ipv4/conf/" TAP "/arp_evict_nocarrier=0");
    int index = (int)if_nametoindex(TAP);
    g_autoptr(Netlink) netlink = NULL;
    if (netns_configure(settings, err) < 0 || netlink_open(NETLINK_ROUTE, &netlink, err) < 0 ||
        link_set_up(netlink, index, err) < 0 || route_set(netlink, "0.0.0.0/0", index, GATEWAY, err) < 0)
        return -1;
    *(int *)ret = TAKE_FD(fd);
    return 0;
}

typedef struct {
    const char *program, *pin;
    int lifeline, process;
} Slirp;

static int start_slirp(void *data, Error *err)
{
    Slirp *slirp = data;
    /* Its aliases for the machine's loopback and resolver are both turned off. */
    const char *const *argv =
        STRINGS(slirp->program, "--disable-host-loopback", "--disable-dns", "--enable-seccomp",
                "--cidr=" NODE_RANGE, "--exit-fd=3", "--netns-type=path", slirp->pin, TAP);
    slirp->process = process_start(
        &(ProcessSpec){ argv, .fds = (int[]){ -1, -1, -1, slirp->lifeline }, .fd_count = 4 }, NULL, err);
    return slirp->process < 0 ? -1 : 0;
}

/* Returns when slirp4netns has been needed and has then ended. It ends with us, when the pipe closes. */
static int serve(const char *pin, Error *err)
{
    Slirp slirp = { .pin = pin };
    AUTO_FD int tap = -1;
    if (program_find("slirp4netns", "slirp4netns", &slirp.program, err) < 0)
        return -1;
    /* That of an earlier server may take a moment to let go. */
    for (int tries = 0; fiber_offload(open_tap, &tap, err) < 0; tries++)
        if (err->code != EBUSY || tries == 100 || fiber_sleep(20 * MILLISECOND, err) < 0)
            return -1;
    if (fiber_wait_fd(tap, FD_READ, FOREVER, err) < 0)
        return -1;
    fd_close(&tap);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    slirp.lifeline = ends[0];
    AUTO_FD int process = fiber_offload_host(start_slirp, &slirp, err) < 0 ? -1 : slirp.process;
    close(ends[0]);
    int status = process < 0 ? -1 : process_wait(process, FOREVER, err);
    close(ends[1]);
    return status;
}

static void run(void *data)
{
    g_autofree char *pin = data;
    for (;;) {
        SCRATCH_SCOPE;
        g_auto(Error) err = { 0 };
        int status = serve(pin, &err);
        if (status < 0) {
            log_warn("pods cannot reach beyond the cluster: %s", err.message);
            return;
        }
        log_warn("slirp4netns exited with %d; it starts again when next needed", status);
        fiber_sleep(RESTART_PAUSE, NULL);
    }
}

void egress_start(const char *dir)
{
    fiber_start(run, g_strdup(cluster_network_pin(dir)));
}
