/* What a pod is called, and how it finds others: /etc/hostname, /etc/hosts and /etc/resolv.conf. */
#include "base/fs.h"
#include "node/internal.h"

#define LABEL_MAX 63
#define HOSTNAME_MAX 64
#define NAMESERVERS_MAX 3

#define LOCAL_HOSTS                               \
    "127.0.0.1\tlocalhost\n"                      \
    "::1\tlocalhost ip6-localhost ip6-loopback\n" \
    "fe00::0\tip6-localnet\n"                     \
    "fe00::0\tip6-mcastprefix\n"                  \
    "fe00::1\tip6-allnodes\n"                     \
    "fe00::2\tip6-allrouters\n"

static const char *short_name(const Pod *pod)
{
    const char *name = str_or(doc_str(pod->object, "spec.hostname"), meta_name(pod->object));
    size_t len = MIN(strlen(name), LABEL_MAX);
    while (len > 1 && strchr("-.", name[len - 1]))
        len--;
    return str_copy_n(name, len);
}

/* NULL for a pod without a subdomain. */
static const char *full_name(const Pod *pod)
{
    const char *subdomain = doc_str(pod->object, "spec.subdomain");
    return *subdomain ? str_cat(short_name(pod), ".", subdomain, ".", meta_namespace(pod->object),
                                ".svc." CLUSTER_DOMAIN)
                      : NULL;
}

const char *pod_hostname(const Pod *pod)
{
    if (doc_bool(pod->object, "spec.hostNetwork"))
        return pod->node->config.name;
    return doc_bool(pod->object, "spec.setHostnameAsFQDN") && full_name(pod) ? full_name(pod)
                                                                             : short_name(pod);
}

static Bytes hosts_file(const Pod *pod)
{
    bool on_host = doc_bool(pod->object, "spec.hostNetwork");
    GString *out = scratch_buffer();
    g_string_printf(out, "# Kubernetes-managed hosts file%s.\n" LOCAL_HOSTS "%s\t",
                    on_host ? " (host network)" : "", pod->address);
    if (!on_host && full_name(pod))
        g_string_append_printf(out, "%s\t", full_name(pod));
    g_string_append_printf(out, "%s\n", on_host ? pod->node->config.name : short_name(pod));
    if (doc_len(pod->object, "spec.hostAliases"))
        g_string_append(out, "\n# Entries added by HostAliases.\n");
    DOC_EACH (alias, pod->object, "spec.hostAliases")
        g_string_append_printf(out, "%s\t%s\n", doc_str(alias, "ip"),
                               str_join(doc_strings(alias, "hostnames"), "\t"));
    return bytes_in(out);
}

static void add_new(StrList *list, StrList more)
{
    STR_EACH (item, more) {
        if (!str_list_has(*list, item))
            str_list_add(list, item);
    }
}

/* The machine's resolver may be out of a pod's reach, so the node's own setting, which the Default policy
 * takes, is the cluster's server without its search path. That forwards what it does not know. */
static Bytes resolver_file(const Pod *pod)
{
    const char *policy = doc_str(pod->object, "spec.dnsPolicy");
    StrList servers = { 0 }, searches = { 0 }, words = { 0 };
    const Doc *options = NULL;
    if (!str_eq(policy, "None"))
        str_list_add(&servers, CLUSTER_DNS_ADDRESS);
    if (str_eq(policy, "ClusterFirstWithHostNet") ||
        (str_eq(policy, "ClusterFirst") && !doc_bool(pod->object, "spec.hostNetwork"))) {
        add_new(&searches, str_list_of(STRINGS(str_cat(meta_namespace(pod->object), ".svc." CLUSTER_DOMAIN),
                                               "svc." CLUSTER_DOMAIN, CLUSTER_DOMAIN)));
        options = doc_build("[{name:'ndots', value:'5'}]");
    }
    add_new(&servers, doc_strings(pod->object, "spec.dnsConfig.nameservers"));
    add_new(&searches, doc_strings(pod->object, "spec.dnsConfig.searches"));
    DOC_EACH (option, pod->object, "spec.dnsConfig.options")
        doc_upsert(&options, "", "name", option);
    DOC_EACH (option, options, "") {
        const char *value = doc_str(option, "value");
        str_list_add(&words,
                     g_strdelimit(str_cat(doc_str(option, "name"), *value ? ":" : "", value), "\r\n", ' '));
    }
    if (servers.len > NAMESERVERS_MAX) {
        servers.len = NAMESERVERS_MAX;
        event_warning(
            pod->node->client, pod->object, "DNSConfigForming",
            "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: %s",
            str_join(servers, " "));
    }

    GString *out = scratch_buffer();
    if (searches.len)
        g_string_append_printf(out, "search %s\n", str_join(searches, " "));
    STR_EACH (server, servers)
        g_string_append_printf(out, "nameserver %s\n", server);
    if (words.len)
        g_string_append_printf(out, "options %s\n", str_join(words, " "));
    return bytes_in(out);
}

/* One that exists is an adopted pod's, which may have edited it. */
static int write_once(const Pod *pod, const char *name, Bytes content, Error *err)
{
    const char *path = pod_run_path(pod, name);
    if (file_exists(AT_FDCWD, path))
        return 0;
    if (file_write(AT_FDCWD, path, content, 0644, err) < 0)
        return -1;
    return chmod(path, 0644) < 0 ? error_errno(err, "set the mode of %s", name) : 0;
}

int names_write(const Pod *pod, Error *err)
{
    const char *hostname = pod_hostname(pod);
    if (strlen(hostname) > HOSTNAME_MAX)
        return error_set(
            err, REASON_INVALID,
            "failed to construct FQDN from pod hostname and cluster domain, FQDN %s is too long (%d characters is the max, %zu characters requested)",
            hostname, HOSTNAME_MAX, strlen(hostname));
    if (write_once(pod, "hostname", bytes_of(str_cat(hostname, "\n")), err) < 0 ||
        write_once(pod, "hosts", hosts_file(pod), err) < 0)
        return -1;
    return write_once(pod, "resolv.conf", resolver_file(pod), err);
}

int names_write_for_node(const Node *node, int root, Error *err)
{
    const char *name = node->config.name;
    const char *const files[][2] = {
        { "etc/hostname", str_cat(name, "\n") },
        { "etc/hosts", strf(LOCAL_HOSTS "%s\t%s\n", node_network_address(node->config.network), name) },
        { "etc/resolv.conf", "nameserver " CLUSTER_DNS_ADDRESS "\n" },
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FD int fd = file_make_below(root, files[i][0]);
        if (fd >= 0 && fd_write_all(fd, bytes_of(files[i][1]), err) < 0)
            return error_wrap(err, "write the node's /%s", files[i][0]);
    }
    return 0;
}
