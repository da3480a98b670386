/* The VXLAN link is made from the machine's namespace straight into the cluster's, so its UDP socket stays
 * outside and the machine gains no link, route or rule.
 *
 * Each machine has a fixed hardware address, and static entries for the others', so nothing is flooded. That
 * also keeps strangers out. With learning on, the kernel drops a frame that has a static entry's hardware
 * address but comes from another IP address; and a rule drops the frames of all other hardware addresses. */
#include "network/overlay.h"

#include "base/fiber.h"
#include "network/address.h"
#include "network/netns.h"
#include "network/network.h"
#include "network/ruleset.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#define LINK_NAME "machines"
#define MTU 1450 /* Ethernet's, less VXLAN's headers */
/* Strangers' hardware addresses are learned too, though never used. */
#define MAX_LEARNED 4096
#define LEARNED_SECONDS 10
#define BUSY_TRIES 100
#define BUSY_PAUSE (50 * MILLISECOND)

static const char fixed[] = "table " TABLE " {\n"
                            "set machines { type ether_addr; }\n"
                            "chain arriving {\n"
                            "  type filter hook prerouting priority -300\n"
                            "  iifname " LINK_NAME " ether saddr @machines accept\n"
                            "  iifname " LINK_NAME " drop\n"
                            "}\n"
                            "}\n";

struct Overlay {
    int number, netns;
    Ruleset *ruleset;
    Doc *peers; /* those that may have entries and routes */
};

static const char *inner_address(int number)
{
    return strf("10.240.2.%d", number);
}

static void put_hardware_address(struct nlmsghdr *message, uint16_t type, int number)
{
    mnl_attr_put(message, type, ETH_ALEN, (uint8_t[ETH_ALEN]){ 0x02, 0x63, 0, 0, 0, (uint8_t)number });
}

static const Doc *rule_for(int number)
{
    const char *element = strf("element " TABLE " machines { 02:63:00:00:00:%02x }\n", (unsigned)number);
    return doc_build("{add:%s, remove:%s}", str_cat("add ", element), str_cat("delete ", element));
}

typedef struct {
    const OverlayConfig *config;
    int netns;
} NewLink;

/* On the machine's thread. */
static int add_link(void *data, Error *err)
{
    const NewLink *link = data;
    g_autoptr(Netlink) netlink = NULL;
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    struct nlmsghdr *message =
        netlink_message(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(message, IFLA_IFNAME, LINK_NAME);
    mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t)link->netns);
    mnl_attr_put_u32(message, IFLA_MTU, MTU);
    put_hardware_address(message, IFLA_ADDRESS, link->config->number);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "vxlan");
    struct nlattr *settings = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    mnl_attr_put_u32(message, IFLA_VXLAN_ID, link->config->id);
    mnl_attr_put_u32(message, IFLA_VXLAN_LOCAL, htonl(range_of(link->config->address).first));
    mnl_attr_put_u16(message, IFLA_VXLAN_PORT, htons(OVERLAY_PORT));
    mnl_attr_put_u8(message, IFLA_VXLAN_LEARNING, 1);
    mnl_attr_put_u32(message, IFLA_VXLAN_LIMIT, MAX_LEARNED);
    mnl_attr_put_u32(message, IFLA_VXLAN_AGEING, LEARNED_SECONDS);
    mnl_attr_nest_end(message, settings);
    mnl_attr_nest_end(message, info);
    if (netlink_call(netlink, message, NULL, NULL) == 0)
        return 0;
    if (errno == EOPNOTSUPP)
        return error_set(err, REASON_UNAVAILABLE, "the kernel has no VXLAN links; try `sudo modprobe vxlan`");
    return error_errno(err, "add a VXLAN link");
}

static int remove_link(void *data, Error *err)
{
    g_autoptr(Netlink) netlink = NULL;
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    link_remove(netlink, (int)if_nametoindex(LINK_NAME));
    return 0;
}

static int raise_link(void *data, Error *err)
{
    const NewLink *link = data;
    g_autoptr(Netlink) netlink = NULL;
    int index = (int)if_nametoindex(LINK_NAME);
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0 ||
        address_add(netlink, index, inner_address(link->config->number), err) < 0)
        return -1;
    return link_set_up(netlink, index, err) < 0 ? error_wrap(err, "open UDP port %d", OVERLAY_PORT) : 0;
}

static int make_link(NewLink *link, Error *err)
{
    if (fiber_offload(remove_link, NULL, err) < 0) /* an earlier server's, with its entries and routes */
        return -1;
    /* That of an earlier keeper holds the id until the kernel has cleared its namespace away. */
    for (int tries = 0; fiber_offload_host(add_link, link, err) < 0; tries++) {
        if (err->code != EEXIST || tries == BUSY_TRIES || fiber_sleep(BUSY_PAUSE, err) < 0)
            return -1;
        error_clear(err);
    }
    return fiber_offload(raise_link, link, err);
}

int overlay_start(const OverlayConfig *config, Overlay **ret, Error *err)
{
    AUTO_FD int netns = netns_open(cluster_network_pin(config->dir), err);
    Ruleset *ruleset = NULL;
    if (netns < 0 || ruleset_new(netns, fixed, true, &ruleset, err) < 0 || ruleset_commit(ruleset, err) < 0 ||
        make_link(&(NewLink){ config, netns }, err) < 0) {
        ruleset_free(ruleset);
        return -1;
    }
    *ret = g_memdup2(&(Overlay){ config->number, TAKE_FD(netns), ruleset }, sizeof(Overlay));
    return 0;
}

/* ---- Peers ---- */

/* AF_INET ties an inner address to the peer's hardware address, and AF_BRIDGE that to a real address. */
static int change_entry(Netlink *netlink, int type, int family, int index, int number, const char *address)
{
    struct nlmsghdr *message =
        netlink_message(type, type == RTM_NEWNEIGH ? NLM_F_CREATE | NLM_F_REPLACE : 0, sizeof(struct ndmsg));
    *(struct ndmsg *)mnl_nlmsg_get_payload(message) = (struct ndmsg){
        .ndm_family = (uint8_t)family,
        .ndm_ifindex = index,
        .ndm_state = NUD_PERMANENT,
        .ndm_flags = family == AF_BRIDGE ? NTF_SELF : 0,
    };
    put_hardware_address(message, NDA_LLADDR, number);
    mnl_attr_put_u32(message, NDA_DST, htonl(range_of(address).first));
    return netlink_call(netlink, message, NULL, NULL);
}

/* The pods' range is given in halves, to leave the route that makes the whole unreachable. */
static StrList ranges_of(int number)
{
    const char *own = number ? strf("%s 10.244.%d.0/24", local_node_address(number), number)
                             : "10.240.1.0/24 10.244.0.0/17 10.244.128.0/17";
    return str_split(str_cat(inner_address(number), " ", own), " ");
}

static int add_peers(void *peers, Error *err)
{
    g_autoptr(Netlink) netlink = NULL;
    int index = (int)if_nametoindex(LINK_NAME);
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    FOR_EACH (peer, *(DocList *)peers) {
        int number = (int)doc_int(peer, "number");
        if (change_entry(netlink, RTM_NEWNEIGH, AF_BRIDGE, index, number, doc_str(peer, "address")) < 0 ||
            change_entry(netlink, RTM_NEWNEIGH, AF_INET, index, number, inner_address(number)) < 0)
            return error_errno(err, "add the way to %s", doc_str(peer, "address"));
        STR_EACH (range, ranges_of(number))
            if (route_set(netlink, range, index, inner_address(number), err) < 0)
                return -1;
    }
    return 0;
}

static int remove_peers(void *peers, Error *err)
{
    g_autoptr(Netlink) netlink = NULL;
    int index = (int)if_nametoindex(LINK_NAME);
    if (netlink_open(NETLINK_ROUTE, &netlink, err) < 0)
        return -1;
    FOR_EACH (peer, *(DocList *)peers) {
        int number = (int)doc_int(peer, "number");
        STR_EACH (range, ranges_of(number))
            route_remove(netlink, range, index);
        change_entry(netlink, RTM_DELNEIGH, AF_INET, index, number, inner_address(number));
        change_entry(netlink, RTM_DELNEIGH, AF_BRIDGE, index, number, doc_str(peer, "address"));
    }
    return 0;
}

/* A hardware address is let in only while it has its static entry, so entries come first and go last. */
int overlay_connect(Overlay *overlay, DocList machines, Error *err)
{
    MemberList rules = { 0 }, peers = { 0 };
    DocList coming = { 0 }, going = { 0 };
    const Doc *old = doc_hold(overlay->peers);
    FOR_EACH (machine, machines) {
        int number = (int)doc_int(machine, "number");
        if (number == overlay->number)
            continue;
        member_list_add(&rules, str_from_int(number), rule_for(number));
        member_list_add(&peers, str_from_int(number), machine);
        if (!doc_equal(doc_member(old, str_from_int(number)), machine))
            doc_list_add(&coming, machine);
    }
    const Doc *wanted = doc_of_members(peers);
    DOC_EACH_MEMBER (peer, old, "")
        if (!doc_member(wanted, peer->key->text))
            doc_list_add(&going, peer->value);

    if (fiber_offload(add_peers, &coming, err) < 0)
        return -1;
    ruleset_want(overlay->ruleset, "machines", doc_of_members(rules));
    if (ruleset_commit(overlay->ruleset, err) < 0 || fiber_offload(remove_peers, &going, err) < 0)
        return -1;
    doc_assign(&overlay->peers, wanted);
    return 0;
}
