/* Port forwarding on a Mux. Each forwarded connection has a stream for its data, one for an error, and two
 * fibers. With SPDY the client opens a pair of streams for each; a plain WebSocket has one for each port. */
#include "net/port_forward.h"

#include "base/group.h"
#include "net/inbox.h"
#include "net/mux.h"

#define SPDY_PROTOCOL "portforward.k8s.io"
#define TUNNEL_PROTOCOL "SPDY/3.1+" SPDY_PROTOCOL
#define MAX_FORWARDS 1000
#define MAX_CHANNEL_PORTS 38 /* as many pairs as the base64 protocols can number in ASCII */

typedef struct {
    Mux *mux;
    PortDial *dial;
    void *data;
    GPtrArray *forwards;
    FiberGroup fibers;
    bool fixed; /* a plain WebSocket, which ends with its last connection */
} Session;

/* Counted, as a GRcBox: by the session, and by the reader while it waits for room. */
typedef struct {
    Session *session;
    char *request;
    int64_t port, data_id, error_id; /* -1 until known */
    Inbox input;
    Conn *conn;
    Fiber *fiber;
} Forward;

static void forward_clear(void *data)
{
    Forward *forward = data;
    inbox_close(&forward->input);
    g_free(forward->request);
}

static void forward_unref(void *forward)
{
    g_rc_box_release_full(forward, forward_clear);
}

static Forward *forward_new(Session *session, const char *request)
{
    Forward *forward = g_rc_box_new(Forward);
    *forward = (Forward){ session, g_strdup(request), -1, -1, -1 };
    g_ptr_array_add(session->forwards, forward);
    return forward;
}

static void copy_to_pod(void *data)
{
    Forward *forward = data;
    Bytes bytes;
    while (inbox_take(&forward->input, &bytes, NULL) == 0 && bytes.len &&
           conn_write(forward->conn, bytes, FOREVER, NULL) == 0)
        continue;
    inbox_close(&forward->input);
    conn_close_write(forward->conn);
}

/* A connection that breaks is not reported: on any error, kubectl gives up all of its ports. */
static void copy_both_ways(Forward *forward)
{
    Mux *mux = forward->session->mux;
    g_auto(FiberGroup) writer = { 0 };
    fiber_group_start(&writer, copy_to_pod, forward);
    size_t size = 32 * KIB;
    char *buffer = scratch_alloc(size);
    ssize_t len;
    while ((len = conn_read(forward->conn, buffer, size, FOREVER, NULL)) > 0)
        if (mux->write(mux, forward->data_id, (Bytes){ buffer, len }, NULL) < 0)
            break;
}

static void forward_run(void *data)
{
    Forward *forward = data;
    Session *session = forward->session;
    Mux *mux = session->mux;
    g_auto(Error) err = { 0 };
    int fd = forward->port < 1 || forward->port > UINT16_MAX
                 ? error_set(&err, REASON_BAD_REQUEST, "the port is not valid")
                 : session->dial((int)forward->port, session->data, &err);
    if (fd >= 0) {
        forward->conn = conn_new(fd);
        copy_both_ways(forward);
        conn_free(forward->conn);
    } else if (!fiber_cancelled()) {
        mux->write(mux, forward->error_id, bytes_of(err.message), NULL);
    }
    inbox_close(&forward->input);
    mux->end(mux, forward->data_id);
    mux->end(mux, forward->error_id);
    g_ptr_array_remove_fast(session->forwards, forward);
    if (session->fixed && !session->forwards->len)
        mux->close(mux);
}

static int pair_stream(Session *session, const MuxEvent *event)
{
    bool is_error = str_eq(http_headers_get(event->headers, "streamtype"), "error");
    /* The oldest clients name no request, and open the data stream right after the error stream. */
    const char *request =
        str_or(http_headers_get(event->headers, "requestid"), str_from_int(event->id - (is_error ? 0 : 2)));
    Forward *forward = NULL;
    for (unsigned i = 0; !forward && i < session->forwards->len; i++) {
        Forward *other = session->forwards->pdata[i];
        if (!other->fiber && str_eq(other->request, request))
            forward = other;
    }
    if (!forward && session->forwards->len >= MAX_FORWARDS)
        return -1;
    if (!forward)
        forward = forward_new(session, request);
    *(is_error ? &forward->error_id : &forward->data_id) = event->id;
    str_to_int(str_or(http_headers_get(event->headers, "port"), ""), &forward->port);
    if (forward->error_id >= 0 && forward->data_id >= 0)
        forward->fiber = fiber_group_start(&session->fibers, forward_run, forward);
    return 0;
}

static int read_event(Session *session)
{
    SCRATCH_SCOPE;
    MuxEvent event;
    if (session->mux->read(session->mux, &event, NULL) < 0 ||
        (event.opened && pair_stream(session, &event) < 0))
        return -1;
    for (unsigned i = 0; i < session->forwards->len; i++) {
        Forward *forward = session->forwards->pdata[i];
        if (forward->data_id != event.id)
            continue;
        scratch_defer(forward_unref, g_rc_box_acquire(forward));
        inbox_put(&forward->input, event.data, event.ended);
        if (event.reset && forward->fiber)
            fiber_cancel(forward->fiber);
        return inbox_wait_for_room(&forward->input, NULL);
    }
    return 0;
}

static int parse_ports(const HttpExchange *exchange, int64_t *ports, size_t *ret_count, Error *err)
{
    StrList texts = str_split(str_join(http_params(exchange, "port"), ","), ",");
    if (!texts.len || texts.len > MAX_CHANNEL_PORTS)
        return error_set(err, REASON_BAD_REQUEST, "a WebSocket forwards 1 to %d ports", MAX_CHANNEL_PORTS);
    for (size_t i = 0; i < texts.len; i++)
        if (!str_to_int(texts.items[i], &ports[i]) || ports[i] < 1 || ports[i] > UINT16_MAX)
            return error_set(err, REASON_BAD_REQUEST, "unable to parse %s as a port",
                             str_quote(texts.items[i]));
    *ret_count = texts.len;
    return 0;
}

static int accept_websocket(Session *session, HttpExchange *exchange, Error *err)
{
    const char *protocol = websocket_choose(
        exchange, STRINGS(TUNNEL_PROTOCOL, "v4.channel.k8s.io", "v4.base64.channel.k8s.io", ""));
    session->fixed = protocol && !str_eq(protocol, TUNNEL_PROTOCOL);
    int64_t ports[MAX_CHANNEL_PORTS];
    size_t count = 0;
    WebSocket *socket;
    if ((session->fixed && parse_ports(exchange, ports, &count, err) < 0) ||
        websocket_accept(exchange, protocol, &socket, err) < 0)
        return -1;
    session->mux = session->fixed ? channel_mux_new(socket, protocol) : spdy_mux_tunnelled(socket);

    /* Each stream begins with the number of its port, low byte first. */
    for (size_t id = 0; id < 2 * count; id++) {
        uint16_t port = GUINT16_TO_LE(ports[id / 2]);
        session->mux->write(session->mux, id, (Bytes){ (const char *)&port, sizeof port }, NULL);
    }
    for (size_t i = 0; i < count; i++) {
        Forward *forward = forward_new(session, NULL);
        forward->port = ports[i];
        forward->data_id = 2 * (int64_t)i;
        forward->error_id = forward->data_id + 1;
        forward->fiber = fiber_group_start(&session->fibers, forward_run, forward);
    }
    return 0;
}

int port_forward_serve(HttpExchange *exchange, PortDial *dial, void *data, Error *err)
{
    g_autoptr(GPtrArray) forwards = g_ptr_array_new_with_free_func(forward_unref);
    Session session = { .dial = dial, .data = data, .forwards = forwards };
    const char *protocol;
    if ((websocket_wanted(exchange)
             ? accept_websocket(&session, exchange, err)
             : spdy_mux_accept(exchange, STRINGS(SPDY_PROTOCOL), &protocol, &session.mux, err)) < 0)
        return -1;
    while (read_event(&session) == 0)
        continue;
    fiber_group_stop(&session.fibers);
    session.mux->free(session.mux);
    return 0;
}
