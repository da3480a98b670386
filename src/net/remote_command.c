/* Exec and attach on a Mux. A fiber reads the connection for as long as the command lasts. */
#include "net/remote_command.h"

#include "base/group.h"
#include "doc/json.h"
#include "net/deadline.h"
#include "net/inbox.h"
#include "net/mux.h"

#include <fcntl.h>

#define STREAM_CREATION_TIME (30 * SECOND)
/* For input that was sent before the client hung up, which is how old clients end it. */
#define LAST_INPUT_TIME (2 * SECOND)
#define MAX_RESIZE_BYTES KIB

/* In the order of their WebSocket numbers, of which the first three are also their descriptors'. */
enum {
    CHANNEL_IN,
    CHANNEL_OUT,
    CHANNEL_ERR,
    CHANNEL_STATUS,
    CHANNEL_RESIZE,
    CHANNEL_COUNT
};
static const char *const stream_types[] = { "stdin", "stdout", "stderr", "error", "resize" };

struct RemoteCommand {
    Mux *mux;
    int version;
    bool wanted[CHANNEL_COUNT], open[CHANNEL_COUNT];
    uint32_t ids[CHANNEL_COUNT];
    FiberGroup reader;
    Inbox input;
    bool input_complete, gone;
    Cond changed;

    Buffer resize_text;
    int width, height;
    ResizeHandler *on_resize;
    void *on_resize_data;
};

static int client_gone(Error *err)
{
    return error_set(err, REASON_CANCELLED, "the client has gone");
}

int command_streams_parse(const HttpExchange *exchange, CommandStreams *ret, Error *err)
{
    bool tty = str_eq(http_param(exchange, "tty"), "1");
    *ret = (CommandStreams){ str_eq(http_param(exchange, "input"), "1"),
                             str_eq(http_param(exchange, "output"), "1"),
                             str_eq(http_param(exchange, "error"), "1") && !tty, tty };
    if (!ret->in && !ret->out && !ret->err)
        return error_set(err, REASON_BAD_REQUEST, "you must specify at least 1 of stdin, stdout, stderr");
    return 0;
}

/* ---- Reading the connection ---- */

void remote_command_on_resize(RemoteCommand *command, ResizeHandler *fn, void *data)
{
    command->on_resize = fn;
    command->on_resize_data = data;
    if (fn && command->width > 0 && command->height > 0)
        fn(command->width, command->height, data);
}

/* The stream is a series of {"Width":80,"Height":24}, cut anywhere. */
static void read_sizes(RemoteCommand *command, Bytes data)
{
    buffer_append(&command->resize_text, data);
    Bytes rest = buffer_peek(&command->resize_text, SIZE_MAX);
    size_t left = rest.len;
    for (const Doc *size; rest.len && json_parse_next(&rest, &size, NULL) == 0; left = rest.len) {
        command->width = (int)CLAMP(doc_int_or(size, "Width", doc_int(size, "width")), 0, UINT16_MAX);
        command->height = (int)CLAMP(doc_int_or(size, "Height", doc_int(size, "height")), 0, UINT16_MAX);
    }
    buffer_drop(&command->resize_text,
                buffer_len(&command->resize_text) - (left > MAX_RESIZE_BYTES ? 0 : left));
    remote_command_on_resize(command, command->on_resize, command->on_resize_data);
}

static bool is_channel(const RemoteCommand *command, int channel, uint32_t id)
{
    return command->open[channel] && command->ids[channel] == id;
}

static int read_event(RemoteCommand *command)
{
    SCRATCH_SCOPE;
    MuxEvent event;
    if (command->mux->read(command->mux, &event, NULL) < 0)
        return -1;
    for (int i = 0; event.opened && i < CHANNEL_COUNT; i++)
        if (command->wanted[i] && !command->open[i] &&
            str_eq(http_headers_get(event.headers, "streamtype"), stream_types[i])) {
            command->open[i] = true;
            command->ids[i] = event.id;
            cond_broadcast(&command->changed);
        }
    if (is_channel(command, CHANNEL_RESIZE, event.id))
        read_sizes(command, event.data);
    if (!is_channel(command, CHANNEL_IN, event.id))
        return 0;
    command->input_complete |= event.ended;
    inbox_put(&command->input, event.data, event.ended);
    return inbox_wait_for_room(&command->input, NULL);
}

static void read_connection(void *data)
{
    RemoteCommand *command = data;
    while (read_event(command) == 0)
        continue;
    command->gone = true;
    inbox_put(&command->input, bytes_of(""), true);
    cond_broadcast(&command->changed);
}

/* ---- Beginning and end ---- */

static void command_free(RemoteCommand *command)
{
    fiber_group_stop(&command->reader);
    if (command->mux)
        command->mux->free(command->mux);
    inbox_close(&command->input);
    buffer_clear(&command->resize_text);
    g_free(command);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RemoteCommand, command_free)

static int protocol_version(const char *protocol)
{
    return protocol[0] == 'v' ? protocol[1] - '0' : 1;
}

static int accept_websocket(RemoteCommand *command, HttpExchange *exchange, Error *err)
{
    const char *protocol = websocket_choose(exchange, STRINGS("v5.channel.k8s.io", "v4.channel.k8s.io",
                                                              "v4.base64.channel.k8s.io", "v3.channel.k8s.io",
                                                              "v2.channel.k8s.io", "channel.k8s.io",
                                                              "base64.channel.k8s.io", ""));
    WebSocket *socket;
    if (websocket_accept(exchange, protocol, &socket, err) < 0)
        return -1;
    command->mux = channel_mux_new(socket, protocol);
    command->version = protocol_version(protocol);
    for (int i = 0; i < CHANNEL_COUNT; i++) {
        command->open[i] = command->wanted[i];
        command->ids[i] = i;
    }
    /* An empty message tells the client that it is connected. */
    int first = command->open[CHANNEL_OUT]   ? CHANNEL_OUT
                : command->open[CHANNEL_ERR] ? CHANNEL_ERR
                                             : CHANNEL_STATUS;
    return command->mux->write(command->mux, first, bytes_of(""), err);
}

static int accept_spdy(RemoteCommand *command, HttpExchange *exchange, Error *err)
{
    const char *protocol;
    if (spdy_mux_accept(
            exchange,
            STRINGS("v4.channel.k8s.io", "v3.channel.k8s.io", "v2.channel.k8s.io", "channel.k8s.io"),
            &protocol, &command->mux, err) < 0)
        return -1;
    command->version = protocol_version(protocol);
    command->wanted[CHANNEL_RESIZE] &= command->version >= 3;
    return 0;
}

int remote_command_accept(HttpExchange *exchange, CommandStreams streams, RemoteCommand **ret, Error *err)
{
    g_autoptr(RemoteCommand) command = g_new(RemoteCommand, 1);
    *command = (RemoteCommand){ .wanted = { streams.in, streams.out, streams.err, true, streams.tty } };
    if ((websocket_wanted(exchange) ? accept_websocket : accept_spdy)(command, exchange, err) < 0)
        return -1;
    fiber_group_start(&command->reader, read_connection, command);
    for (Deadline deadline = deadline_in(STREAM_CREATION_TIME);
         memcmp(command->open, command->wanted, sizeof command->open) != 0;) {
        if (command->gone)
            return client_gone(err);
        if (cond_wait(&command->changed, deadline_left(deadline), err) < 0)
            return error_wrap(err, "wait for the client to create its streams");
    }
    *ret = TAKE(command);
    return 0;
}

static const char *outcome_text(int version, int exit_code, const Error *failure)
{
    const char *message = failure ? str_cat("Internal error occurred: ", failure->message)
                          : exit_code
                              ? strf("command terminated with non-zero exit code: exit status %d", exit_code)
                              : "";
    if (version < 4)
        return message;
    if (failure)
        return json_text(
            doc_build("{metadata:{}, status:'Failure', message:%s, reason:'InternalError', code:500,"
                      "details:{causes:[{message:%s}]}}",
                      message, failure->message));
    if (exit_code)
        return json_text(doc_build("{metadata:{}, status:'Failure', message:%s, reason:'NonZeroExitCode',"
                                   "details:{causes:[{reason:'ExitCode', message:%s}]}}",
                                   message, str_from_int(exit_code)));
    return json_text(doc_build("{metadata:{}, status:'Success'}"));
}

void remote_command_finish(RemoteCommand *command, int exit_code, const Error *failure)
{
    Mux *mux = command->mux;
    command->on_resize = NULL;
    inbox_close(&command->input);
    const char *outcome = outcome_text(command->version, exit_code, failure);
    if (*outcome)
        mux->write(mux, command->ids[CHANNEL_STATUS], bytes_of(outcome), NULL);
    for (int i = 0; i < CHANNEL_COUNT; i++)
        if (command->open[i])
            mux->end(mux, command->ids[i]);
    mux->close(mux);
    for (Deadline deadline = deadline_in(MUX_LINGER); !command->gone;)
        if (cond_wait(&command->changed, deadline_left(deadline), NULL) < 0)
            break;
    command_free(command);
}

/* ---- Streams ---- */

int remote_command_read(RemoteCommand *command, Bytes *ret, Error *err)
{
    if (inbox_take(&command->input, ret, err) < 0)
        return -1;
    return ret->len || (command->input_complete && !command->gone) ? 0 : client_gone(err);
}

int remote_command_write(RemoteCommand *command, int stream, Bytes bytes, Error *err)
{
    if (command->gone)
        return client_gone(err);
    return command->open[stream] ? command->mux->write(command->mux, command->ids[stream], bytes, err) : 0;
}

int remote_command_wait_gone(RemoteCommand *command, Error *err)
{
    while (!command->gone)
        if (cond_wait(&command->changed, FOREVER, err) < 0)
            return -1;
    return 0;
}

typedef struct {
    RemoteCommand *command;
    int stream;
    int *fd;
    bool done;
} Pump;

static void pump_input(void *data)
{
    Pump *pump = data;
    Bytes bytes;
    while (remote_command_read(pump->command, &bytes, NULL) == 0 && bytes.len)
        while (bytes.len) {
            ssize_t len = write(*pump->fd, bytes.data, bytes.len);
            if (len >= 0)
                bytes = (Bytes){ bytes.data + len, bytes.len - len };
            else if (errno != EAGAIN || fiber_wait_fd(*pump->fd, FD_WRITE, FOREVER, NULL) < 0)
                break; /* the process takes no more; the client must still be read */
        }
    fd_close(pump->fd);
    pump->done = true;
    cond_broadcast(&pump->command->changed);
}

static void pump_output(void *data)
{
    Pump *pump = data;
    size_t size = 64 * KIB;
    char *buffer = scratch_alloc(size);
    while (!fiber_cancelled()) {
        /* A terminal ends with EIO. */
        ssize_t len = read(*pump->fd, buffer, size);
        if (len > 0 ? remote_command_write(pump->command, pump->stream, (Bytes){ buffer, len }, NULL) < 0
                    : !len || errno != EAGAIN || fiber_wait_fd(*pump->fd, FD_READ, FOREVER, NULL) < 0)
            break;
        fiber_pace();
    }
    pump->done = true;
    cond_broadcast(&pump->command->changed);
}

int remote_command_relay(RemoteCommand *command, int *in, int out, int err_out, Error *err)
{
    int none = -1;
    Pump pumps[] = { { command, CHANNEL_IN, in ? in : &none },
                     { command, CHANNEL_OUT, &out },
                     { command, CHANNEL_ERR, &err_out } };
    if (!command->open[CHANNEL_IN])
        fd_close(pumps[CHANNEL_IN].fd);
    g_auto(FiberGroup) group = { 0 };
    for (Pump *pump = pumps; pump < pumps + COUNT(pumps); pump++) {
        pump->done = *pump->fd < 0;
        if (pump->done)
            continue;
        fcntl(*pump->fd, F_SETFL, fcntl(*pump->fd, F_GETFL) | O_NONBLOCK);
        fiber_group_start(&group, pump->stream == CHANNEL_IN ? pump_input : pump_output, pump);
    }

    /* With no output to tell when the process is done, it is the input that must be seen through. */
    bool only_input = out < 0 && err_out < 0;
    while (!command->gone &&
           !(only_input ? pumps[CHANNEL_IN].done : pumps[CHANNEL_OUT].done && pumps[CHANNEL_ERR].done))
        if (cond_wait(&command->changed, FOREVER, err) < 0)
            return -1;
    if (!command->gone)
        return 0;
    while (!pumps[CHANNEL_IN].done && cond_wait(&command->changed, LAST_INPUT_TIME, NULL) == 0)
        continue;
    return client_gone(err);
}
