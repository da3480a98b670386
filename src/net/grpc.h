/* A small gRPC client for fibers: one call at a time on a connection, with messages as encoded bytes. */
#pragma once

#include "net/conn.h"

typedef struct GrpcChannel GrpcChannel;

/* Speak HTTP/2 on `conn`, which the channel then owns. Over TLS, have tls_offer_http2() called first. */
GrpcChannel *grpc_channel_new(Conn *conn, const char *authority);
void grpc_channel_free(GrpcChannel *channel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GrpcChannel, grpc_channel_free)

/* Send one message to a method, such as "/grpc.health.v1.Health/Check", and read one into scratch memory.
 * A status other than OK fails as "rpc error: code = NAME desc = TEXT", with its number in err->code. */
int grpc_call(GrpcChannel *channel, const char *method, Bytes request, Duration timeout, Bytes *ret,
              Error *err);

/* A call that streams: begin it, which abandons the one before, then send and receive in any order. */
void grpc_begin(GrpcChannel *channel, const char *method);
int grpc_send(GrpcChannel *channel, Bytes message, bool last, Duration timeout, Error *err);
/* Returns 1 with a message in scratch memory, or 0 once the call has ended well. */
int grpc_receive(GrpcChannel *channel, Duration timeout, Bytes *ret, Error *err);
