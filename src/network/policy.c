/* NetworkPolicy. Each node guards its own pods: what they send, after a Service's address has been
 * translated, and what reaches them. Both are flat lists of rules that accept, and then one that drops the
 * rest for the pods that any policy selects. Only a connection's first packet goes through them. */
#include "network/rules.h"

#include "network/address.h"
#include "network/network.h"
#include "network/ruleset.h"
#include "object/pod.h"
#include "object/selector.h"

typedef struct {
    const char *type, *rules, *peers;   /* in the policy */
    const char *chain, *subject, *peer; /* in the table */
    bool peer_listens;
} Direction;

static const Direction directions[] = {
    { "Ingress", "spec.ingress", "from", "to_pods", "ip daddr", "ip saddr" },
    { "Egress", "spec.egress", "to", "from_pods", "ip saddr", "ip daddr", .peer_listens = true },
};

typedef struct {
    const Client *client;
    const Doc *local;
    GString *script;
} Compiler;

/* Policies commonly allow DNS by the labels of its pods, and ours has none, so it poses as one. */
static const Doc *dns_pod(void)
{
    return doc_build("{metadata:{namespace:'kube-system', labels:{'k8s-app':'kube-dns'}}, status:{podIP:%s},"
                     " spec:{containers:[{ports:[{name:'dns', containerPort:53, protocol:'UDP'},"
                     " {name:'dns-tcp', containerPort:53, protocol:'TCP'}]}]}}",
                     DNS_SERVER_ADDRESS);
}

/* NULL if it has none of its own. Our own pods' addresses we know before their status does. */
static const char *address_of(const Compiler *c, const Doc *pod)
{
    const Doc *local = doc_member(c->local, meta_uid(pod));
    if (local)
        return local->text;
    return doc_bool(pod, "spec.hostNetwork") || pod_is_terminal(pod)
               ? NULL
               : ipv4_clean(doc_str(pod, "status.podIP"));
}

/* "{ A, B }", or NULL if there are none, which nft has no way to write. */
static const char *set_of(StrList items)
{
    return items.len ? strf("{ %s }", str_join(str_list_sorted(items), ", ")) : NULL;
}

static StrList addresses_of(const Compiler *c, DocList pods)
{
    StrList addresses = { 0 };
    FOR_EACH (pod, pods) {
        const char *address = address_of(c, pod);
        if (address)
            str_list_add(&addresses, address);
    }
    return addresses;
}

static void add_pods_in(const Compiler *c, const char *ns, const Doc *selector, DocList *pods)
{
    DocList candidates = cached_list(c->client, &res_pods, ns);
    if (!ns || str_eq(ns, "kube-system"))
        doc_list_add(&candidates, dns_pod());
    FOR_EACH (pod, candidates)
        if (!selector || selector_matches(selector, meta_labels(pod)))
            doc_list_add(pods, pod);
}

static DocList peer_pods(const Compiler *c, const Doc *policy, const Doc *peer)
{
    DocList pods = { 0 };
    const Doc *namespaces = doc_get(peer, "namespaceSelector"), *selector = doc_get(peer, "podSelector");
    if (!namespaces) {
        add_pods_in(c, meta_namespace(policy), selector, &pods);
        return pods;
    }
    FOR_EACH (ns, cached_list(c->client, &res_namespaces, NULL))
        if (selector_matches(namespaces, meta_labels(ns)))
            add_pods_in(c, meta_name(ns), selector, &pods);
    return pods;
}

/* The test for an ipBlock, or NULL if it can match nothing here. */
static const char *match_block(const Direction *direction, const Doc *block)
{
    Range range;
    if (!range_parse(doc_str(block, "cidr"), &range))
        return NULL;
    const char *match = strf("%s %s", direction->peer, range_format(range));
    STR_EACH (exception, doc_strings(block, "except")) {
        if (!range_parse(exception, &range))
            return NULL;
        match = strf("%s %s != %s", match, direction->peer, range_format(range));
    }
    return match;
}

/* The test for a port, or NULL likewise. A name means what each of the `listeners` says it does. */
static const char *match_port(const Compiler *c, const Doc *port, DocList listeners)
{
    const char *protocol = rule_protocol(port);
    if (!doc_has(port, "port"))
        return str_cat("meta l4proto ", protocol);
    int64_t first = doc_int(port, "port"), last = doc_int_or(port, "endPort", first);
    if (first)
        return last > first ? strf("%s dport %" PRId64 "-%" PRId64, protocol, first, last)
                            : strf("%s dport %" PRId64, protocol, first);
    StrList pairs = { 0 };
    FOR_EACH (pod, listeners) {
        const char *address = address_of(c, pod);
        FOR_EACH (container, pod_spec_containers(doc_get(pod, "spec"))) {
            const Doc *named = doc_find(container, "ports", "name", doc_str(port, "port"));
            if (address && named && str_eq(rule_protocol(named), protocol))
                str_list_add(&pairs, strf("%s . %" PRId64, address, doc_int(named, "containerPort")));
        }
    }
    return pairs.len ? strf("ip daddr . %s dport %s", protocol, set_of(pairs)) : NULL;
}

/* Accept what passes `match` on any of the rule's ports. */
static void accept_on_ports(const Compiler *c, const Direction *direction, const Doc *rule, const char *match,
                            DocList listeners)
{
    DocList ports = doc_items(rule, "ports");
    for (size_t i = 0; i < MAX(ports.len, 1); i++) {
        const char *port = ports.len ? match_port(c, ports.items[i], listeners) : "";
        if (port)
            g_string_append_printf(c->script, "add rule " TABLE " %s %s %s accept\n", direction->chain, match,
                                   port);
    }
}

static void compile_rule(const Compiler *c, const Direction *direction, const Doc *policy, const Doc *rule,
                         DocList subjects)
{
    const char *subject = strf("%s %s", direction->subject, set_of(addresses_of(c, subjects)));
    DocList peers = doc_items(rule, direction->peers), pods = { 0 };
    StrList blocks = { 0 };
    if (!peers.len)
        str_list_add(&blocks, "");
    FOR_EACH (peer, peers) {
        const Doc *block = doc_get(peer, "ipBlock");
        if (!block)
            doc_list_extend(&pods, peer_pods(c, policy, peer));
        else if (match_block(direction, block))
            str_list_add(&blocks, match_block(direction, block));
    }

    const char *peer_set = set_of(addresses_of(c, pods));
    if (peer_set)
        accept_on_ports(c, direction, rule, strf("%s %s %s", subject, direction->peer, peer_set),
                        direction->peer_listens ? pods : subjects);
    DocList anyone = { 0 };
    if (blocks.len && direction->peer_listens)
        add_pods_in(c, NULL, NULL, &anyone);
    STR_EACH (block, blocks)
        accept_on_ports(c, direction, rule, strf("%s %s", subject, block),
                        direction->peer_listens ? anyone : subjects);
}

static void compile_direction(const Compiler *c, const Direction *direction, DocList policies)
{
    DocList isolated = { 0 };
    FOR_EACH (policy, policies) {
        if (!doc_contains(policy, "spec.policyTypes", direction->type))
            continue;
        const Doc *selector = doc_get(policy, "spec.podSelector");
        DocList subjects = { 0 };
        FOR_EACH (pod, cached_list(c->client, &res_pods, meta_namespace(policy)))
            if (doc_member(c->local, meta_uid(pod)) &&
                (!selector || selector_matches(selector, meta_labels(pod))))
                doc_list_add(&subjects, pod);
        if (!subjects.len)
            continue;
        doc_list_extend(&isolated, subjects);
        DOC_EACH (rule, policy, direction->rules)
            compile_rule(c, direction, policy, rule, subjects);
    }
    if (isolated.len)
        g_string_append_printf(c->script, "add rule " TABLE " %s %s %s drop\n", direction->chain,
                               direction->subject, set_of(addresses_of(c, isolated)));
}

const Doc *rules_for_policies(const Client *client, const Doc *local)
{
    MemberList units = { 0 };
    DocList policies = cached_list(client, &res_networkpolicies, NULL);
    for (size_t i = 0; i < COUNT(directions); i++) {
        Compiler c = { client, local, scratch_buffer() };
        compile_direction(&c, &directions[i], policies);
        /* As shared units they come first, so a table that is written anew has no moment without them. */
        if (c.script->len)
            member_list_add(&units, directions[i].chain,
                            doc_build("{shared:true, add:%s, remove:%s}", c.script->str,
                                      strf("flush chain " TABLE " %s\n", directions[i].chain)));
    }
    return doc_of_members(units);
}
