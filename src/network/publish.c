/* The server relays each connection itself, so the machine needs no route or firewall rule. */
#include "network/publish.h"

#include "client/informer.h"
#include "net/socket.h"
#include "network/address.h"
#include "network/listener.h"
#include "network/network.h"
#include "object/pod.h"

#include <netinet/in.h>

#define MAX_CONNECTIONS 4096
#define DIAL_TIMEOUT (10 * SECOND)

typedef struct {
    Client client;
    int node_port;
} Published;

static StrList index_by_host_port(const Doc *pod)
{
    StrList ports = { 0 };
    FOR_EACH (container, pod_spec_containers(doc_get(pod, "spec")))
        DOC_EACH (port, container, "ports")
            if (doc_int(port, "hostPort"))
                str_list_add(&ports, str_from_int(doc_int(port, "hostPort")));
    return str_list_sorted(ports);
}

static const char *node_for(const Published *published)
{
    Informer *pods = informer_for(&published->client, &res_pods);
    FOR_EACH (pod, informer_lookup(pods, index_by_host_port, str_from_int(published->node_port)))
        if (pod_is_ready(pod) && node_address_is_local(doc_str(pod, "status.hostIP")))
            return doc_str(pod, "status.hostIP");
    return first_node_address();
}

static void relay(Conn *outside, void *data)
{
    const Published *published = data;
    struct sockaddr_in source = { AF_INET, .sin_addr.s_addr = htonl(range_of(OUTSIDE_ADDRESS).first) };
    AUTO_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const char *node = node_for(published);
    if (fd < 0 || !node ||
        setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&source, sizeof(source)) < 0 ||
        socket_connect(fd, node, published->node_port, DIAL_TIMEOUT, NULL) < 0)
        return;
    g_autoptr(Conn) inside = conn_new(TAKE_FD(fd));
    conn_splice(outside, inside);
}

int publish_port(const Client *client, const char *address, int port, int node_port, Error *err)
{
    int fd = socket_listen(NETWORK_HOST, address, port, err);
    if (fd < 0)
        return -1;
    listener_serve(fd, MAX_CONNECTIONS, relay,
                   g_memdup2(&(Published){ *client, node_port }, sizeof(Published)));
    return 0;
}
