/* Checks the options of `up` and `run`, and turns them into the document that a cluster keeps. */
#include "base/fs.h"
#include "cli/up.h"
#include "cluster/join.h"
#include "net/socket.h"
#include "net/url.h"
#include "network/address.h"
#include "network/network.h"

#include <stdlib.h>

static bool parse_port(const char *text, int64_t *ret)
{
    return str_to_int(text, ret) && *ret > 0 && *ret <= UINT16_MAX;
}

static int parse_publish(const char *text, const Doc **options, Error *err)
{
    StrList parts = str_split(text, ":");
    int64_t port, node_port;
    if (parts.len >= 2 && parse_port(parts.items[--parts.len], &node_port) &&
        parse_port(parts.items[--parts.len], &port)) {
        const char *address = parts.len ? str_join(parts, ":") : "127.0.0.1";
        if (str_starts(address, "[") && str_ends(address, "]"))
            address = str_copy_n(address + 1, strlen(address) - 2);
        if (is_ip_address(address)) {
            doc_append(options, "publish",
                       doc_build("{address:%s, port:%ld, nodePort:%ld}", address, port, node_port));
            return 0;
        }
    }
    return error_set(err, REASON_BAD_REQUEST,
                     "--publish wants [ADDR:]PORT:NODEPORT, such as 8080:30080 or 0.0.0.0:8080:30080, not %s",
                     str_quote(text));
}

static int parse_mount(const char *text, const Doc **options, Error *err)
{
    StrList parts = str_split(text, ":");
    bool read_only = false;
    if (parts.len > 2 && str_in(parts.items[parts.len - 1], "ro", "rw"))
        read_only = str_eq(parts.items[--parts.len], "ro");
    const char *target = parts.items[--parts.len];
    if (!parts.len || target[0] != '/')
        return error_set(
            err, REASON_BAD_REQUEST,
            "--mount wants DIR:NODEPATH[:ro] with an absolute NODEPATH, such as ./data:/data, not %s",
            str_quote(text));
    g_autofree char *source = realpath(str_join(parts, ":"), NULL);
    if (!source)
        return error_set(err, REASON_BAD_REQUEST, "--mount %s: %s", str_join(parts, ":"), g_strerror(errno));
    g_autofree char *clean = g_canonicalize_filename(target, NULL);
    doc_append(options, "mounts",
               doc_build("{source:%s, target:%s, readOnly:%p}", source, clean, doc_of_bool(read_only)));
    return 0;
}

static int parse_listen(const char *address, const Doc **options, Error *err)
{
    if (str_eq(address, "none"))
        address = "";
    else if (!address_can_join(address))
        return error_set(
            err, REASON_BAD_REQUEST,
            "--listen wants the IPv4 address by which other machines reach this one, outside the "
            "cluster's own ranges, not %s",
            str_quote(address));
    else if (geteuid() != 0)
        return error_set(err, REASON_FORBIDDEN, "--listen needs root");
    doc_set_str(options, "listen", *address ? ipv4_clean(address) : "");
    return 0;
}

static int parse_etcd(const Invocation *call, const Doc **options, Error *err)
{
    static const char *const files[][2] = { { "etcd-ca", "ca" },
                                            { "etcd-cert", "certificate" },
                                            { "etcd-key", "key" } };
    const Doc *etcd = NULL;
    STR_EACH (text, str_split(str_or(cli_value(call, "etcd"), ""), ",")) {
        Url url;
        if (url_parse(str_trim(text), &url, NULL) < 0 ||
            (!url.tls && !str_in(url.host, "127.0.0.1", "localhost", "::1")))
            return error_set(err, REASON_BAD_REQUEST,
                             "--etcd wants https URLs with commas between (http only on loopback), not %s",
                             str_quote(text));
        doc_append(&etcd, "urls", doc_of_str(str_trim(text)));
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *path = cli_value(call, files[i][0]);
        if (path && !etcd)
            return error_set(err, REASON_BAD_REQUEST, "--%s needs --etcd", files[i][0]);
        if (path && access(path, R_OK) < 0)
            return error_set(err, REASON_BAD_REQUEST, "--%s %s: %s", files[i][0], path, g_strerror(errno));
        if (path)
            doc_set_str(&etcd, files[i][1], scratch_defer(g_free, g_canonicalize_filename(path, NULL)));
    }
    if (doc_has(etcd, "certificate") != doc_has(etcd, "key"))
        return error_set(err, REASON_BAD_REQUEST, "--etcd-cert and --etcd-key go together");
    doc_set(options, "etcd", etcd);
    return 0;
}

static int parse_disable(const char *text, const Doc **options, Error *err)
{
    StrList parts = str_list_sorted(str_split(str_eq(text, "none") ? "" : text, ","));
    STR_EACH (part, parts)
        if (!str_in(part, "controllers", "scheduler"))
            return error_set(err, REASON_BAD_REQUEST,
                             "--disable wants controllers, scheduler, both with a comma, or none; not %s",
                             str_quote(text));
    doc_set(options, "disabled", doc_of_strings(parts));
    return 0;
}

int up_options_parse(const Invocation *call, const Doc **ret, Error *err)
{
    const Doc *options = &doc_empty_object;
    int nodes = -1, port = -1;
    Duration grace = -1;
    if (cli_number(call, "nodes", 0, NODE_MAX, &nodes, err) < 0 ||
        cli_number(call, "port", 0, UINT16_MAX, &port, err) < 0 ||
        cli_duration(call, "node-grace", &grace, err) < 0)
        return -1;
    if (nodes >= 0)
        doc_set_int(&options, "nodes", nodes);
    if (port >= 0)
        doc_set_int(&options, "port", port);
    if (grace >= 0)
        doc_set_int(&options, "nodeGrace", grace);
    if (cli_value(call, "offline"))
        doc_set_bool(&options, "offline", cli_flag(call, "offline"));

    if ((cli_value(call, "listen") && parse_listen(cli_value(call, "listen"), &options, err) < 0) ||
        (cli_value(call, "disable") && parse_disable(cli_value(call, "disable"), &options, err) < 0) ||
        parse_etcd(call, &options, err) < 0)
        return -1;
    STR_EACH (text, cli_values(call, "publish"))
        if (parse_publish(text, &options, err) < 0)
            return -1;
    STR_EACH (text, cli_values(call, "mount"))
        if (parse_mount(text, &options, err) < 0)
            return -1;
    if (nodes == 0 && (doc_has(options, "publish") || doc_has(options, "mounts")))
        return error_set(err, REASON_BAD_REQUEST, "--publish and --mount need a node, and --nodes is 0");
    STR_EACH (path, cli_values(call, "image"))
        if (!str_eq(path, "-") && access(path, R_OK) < 0)
            return error_set(err, REASON_BAD_REQUEST, "--image %s: %s", path, g_strerror(errno));
    *ret = options;
    return 0;
}
