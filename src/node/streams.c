/* exec, attach and port-forward: joining a client's streams to a container's. */
#include "base/fs.h"
#include "base/group.h"
#include "net/port_forward.h"
#include "net/remote_command.h"
#include "node/internal.h"
#include "runtime/exec.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#define DIAL_TIMEOUT (10 * SECOND)

static int accept_command(HttpExchange *exchange, const Container *container, CommandStreams *streams,
                          RemoteCommand **ret, Error *err)
{
    if (!container_is_running(container))
        return error_set(err, REASON_INTERNAL, "container not found (%s)", str_quote(container->name));
    return command_streams_parse(exchange, streams, err) < 0
               ? -1
               : remote_command_accept(exchange, *streams, ret, err);
}

/* ---- exec ---- */

static void resize_terminal(int width, int height, void *exec)
{
    ioctl(((Exec *)exec)->terminal, TIOCSWINSZ,
          &(struct winsize){ .ws_row = (uint16_t)height, .ws_col = (uint16_t)width });
}

/* A command whose client has gone is killed. */
static int finish(Exec *exec, int relayed, Error *err)
{
    if (relayed == 0)
        return exec_finish(exec, FOREVER, err);
    exec_finish(exec, MILLISECOND, NULL);
    return -1;
}

static int exec_on_terminal(RemoteCommand *client, const Bundle *bundle, StrList command,
                            CommandStreams streams, Error *err)
{
    Exec *exec = scratch_new(Exec, 1); /* the client may still resize it after we return */
    if (exec_start(bundle, command, NULL, exec, err) < 0)
        return -1;
    AUTO_FD int input = streams.in ? fcntl(exec->terminal, F_DUPFD_CLOEXEC, 0) : -1;
    remote_command_on_resize(client, resize_terminal, exec);
    return finish(exec, remote_command_relay(client, &input, exec->terminal, -1, err), err);
}

static int make_pipe(bool wanted, int *reader, int *writer, Error *err)
{
    int ends[2] = { -1, -1 };
    if (wanted && pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "make a pipe");
    if (wanted)
        fchmod(ends[0], 0666); /* so that any user can open it again as /dev/stdout */
    *reader = ends[0];
    *writer = ends[1];
    return 0;
}

static int exec_on_pipes(RemoteCommand *client, const Bundle *bundle, StrList command, CommandStreams streams,
                         Error *err)
{
    AUTO_FD int input = -1;
    AUTO_FD int output = -1;
    AUTO_FD int errors = -1;
    int theirs[3] = { -1, -1, -1 };
    Exec exec;
    bool started = make_pipe(streams.in, &theirs[0], &input, err) == 0 &&
                   make_pipe(true, &output, &theirs[1], err) == 0 &&
                   make_pipe(true, &errors, &theirs[2], err) == 0 &&
                   exec_start(bundle, command, theirs, &exec, err) == 0;
    for (size_t i = 0; i < COUNT(theirs); i++)
        fd_close(&theirs[i]);
    return started ? finish(&exec, remote_command_relay(client, &input, output, errors, err), err) : -1;
}

int serve_exec(HttpExchange *exchange, Container *container, Error *err)
{
    Bundle bundle = container_bundle(container);
    StrList command = http_params(exchange, "command");
    CommandStreams streams;
    RemoteCommand *client;
    if (!command.len)
        return error_set(err, REASON_BAD_REQUEST, "you must specify a command");
    if (accept_command(exchange, container, &streams, &client, err) < 0)
        return -1;
    int code = (streams.tty ? exec_on_terminal : exec_on_pipes)(client, &bundle, command, streams, err);
    remote_command_finish(client, MAX(code, 0), code < 0 ? err : NULL);
    return 0;
}

/* ---- attach ---- */

typedef struct {
    RemoteCommand *client;
    Bundle bundle;
    int socket;
    bool input_once;
} Attachment;

static void resize_container(int width, int height, void *attachment)
{
    container_resize_terminal(&((Attachment *)attachment)->bundle, width, height);
}

static int send_packets(int socket, Bytes bytes)
{
    while (bytes.len) {
        ssize_t sent = send(socket, bytes.data, MIN(bytes.len, ATTACH_PACKET_MAX - 1), MSG_NOSIGNAL);
        if (sent < 0 && (errno != EAGAIN || fiber_wait_fd(socket, FD_WRITE, FOREVER, NULL) < 0))
            return -1;
        bytes = (Bytes){ bytes.data + MAX(sent, 0), bytes.len - (size_t)MAX(sent, 0) };
    }
    return 0;
}

/* The end of input closes the container's if it has stdinOnce, and otherwise ends the session. */
static void carry_input(void *data)
{
    Attachment *attachment = data;
    Bytes bytes;
    int result;
    while ((result = remote_command_read(attachment->client, &bytes, NULL)) == 0 && bytes.len)
        send_packets(attachment->socket, bytes);
    shutdown(attachment->socket, result == 0 && attachment->input_once ? SHUT_WR : SHUT_RDWR);
}

static void carry_output(Attachment *attachment, bool terminal)
{
    char *packet = scratch_alloc(ATTACH_PACKET_MAX);
    while (fiber_wait_fd(attachment->socket, FD_READ, FOREVER, NULL) == 0) {
        ssize_t len = recv(attachment->socket, packet, ATTACH_PACKET_MAX, 0);
        if (len < 0 && errno == EAGAIN)
            continue;
        if (len <= 0 ||
            remote_command_write(attachment->client,
                                 packet[0] == ATTACH_STDERR && !terminal ? STDERR_FILENO : STDOUT_FILENO,
                                 (Bytes){ packet + 1, (size_t)len - 1 }, NULL) < 0)
            return;
    }
}

int serve_attach(HttpExchange *exchange, Container *container, Error *err)
{
    Attachment attachment = { .bundle = container_bundle(container),
                              .input_once = doc_bool(container->spec, "stdinOnce") };
    CommandStreams streams;
    if (accept_command(exchange, container, &streams, &attachment.client, err) < 0)
        return -1;
    AUTO_FD int socket = attachment.socket = container_attach(&attachment.bundle, err);
    if (socket >= 0) {
        g_auto(FiberGroup) input = { 0 };
        if (streams.tty)
            remote_command_on_resize(attachment.client, resize_container, &attachment);
        fiber_group_start(&input, carry_input, &attachment);
        carry_output(&attachment, streams.tty);
    }
    remote_command_finish(attachment.client, 0, socket < 0 ? err : NULL);
    return 0;
}

/* ---- port-forward ---- */

typedef struct {
    Node *node;
    const char *uid;
} Forward;

static int dial_pod(int port, void *data, Error *err)
{
    const Forward *forward = data;
    const Pod *pod = g_hash_table_lookup(forward->node->pods, forward->uid);
    /* Without its namespace the dial would be made from the node's. */
    if (!pod || !pod->has_sandbox || pod->finished)
        return error_set(err, REASON_NOT_FOUND, "the pod is not running");
    return node_network_dial(forward->node->config.network, forward->uid, "127.0.0.1", port, DIAL_TIMEOUT,
                             err);
}

int serve_port_forward(HttpExchange *exchange, Pod *pod, Error *err)
{
    return port_forward_serve(exchange, dial_pod, &(Forward){ pod->node, str_copy(pod->uid) }, err);
}
