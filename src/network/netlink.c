/* rtnetlink requests, one for each call, built with libmnl. */
#include "network/netlink.h"

#include "network/address.h"

#include <arpa/inet.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#define REQUEST_MAX 512
#define ANSWER_MAX (32 * KIB)

int netlink_open(int bus, Netlink **ret, Error *err)
{
    g_autoptr(Netlink) netlink = mnl_socket_open2(bus, SOCK_CLOEXEC);
    if (!netlink || mnl_socket_bind(netlink, 0, MNL_SOCKET_AUTOPID) < 0)
        return error_errno(err, "open a netlink socket");
    *ret = TAKE(netlink);
    return 0;
}

struct nlmsghdr *netlink_message(int type, int flags, size_t header_size)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(scratch_zeroed(1, REQUEST_MAX));
    message->nlmsg_type = (uint16_t)type;
    message->nlmsg_flags =
        (uint16_t)(NLM_F_REQUEST | ((flags & NLM_F_DUMP) == NLM_F_DUMP ? 0 : NLM_F_ACK) | flags);
    mnl_nlmsg_put_extra_header(message, header_size);
    return message;
}

int netlink_call(Netlink *netlink, struct nlmsghdr *message, mnl_cb_t visit, void *data)
{
    if (mnl_socket_sendto(netlink, message, message->nlmsg_len) < 0)
        return -1;
    g_autofree char *answer = g_malloc(ANSWER_MAX);
    int result = MNL_CB_OK;
    while (result == MNL_CB_OK) {
        ssize_t len = TEMP_FAILURE_RETRY(mnl_socket_recvfrom(netlink, answer, ANSWER_MAX));
        result = len < 0 ? MNL_CB_ERROR : mnl_cb_run(answer, (size_t)len, 0, 0, visit, data);
    }
    return result;
}

static struct nlmsghdr *link_message(int type, int flags, int index)
{
    struct nlmsghdr *message = netlink_message(type, flags, sizeof(struct ifinfomsg));
    *(struct ifinfomsg *)mnl_nlmsg_get_payload(message) =
        (struct ifinfomsg){ .ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };
    return message;
}

static void put_link(struct nlmsghdr *message, Link link)
{
    mnl_attr_put_strz(message, IFLA_IFNAME, link.name);
    /* By default there is a queue for each processor, and they are most of what a link costs. */
    mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
}

void link_remove(Netlink *netlink, int index)
{
    netlink_call(netlink, link_message(RTM_DELLINK, 0, index), NULL, NULL);
}

int link_add_pair(Netlink *netlink, Link near, Link far, int far_namespace, Error *err)
{
    struct nlmsghdr *message = link_message(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, near.index);
    put_link(message, near);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
    ((struct ifinfomsg *)mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg)))->ifi_index =
        far.index;
    put_link(message, far);
    mnl_attr_put_u32(message, IFLA_NET_NS_FD, (uint32_t)far_namespace);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);

    int result = netlink_call(netlink, message, NULL, NULL);
    if (result < 0 && errno == EEXIST) { /* the kernel has not yet cleared away its last namespace */
        link_remove(netlink, near.index);
        result = netlink_call(netlink, message, NULL, NULL);
    }
    if (result < 0 && errno == EOPNOTSUPP)
        return error_set(err, REASON_UNAVAILABLE, "the kernel has no veth links; try `sudo modprobe veth`");
    return result < 0 ? error_errno(err, "add the link %s", near.name) : 0;
}

int link_set_up(Netlink *netlink, int index, Error *err)
{
    if (netlink_call(netlink, link_message(RTM_NEWLINK, 0, index), NULL, NULL) < 0)
        return error_errno(err, "bring link %d up", index);
    return 0;
}

int address_add(Netlink *netlink, int index, const char *address, Error *err)
{
    struct nlmsghdr *message = netlink_message(RTM_NEWADDR, NLM_F_CREATE, sizeof(struct ifaddrmsg));
    *(struct ifaddrmsg *)mnl_nlmsg_get_payload(message) =
        (struct ifaddrmsg){ .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = (uint32_t)index };
    mnl_attr_put_u32(message, IFA_LOCAL, htonl(range_of(address).first));
    return netlink_call(netlink, message, NULL, NULL) < 0 ? error_errno(err, "add the address %s", address)
                                                          : 0;
}

int route_set(Netlink *netlink, const char *range, int index, const char *gateway, Error *err)
{
    Range destination = range_of(range);
    struct nlmsghdr *message =
        netlink_message(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, sizeof(struct rtmsg));
    *(struct rtmsg *)mnl_nlmsg_get_payload(message) = (struct rtmsg){
        .rtm_family = AF_INET,
        .rtm_dst_len = (uint8_t)destination.bits,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = index && !gateway ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
        .rtm_type = index ? RTN_UNICAST : RTN_UNREACHABLE,
        .rtm_flags = gateway ? RTNH_F_ONLINK : 0,
    };
    mnl_attr_put_u32(message, RTA_DST, htonl(destination.first));
    if (index)
        mnl_attr_put_u32(message, RTA_OIF, (uint32_t)index);
    if (gateway)
        mnl_attr_put_u32(message, RTA_GATEWAY, htonl(range_of(gateway).first));
    return netlink_call(netlink, message, NULL, NULL) < 0 ? error_errno(err, "add a route to %s", range) : 0;
}

void route_remove(Netlink *netlink, const char *range, int index)
{
    Range destination = range_of(range);
    struct nlmsghdr *message = netlink_message(RTM_DELROUTE, 0, sizeof(struct rtmsg));
    *(struct rtmsg *)mnl_nlmsg_get_payload(message) = (struct rtmsg){
        .rtm_family = AF_INET,
        .rtm_dst_len = (uint8_t)destination.bits,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_scope = RT_SCOPE_NOWHERE,
    };
    mnl_attr_put_u32(message, RTA_DST, htonl(destination.first));
    mnl_attr_put_u32(message, RTA_OIF, (uint32_t)index);
    netlink_call(netlink, message, NULL, NULL);
}
