/* SPDY/3.1 as Kubernetes uses it: the client opens the streams, and nobody does flow control. A frame has
 * eight bytes of header: a control bit with the version and type, or else a stream's id; flags; a length. */
#include "net/mux.h"

#include "net/buffer.h"
#include "net/endian.h"
#include "net/spdy_dictionary.h"

#include <zlib.h>

#define HEADER_SIZE 8
#define CONTROL_V3 0x80030000u
#define ID_MASK 0x7fffffffu
#define FLAG_FIN 1
#define MAX_HEADER_BLOCK (16 * KIB)
#define MAX_DATA (64 * KIB)
#define PROTOCOL_HEADER "x-stream-protocol-version"

enum {
    SYN_STREAM = 1,
    SYN_REPLY = 2,
    RST_STREAM = 3,
    PING = 6,
    HEADERS = 8
};

typedef struct {
    Mux mux;
    Conn *conn; /* one of these two carries it */
    WebSocket *tunnel;
    Buffer in;
    size_t consumed; /* the frame that the last event points into */
    z_stream inflater, deflater;
} Spdy;

static int malformed(Error *err, const char *what)
{
    return error_set(err, REASON_BAD_REQUEST, "malformed SPDY %s", what);
}

/* Wait until there are `len` bytes of input. */
static int fill(Spdy *spdy, size_t len, Error *err)
{
    char input[16 * KIB];
    while (buffer_len(&spdy->in) < len) {
        Bytes more = { input };
        if (spdy->tunnel) {
            if (websocket_read(spdy->tunnel, &more, err) < 0)
                return -1;
        } else {
            ssize_t got = conn_read(spdy->conn, input, sizeof input, FOREVER, err);
            if (got <= 0)
                return got < 0 ? -1 : error_set(err, REASON_CANCELLED, "the connection is closed");
            more.len = got;
        }
        buffer_append(&spdy->in, more);
    }
    return 0;
}

static int send_frame(Spdy *spdy, uint32_t kind, uint8_t flags, Bytes payload, Error *err)
{
    g_autoptr(GString) frame = g_string_sized_new(HEADER_SIZE + payload.len);
    be32_append(frame, kind);
    be32_append(frame, (uint32_t)flags << 24 | payload.len);
    g_string_append_len(frame, payload.data, (gssize)payload.len);
    return spdy->tunnel ? websocket_write(spdy->tunnel, bytes_in(frame), false, err)
                        : conn_write(spdy->conn, bytes_in(frame), FOREVER, err);
}

/* ---- Header blocks: a count, then names and values, each after its length; all one zlib stream ---- */

static int inflate_block(Spdy *spdy, Bytes block, Bytes *ret, Error *err)
{
    z_stream *z = &spdy->inflater;
    char *plain = scratch_alloc(MAX_HEADER_BLOCK);
    z->next_in = (Bytef *)block.data;
    z->avail_in = block.len;
    z->next_out = (Bytef *)plain;
    z->avail_out = MAX_HEADER_BLOCK;
    int result = inflate(z, Z_SYNC_FLUSH);
    if (result == Z_NEED_DICT &&
        inflateSetDictionary(z, (const Bytef *)spdy_dictionary, sizeof spdy_dictionary - 1) == Z_OK)
        result = inflate(z, Z_SYNC_FLUSH);
    if (result != Z_OK || z->avail_in || !z->avail_out)
        return malformed(err, "header block");
    *ret = (Bytes){ plain, MAX_HEADER_BLOCK - z->avail_out };
    return 0;
}

static const char *take_string(Bytes *rest)
{
    size_t len = rest->len >= 4 ? be32_read(rest->data) : 0;
    if (rest->len < 4 + len)
        return NULL;
    const char *text = str_copy_n(rest->data + 4, len);
    *rest = (Bytes){ rest->data + 4 + len, rest->len - 4 - len };
    return text;
}

static int read_headers(Spdy *spdy, Bytes payload, size_t offset, HttpHeaders *headers, Error *err)
{
    Bytes rest = { 0 };
    if (payload.len < offset)
        return malformed(err, "frame");
    if (inflate_block(spdy, (Bytes){ payload.data + offset, payload.len - offset }, &rest, err) < 0)
        return -1;
    if (rest.len < 4)
        return malformed(err, "header block");
    uint32_t count = be32_read(rest.data);
    for (rest = (Bytes){ rest.data + 4, rest.len - 4 }; count; count--) {
        const char *name = take_string(&rest), *value = name ? take_string(&rest) : NULL;
        if (!value)
            return malformed(err, "header block");
        http_headers_add(headers, name, value);
    }
    return 0;
}

static int accept_stream(Spdy *spdy, uint32_t id, Error *err)
{
    Bytef no_headers[4] = { 0 }, block[64];
    z_stream *z = &spdy->deflater;
    z->next_in = no_headers;
    z->avail_in = sizeof no_headers;
    z->next_out = block;
    z->avail_out = sizeof block;
    deflate(z, Z_SYNC_FLUSH);
    GString *payload = scratch_buffer();
    be32_append(payload, id);
    g_string_append_len(payload, (const char *)block, (gssize)(sizeof block - z->avail_out));
    return send_frame(spdy, CONTROL_V3 | SYN_REPLY, 0, bytes_in(payload), err);
}

/* ---- The Mux ---- */

/* A frame that concerns no stream gives an event for id 0, with nothing in it. */
static int spdy_read(Mux *mux, MuxEvent *ret, Error *err)
{
    Spdy *spdy = (Spdy *)mux;
    buffer_drop(&spdy->in, spdy->consumed);
    spdy->consumed = 0;
    if (fill(spdy, HEADER_SIZE, err) < 0)
        return -1;
    const char *header = buffer_peek(&spdy->in, HEADER_SIZE).data;
    uint32_t kind = be32_read(header), len = be32_read(header + 4) & 0xffffff;
    bool fin = header[4] & FLAG_FIN;
    if (fill(spdy, HEADER_SIZE + len, err) < 0)
        return -1;
    spdy->consumed = HEADER_SIZE + len;
    Bytes payload = { buffer_peek(&spdy->in, spdy->consumed).data + HEADER_SIZE, len };

    if (kind <= ID_MASK) {
        *ret = (MuxEvent){ kind, .data = payload, .ended = fin };
        return 0;
    }
    if ((kind & 0xffff0000) != CONTROL_V3 || len < 4)
        return malformed(err, "frame");
    uint32_t id = be32_read(payload.data) & ID_MASK;
    *ret = (MuxEvent){ 0 };
    switch (kind & 0xffff) {
    case SYN_STREAM:
        *ret = (MuxEvent){ id, .opened = true, .ended = fin };
        if (!id)
            return malformed(err, "stream id");
        return read_headers(spdy, payload, 10, &ret->headers, err) < 0 ? -1 : accept_stream(spdy, id, err);
    case HEADERS: /* of no interest, but part of the compressed stream */
        *ret = (MuxEvent){ id, .ended = fin };
        return read_headers(spdy, payload, 4, &ret->headers, err);
    case RST_STREAM:
        *ret = (MuxEvent){ id, .ended = true, .reset = true };
        return 0;
    case PING:
        send_frame(spdy, kind, 0, (Bytes){ payload.data, 4 }, NULL);
        return 0;
    default:
        return 0;
    }
}

static int spdy_write(Mux *mux, uint32_t id, Bytes data, Error *err)
{
    for (size_t at = 0; at < data.len; at += MAX_DATA)
        if (send_frame((Spdy *)mux, id, 0, (Bytes){ data.data + at, MIN(data.len - at, MAX_DATA) }, err) < 0)
            return -1;
    return 0;
}

static void spdy_end(Mux *mux, uint32_t id)
{
    send_frame((Spdy *)mux, id, FLAG_FIN, bytes_of(""), NULL);
}

static void spdy_close(Mux *mux)
{
    Spdy *spdy = (Spdy *)mux;
    if (spdy->tunnel)
        websocket_close(spdy->tunnel);
    else
        conn_close_write(spdy->conn);
}

static void spdy_free(Mux *mux)
{
    Spdy *spdy = (Spdy *)mux;
    conn_free(spdy->conn);
    websocket_free(spdy->tunnel);
    buffer_clear(&spdy->in);
    inflateEnd(&spdy->inflater);
    deflateEnd(&spdy->deflater);
    g_free(spdy);
}

static Mux *spdy_new(Conn *conn, WebSocket *tunnel)
{
    Spdy *spdy = g_new(Spdy, 1);
    *spdy = (Spdy){ { spdy_read, spdy_write, spdy_end, spdy_close, spdy_free }, conn, tunnel };
    /* We send only empty blocks, so the smallest deflater will do. */
    if (inflateInit(&spdy->inflater) != Z_OK ||
        deflateInit2(&spdy->deflater, 1, Z_DEFLATED, 9, 1, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    return &spdy->mux;
}

Mux *spdy_mux_tunnelled(WebSocket *socket)
{
    return spdy_new(NULL, socket);
}

int spdy_mux_accept(HttpExchange *exchange, const char *const *known, const char **ret_protocol, Mux **ret,
                    Error *err)
{
    if (!str_eq(http_upgrade_wanted(exchange), "spdy/3.1"))
        return error_set(err, REASON_BAD_REQUEST, "Upgrade request required");
    StrList offered = http_header_items(exchange, PROTOCOL_HEADER);
    if (!offered.len)
        return error_set(err, REASON_BAD_REQUEST, "unable to upgrade: X-Stream-Protocol-Version is required");
    const char *protocol = NULL;
    STR_EACH (candidate, offered)
        if (!protocol && str_among(candidate, known))
            protocol = candidate;
    if (!protocol)
        return error_set(
            err, REASON_FORBIDDEN,
            "unable to upgrade: unable to negotiate protocol: client supports [%s], server accepts [%s]",
            str_join(offered, " "), str_join(str_list_of(known), " "));

    http_add_header(exchange, PROTOCOL_HEADER, protocol);
    Conn *conn = http_upgrade(exchange, "SPDY/3.1");
    if (!conn)
        return error_set(err, REASON_CANCELLED, "the client has gone");
    *ret_protocol = protocol;
    *ret = spdy_new(conn, NULL);
    return 0;
}
