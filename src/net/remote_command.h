/* The server's side of exec and attach: Kubernetes' remote command protocols, versions 1 to 5, over
 * WebSocket or SPDY. All of it runs in the handler's fiber, or in fibers that end before that does. */
#pragma once

#include "net/http.h"

typedef struct RemoteCommand RemoteCommand;

typedef struct {
    bool in, out, err, tty;
} CommandStreams;

/* The streams that a request asks for with the kubelet's parameters: input, output, error and tty. With a
 * terminal there is no separate standard error. Fails with REASON_BAD_REQUEST if it asks for none. */
int command_streams_parse(const HttpExchange *exchange, CommandStreams *ret, Error *err);

/* Upgrade the connection and wait for the client to open its streams. On failure the exchange has been
 * answered if http_replied() says so; otherwise that is the caller's to do. */
int remote_command_accept(HttpExchange *exchange, CommandStreams streams, RemoteCommand **ret, Error *err);
/* Report the exit code, or `failure` unless that is NULL, close the connection and free the command. */
void remote_command_finish(RemoteCommand *command, int exit_code, const Error *failure);

/* Have fn called with each size of the client's terminal, and now if one has come. It must not wait. */
typedef void ResizeHandler(int width, int height, void *data);
void remote_command_on_resize(RemoteCommand *command, ResizeHandler *fn, void *data);

/* Carry the streams to and from descriptors, which become non-blocking and stay the caller's; -1 is none.
 * When the client ends its input, *in is closed and set to -1; for a terminal give a dup() as *in. Returns
 * once `out` and `err_out` have ended, or fails when the client has gone. */
int remote_command_relay(RemoteCommand *command, int *in, int out, int err_out, Error *err);

/* Or piece by piece. One fiber may read while others write. Reading gives bytes that last until the next
 * read, and none at the end of input; without an input stream it waits. Both fail when the client has gone.
 */
int remote_command_read(RemoteCommand *command, Bytes *ret, Error *err);
/* `stream` is STDOUT_FILENO or STDERR_FILENO. What the client did not ask for is dropped. */
int remote_command_write(RemoteCommand *command, int stream, Bytes bytes, Error *err);
/* Wait until the client has gone, as after the end of its input. */
int remote_command_wait_gone(RemoteCommand *command, Error *err);
