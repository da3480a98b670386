/* Each query has a socket of its own, so it gets a random port and waits for no other. /etc/resolv.conf is
 * read each time, since a laptop's changes as it moves. */
#include "network/resolver.h"

#include "base/fs.h"
#include "net/socket.h"

#include <sys/socket.h>

#define SERVER_TIMEOUT (2 * SECOND)
#define MAX_SERVERS 3

static int read_exactly(Conn *conn, char *buffer, size_t len, Duration timeout, Error *err)
{
    for (Duration deadline = clock_monotonic() + timeout; len;) {
        ssize_t got = conn_read(conn, buffer, len, MAX(deadline - clock_monotonic(), 1), err);
        if (got <= 0)
            return got < 0 ? -1 : error_set(err, REASON_GONE, "the connection was closed");
        buffer += got;
        len -= (size_t)got;
    }
    return 0;
}

int dns_stream_read(Conn *conn, Duration timeout, Bytes *ret, Error *err)
{
    uint16_t prefix;
    if (read_exactly(conn, (char *)&prefix, sizeof(prefix), timeout, err) < 0)
        return -1;
    char *message = scratch_alloc(g_ntohs(prefix));
    *ret = (Bytes){ message, g_ntohs(prefix) };
    return read_exactly(conn, message, ret->len, timeout, err);
}

int dns_stream_write(Conn *conn, Bytes message, Duration timeout, Error *err)
{
    uint16_t prefix = g_htons((uint16_t)message.len);
    GString *framed = g_string_append_len(scratch_buffer(), (char *)&prefix, sizeof(prefix));
    return conn_write(conn, bytes_in(g_string_append_len(framed, message.data, (gssize)message.len)), timeout,
                      err);
}

static int ask_by_stream(const char *server, Bytes query, Bytes *ret, Error *err)
{
    int fd = socket_dial(NETWORK_HOST, server, DNS_PORT, SERVER_TIMEOUT, err);
    if (fd < 0)
        return -1;
    g_autoptr(Conn) conn = conn_new(fd);
    return dns_stream_write(conn, query, SERVER_TIMEOUT, err) < 0
               ? -1
               : dns_stream_read(conn, SERVER_TIMEOUT, ret, err);
}

/* Takes the family in *slot, and leaves the socket there. */
static int make_socket(void *slot, Error *err)
{
    int *fd = slot;
    *fd = socket(*fd, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *fd < 0 ? error_errno(err, "make a socket") : 0;
}

static int ask_by_datagram(const char *server, Bytes query, Bytes *ret, Error *err)
{
    AUTO_FD int fd = strchr(server, ':') ? AF_INET6 : AF_INET;
    if (fiber_offload_host(make_socket, &fd, err) < 0 ||
        socket_connect(fd, server, DNS_PORT, SERVER_TIMEOUT, err) < 0)
        return -1;
    if (send(fd, query.data, query.len, 0) < 0)
        return error_errno(err, "ask %s", server);
    if (fiber_wait_fd(fd, FD_READ, SERVER_TIMEOUT, err) < 0)
        return -1;
    char *answer = scratch_alloc(DNS_MESSAGE_MAX);
    ssize_t len = recv(fd, answer, DNS_MESSAGE_MAX, 0);
    *ret = (Bytes){ answer, (size_t)MAX(len, 0) };
    return len < 0 ? error_errno(err, "ask %s", server) : 0;
}

static StrList machine_servers(void)
{
    StrList servers = { 0 };
    Bytes text = bytes_of("");
    file_read(AT_FDCWD, "/etc/resolv.conf", 64 * KIB, &text, NULL);
    STR_EACH (line, str_split(text.data, "\n")) {
        const char *address = str_trim(str_or(str_after(line, "nameserver"), ""));
        address = str_copy_n(address, strcspn(address, " \t#;"));
        if (is_ip_address(address) && servers.len < MAX_SERVERS)
            str_list_add(&servers, address);
    }
    return servers;
}

int resolver_ask(Bytes query, bool stream, Bytes *ret, Error *err)
{
    STR_EACH (server, machine_servers())
        if ((stream ? ask_by_stream : ask_by_datagram)(server, query, ret, NULL) == 0 &&
            ret->len >= DNS_HEADER_SIZE && memcmp(ret->data, query.data, sizeof(uint16_t)) == 0)
            return 0;
    return error_set(err, REASON_UNAVAILABLE, "no server in /etc/resolv.conf answered");
}
