/* TCP sockets. A socket stays in the network namespace that it was made in, so only socket() and the
 * resolver need to run on the host's thread. */
#include "net/socket.h"

#include "net/deadline.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>

#define MAX_ADDRESSES 8

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

typedef struct {
    const char *host;
    int port;
    Address addresses[MAX_ADDRESSES];
    size_t count;
} Lookup;

static bool address_parse(const char *host, int port, Address *ret)
{
    *ret = (Address){ .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };
    if (inet_pton(AF_INET6, host, &ret->v6.sin6_addr) == 1)
        return true;
    ret->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
    return inet_pton(AF_INET, host, &ret->v4.sin_addr) == 1;
}

static const char *address_host(const Address *address)
{
    char text[INET6_ADDRSTRLEN] = "";
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, text, sizeof text);
    else if (address->any.sa_family == AF_INET6)
        inet_ntop(AF_INET6, &address->v6.sin6_addr, text, sizeof text);
    return str_copy(text);
}

bool is_ip_address(const char *host)
{
    return address_parse(host, 0, &(Address){ 0 });
}

const char *host_port_join(const char *host, int port)
{
    return strchr(host, ':') ? strf("[%s]:%d", host, port) : strf("%s:%d", host, port);
}

/* The BlockingJob's data is the address family. */
static int socket_job(void *data, Error *err)
{
    int *slot = data;
    *slot = socket(*slot, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return *slot < 0 ? error_errno(err, "make a socket") : 0;
}

static void socket_enable(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

static int socket_new(SocketNetwork network, const Address *address, Error *err)
{
    int fd = address->any.sa_family;
    if ((network == NETWORK_HOST ? fiber_offload_host(socket_job, &fd, err) : socket_job(&fd, err)) < 0)
        return -1;
    /* Accepted sockets inherit these. */
    socket_enable(fd, IPPROTO_TCP, TCP_NODELAY);
    socket_enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ 60 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ 15 }, sizeof(int));
    return fd;
}

int socket_listen(SocketNetwork network, const char *host, int port, Error *err)
{
    Address address;
    if (!address_parse(host, port, &address))
        return error_set(err, REASON_BAD_REQUEST, "%s is not an IP address", str_quote(host));
    AUTO_FD int fd = socket_new(network, &address, err);
    if (fd < 0)
        return -1;
    socket_enable(fd, SOL_SOCKET, SO_REUSEADDR);
    if (bind(fd, &address.any, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on %s", host_port_join(host, port));
    return TAKE_FD(fd);
}

int socket_port(int fd)
{
    Address address = { .v6 = { 0 } };
    getsockname(fd, &address.any, &(socklen_t){ sizeof address });
    return ntohs(address.v4.sin_port); /* at the same place in both families */
}

const char *socket_peer_address(int fd)
{
    Address address = { .v6 = { 0 } };
    getpeername(fd, &address.any, &(socklen_t){ sizeof address });
    return address_host(&address);
}

static int lookup_job(void *data, Error *err)
{
    Lookup *lookup = data;
    struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    int status = getaddrinfo(lookup->host, str_from_int(lookup->port), &hints, &found);
    if (status)
        return error_set(err, REASON_UNAVAILABLE, "dial tcp: lookup %s: %s", lookup->host,
                         status == EAI_NONAME ? "no such host" : gai_strerror(status));
    for (struct addrinfo *at = found; at && lookup->count < MAX_ADDRESSES; at = at->ai_next)
        if (at->ai_addrlen <= sizeof(Address))
            memcpy(&lookup->addresses[lookup->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
    return lookup->count ? 0 : error_set(err, REASON_UNAVAILABLE, "%s has no address", lookup->host);
}

static int connect_address(int fd, const Address *address, Duration timeout, Error *err)
{
    int code = connect(fd, &address->any, sizeof *address) < 0 ? errno : 0;
    const char *name = host_port_join(address_host(address), ntohs(address->v4.sin_port));
    if (code == EINPROGRESS) {
        if (fiber_wait_fd(fd, FD_WRITE, timeout, NULL) < 0)
            return fiber_cancelled() ? error_set(err, REASON_CANCELLED, "dial tcp %s: cancelled", name)
                                     : error_set(err, REASON_TIMEOUT, "dial tcp %s: i/o timeout", name);
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
    }
    if (!code)
        return 0;
    error_set(err, REASON_UNAVAILABLE, "dial tcp %s: connect: %s", name, str_lower(strerror(code)));
    if (err)
        err->code = code;
    return -1;
}

static int dial_address(SocketNetwork network, const Address *address, Duration timeout, Error *err)
{
    AUTO_FD int fd = socket_new(network, address, err);
    return fd < 0 || connect_address(fd, address, timeout, err) < 0 ? -1 : TAKE_FD(fd);
}

int socket_connect(int fd, const char *host, int port, Duration timeout, Error *err)
{
    Address address;
    if (!address_parse(host, port, &address))
        return error_set(err, REASON_BAD_REQUEST, "%s is not an IP address", str_quote(host));
    socket_enable(fd, IPPROTO_TCP, TCP_NODELAY);
    return connect_address(fd, &address, timeout, err);
}

int socket_dial(SocketNetwork network, const char *host, int port, Duration timeout, Error *err)
{
    Deadline deadline = deadline_in(timeout);
    Lookup lookup = { host, port };
    if (address_parse(host, port, &lookup.addresses[0]))
        lookup.count = 1;
    else if ((network == NETWORK_HOST ? fiber_offload_host : fiber_offload)(lookup_job, &lookup, err) < 0)
        return -1;

    for (size_t i = 0; i + 1 < lookup.count; i++) {
        /* An address that never answers gets only its share of the time. */
        Duration share = MIN(deadline_left(deadline) / (Duration)(lookup.count - i), 30 * SECOND);
        int fd = dial_address(network, &lookup.addresses[i], share, NULL);
        if (fd >= 0)
            return fd;
    }
    return dial_address(network, &lookup.addresses[lookup.count - 1], deadline_left(deadline), err);
}
