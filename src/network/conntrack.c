/* Lists a namespace's tracked flows over netlink, and deletes the stale ones. */
#include "network/conntrack.h"

#include "network/address.h"
#include "network/netns.h"

#include <arpa/inet.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

typedef struct {
    const Doc *frontends;
    GPtrArray *deletions; /* requests, in scratch memory */
} Sweep;

static struct nlmsghdr *conntrack_message(int type, int flags)
{
    struct nlmsghdr *message =
        netlink_message(NFNL_SUBSYS_CTNETLINK << 8 | type, flags, sizeof(struct nfgenmsg));
    ((struct nfgenmsg *)mnl_nlmsg_get_payload(message))->nfgen_family = AF_INET;
    return message;
}

static const struct nlattr *attribute_in(const void *start, const void *end, int type)
{
    for (const struct nlattr *at = start; mnl_attr_ok(at, (int)((const char *)end - (const char *)at));
         at = mnl_attr_next(at))
        if (mnl_attr_get_type(at) == type)
            return at;
    return NULL;
}

static const struct nlattr *nested(const struct nlattr *parent, int type)
{
    return parent ? attribute_in(mnl_attr_get_payload(parent), (const char *)parent + parent->nla_len, type)
                  : NULL;
}

/* "ADDRESS:PORT" of one end of a UDP tuple, or NULL. */
static const char *udp_end(const struct nlattr *tuple, int address_type, int port_type)
{
    const struct nlattr *address = nested(nested(tuple, CTA_TUPLE_IP), address_type);
    const struct nlattr *protocol = nested(nested(tuple, CTA_TUPLE_PROTO), CTA_PROTO_NUM);
    const struct nlattr *port = nested(nested(tuple, CTA_TUPLE_PROTO), port_type);
    if (!address || !protocol || !port || mnl_attr_get_u8(protocol) != IPPROTO_UDP)
        return NULL;
    return strf("%s:%d", ipv4_format(ntohl(mnl_attr_get_u32(address))), ntohs(mnl_attr_get_u16(port)));
}

static int examine(const struct nlmsghdr *flow, void *data)
{
    Sweep *sweep = data;
    const void *start = mnl_nlmsg_get_payload_offset(flow, sizeof(struct nfgenmsg));
    const void *end = mnl_nlmsg_get_payload_tail(flow);
    const struct nlattr *original = attribute_in(start, end, CTA_TUPLE_ORIG);
    const char *frontend = udp_end(original, CTA_IP_V4_DST, CTA_PROTO_DST_PORT);
    const char *backend =
        udp_end(attribute_in(start, end, CTA_TUPLE_REPLY), CTA_IP_V4_SRC, CTA_PROTO_SRC_PORT);
    const Doc *backends = frontend && backend ? doc_member(sweep->frontends, frontend) : NULL;
    if (backends && !doc_contains(backends, "", backend)) {
        struct nlmsghdr *deletion = conntrack_message(IPCTNL_MSG_CT_DELETE, 0);
        mnl_attr_put(deletion, original->nla_type, mnl_attr_get_payload_len(original),
                     mnl_attr_get_payload(original));
        g_ptr_array_add(sweep->deletions, deletion);
    }
    return MNL_CB_OK;
}

int conntrack_forget(void *data, Error *err)
{
    const StaleFlows *stale = data;
    g_autoptr(Netlink) netlink = NULL;
    if (netns_enter(stale->netns, err) < 0)
        return -1;
    int opened = netlink_open(NETLINK_NETFILTER, &netlink, err);
    netns_leave();
    if (opened < 0)
        return -1;

    g_autoptr(GPtrArray) deletions = g_ptr_array_new();
    if (netlink_call(netlink, conntrack_message(IPCTNL_MSG_CT_GET, NLM_F_DUMP), examine,
                     &(Sweep){ stale->frontends, deletions }) < 0)
        return error_errno(err, "list tracked connections");
    for (size_t i = 0; i < deletions->len; i++)
        if (netlink_call(netlink, deletions->pdata[i], NULL, NULL) < 0 && errno != ENOENT)
            return error_errno(err, "forget a tracked connection");
    return 0;
}
