/* Exec over SPDY, spoken byte by byte: split anywhere, and damaged at random. */
#include "net/endian.h"
#include "net/remote_command.h"
#include "net/spdy_dictionary.h"
#include "unit.h"

#include <sys/socket.h>
#include <zlib.h>

#define PATIENCE (10 * SECOND)
#define UPGRADE                                                                              \
    "POST /?input=1&output=1&tty=1 HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n" \
    "X-Stream-Protocol-Version: v5.channel.k8s.io\r\nX-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n"

static void note_size(int width, int height, void *text)
{
    g_string_printf(text, "%dx%d", width, height);
}

/* Echoes its input in capitals, then says the terminal's size and exits with 3. */
static void shout(HttpExchange *exchange, void *data)
{
    CommandStreams streams;
    RemoteCommand *command;
    if (command_streams_parse(exchange, &streams, NULL) < 0 ||
        remote_command_accept(exchange, streams, &command, NULL) < 0)
        return;
    GString *size = scratch_buffer(), *all = scratch_buffer();
    remote_command_on_resize(command, note_size, size);
    for (Bytes input; remote_command_read(command, &input, NULL) == 0 && input.len;)
        g_string_append_len(all, input.data, (gssize)input.len);
    remote_command_write(command, STDOUT_FILENO,
                         bytes_of(strf("%s at %s", g_string_ascii_up(all)->str, size->str)), NULL);
    remote_command_finish(command, 3, NULL);
}

static void add_frame(GString *out, uint32_t kind, uint8_t flags, Bytes payload)
{
    be32_append(out, kind);
    be32_append(out, (uint32_t)flags << 24 | payload.len);
    g_string_append_len(out, payload.data, (gssize)payload.len);
}

static void add_open(GString *out, z_stream *z, uint32_t id, const char *type)
{
    GString *headers = scratch_buffer(), *payload = scratch_buffer();
    be32_append(headers, 1);
    STR_EACH (text, str_list_of(STRINGS("streamtype", type))) {
        be32_append(headers, strlen(text));
        g_string_append(headers, text);
    }
    size_t room = deflateBound(z, headers->len) + 64;
    Bytef *block = scratch_alloc(room);
    z->next_in = (Bytef *)headers->str;
    z->avail_in = headers->len;
    z->next_out = block;
    z->avail_out = room;
    assert_int_equal(deflate(z, Z_SYNC_FLUSH), Z_OK);
    be32_append(payload, id);
    g_string_append_len(payload, "\0\0\0\0\0\0", 6);
    g_string_append_len(payload, (const char *)block, (gssize)(room - z->avail_out));
    add_frame(out, 0x80030001, 0, bytes_in(payload));
}

static GString *conversation(const char *first_stream)
{
    GString *out = scratch_buffer();
    z_stream z = { 0 };
    deflateInit(&z, Z_NO_COMPRESSION); /* so that damage reaches the headers themselves */
    deflateSetDictionary(&z, (const Bytef *)spdy_dictionary, sizeof spdy_dictionary - 1);
    add_open(out, &z, 1, first_stream);
    add_open(out, &z, 3, "stdin");
    add_open(out, &z, 5, "stdout");
    add_open(out, &z, 7, "resize");
    deflateEnd(&z);
    add_frame(out, 0x80030006, 0, bytes_of("ping"));
    add_frame(out, 7, 0, bytes_of("{\"Width\":1,\"Height\":2}\n{\"Width\":80,"));
    add_frame(out, 7, 0, bytes_of("\"Height\":24}\n"));
    add_frame(out, 3, 0, bytes_of("hel"));
    add_frame(out, 3, 1, bytes_of("lo"));
    return out;
}

/* Send `script` in pieces of `step` bytes. With `hang_up` say that there is no more. Returns all that came.
 */
static Bytes converse(Bytes script, size_t step, bool hang_up)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    HttpServer *server = http_server_new(NULL, 0, shout, NULL);
    http_server_adopt(server, pair[0]);
    g_autoptr(Conn) conn = conn_new(pair[1]);
    char buffer[4096];
    assert_ok(conn_write(conn, bytes_of(UPGRADE), PATIENCE, &err));
    assert_true(conn_read(conn, buffer, sizeof buffer, PATIENCE, NULL) > 0);
    assert_memory_equal(buffer, "HTTP/1.1 101", 12);

    for (size_t at = 0; at < script.len; at += step) {
        conn_write(conn, (Bytes){ script.data + at, MIN(step, script.len - at) }, PATIENCE, NULL);
        fiber_yield();
    }
    if (hang_up)
        conn_close_write(conn);
    GString *reply = scratch_buffer();
    g_auto(Error) err = { 0 };
    for (ssize_t len; (len = conn_read(conn, buffer, sizeof buffer, PATIENCE, &err)) > 0;)
        g_string_append_len(reply, buffer, len);
    assert_int_not_equal(err.reason, REASON_TIMEOUT);
    http_server_free(server);
    return bytes_in(reply);
}

static bool has(Bytes reply, const char *text)
{
    return memmem(reply.data, reply.len, text, strlen(text));
}

TEST(frames_may_be_split_anywhere)
{
    for (size_t step = 1; step < 1000; step *= 7) {
        Bytes reply = converse(bytes_in(conversation("error")), step, false);
        assert_true(has(reply, "ping"));
        assert_true(has(reply, "HELLO at 80x24"));
        assert_true(has(reply, "{\"message\":\"3\",\"reason\":\"ExitCode\"}"));
    }
}

TEST(oversized_headers_end_the_connection)
{
    g_autofree char *type = g_strnfill(20 * KIB, 'x');
    assert_int_equal(converse(bytes_in(conversation(type)), MIB, false).len, 0);
}

TEST(a_damaged_conversation_always_ends)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        SCRATCH_SCOPE;
        GString *script = conversation("error");
        for (int hits = g_rand_int_range(random, 1, 4); hits; hits--)
            script->str[g_rand_int_range(random, 0, (int)script->len)] = (char)g_rand_int(random);
        converse(bytes_in(script), 100, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_may_be_split_anywhere),
        cmocka_unit_test(oversized_headers_end_the_connection),
        cmocka_unit_test(a_damaged_conversation_always_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
