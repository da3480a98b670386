/* The command line and the life of envtest's two programs, and all of the one that stands in for etcd. */
#include "cluster/envtest.h"

#include "base/fs.h"
#include "net/http.h"
#include "net/socket.h"
#include "net/url.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

/* They tune what coracle does not have, and no client can tell. */
static const char *const *const harmless_flags = STRINGS(
    "advertise-client-urls", "listen-peer-urls", "unsafe-no-fsync", "name", "log-level", "v", "vmodule",
    "profiling", "enable-priority-and-fairness", "enable-aggregator-routing", "storage-backend",
    "storage-media-type", "watch-cache", "etcd-prefix", "etcd-compaction-interval");

typedef struct {
    const char *program;
    Flags flags;
    Error *err;
    int result;
} StandIn;

static StrList flag_values(Flags *flags, const char *name)
{
    str_list_add(&flags->read, name);
    return doc_strings(doc_member(flags->given, name), "");
}

const char *flag_value(Flags *flags, const char *name, const char *fallback)
{
    StrList values = flag_values(flags, name);
    return values.len ? values.items[values.len - 1] : fallback;
}

StrList flag_items(Flags *flags, const char *name)
{
    StrList items = { 0 };
    STR_EACH (value, flag_values(flags, name))
        STR_EACH (item, str_split(value, ","))
            str_list_add(&items, str_trim(item));
    return items;
}

/* "--name=VALUE", "--name VALUE", or "--name" for true. */
static int flags_parse(StrList words, Flags *flags, Error *err)
{
    for (size_t i = 0; i < words.len; i++) {
        const char *word = words.items[i], *name, *value;
        if (word[0] != '-')
            return error_set(err, REASON_BAD_REQUEST, "unexpected argument %s", str_quote(word));
        if (!str_cut(word + strspn(word, "-"), "=", &name, &value))
            value = i + 1 < words.len && words.items[i + 1][0] != '-' ? words.items[++i] : "true";
        const Doc *values = doc_member(flags->given, name);
        doc_append(&values, "", doc_of_str(value));
        doc_set_member(&flags->given, "", name, values);
    }
    return 0;
}

static void serve_etcd(HttpExchange *exchange, void *data_dir)
{
    if (str_eq(exchange->path, "/health"))
        http_reply(exchange, 200, "application/json", bytes_of("{\"health\":\"true\"}"));
    else if (str_eq(exchange->path, DATA_DIR_PATH))
        http_reply(exchange, 200, "text/plain", bytes_of(data_dir));
    else
        http_reply(exchange, 501, "text/plain", bytes_of("coracle stands in for etcd, without its API\n"));
}

int envtest_start_etcd(Flags *flags, Error *err)
{
    char *data_dir =
        scratch_defer(g_free, g_canonicalize_filename(flag_value(flags, "data-dir", "default.etcd"), NULL));
    StrList urls = flag_items(flags, "listen-client-urls");
    if (!urls.len)
        return error_set(err, REASON_BAD_REQUEST, "--listen-client-urls is missing");
    if (dir_make(AT_FDCWD, data_dir, 0700, err) < 0)
        return -1;
    HttpServer *server = http_server_new(NULL, KIB, serve_etcd, data_dir);
    STR_EACH (text, urls) {
        Url url;
        if (url_parse(text, &url, err) < 0)
            return error_wrap(err, "--listen-client-urls");
        if (url.tls)
            return error_set(err, REASON_BAD_REQUEST, "--listen-client-urls: only http is served");
        int fd =
            socket_listen(NETWORK_OWN, str_eq(url.host, "localhost") ? "127.0.0.1" : url.host, url.port, err);
        if (fd < 0)
            return -1;
        http_server_listen(server, fd);
    }
    return 0;
}

/* Whatever a client was told is stored has been committed, so there is nothing to finish. */
static void quit(void *data)
{
    _exit(0);
}

static void run(void *data)
{
    StandIn *self = data;
    loop_on_signal(SIGTERM, quit, NULL);
    loop_on_signal(SIGINT, quit, NULL);
    bool is_etcd = str_eq(self->program, "etcd");
    self->result = (is_etcd ? envtest_start_etcd : envtest_start_apiserver)(&self->flags, self->err);
    if (self->result < 0)
        return;
    DOC_EACH_MEMBER (flag, self->flags.given, "")
        if (!str_list_has(self->flags.read, flag->key->text) && !str_among(flag->key->text, harmless_flags))
            log_warn("coracle does not honour --%s", flag->key->text);
    log_info("coracle " CORACLE_VERSION " is serving as %s", self->program);
    cond_wait_firmly(&(Cond){ 0 });
}

int envtest_main(const char *program, StrList arguments, Error *err)
{
    StandIn self = { program, { &doc_empty_object }, err };
    if (flags_parse(arguments, &self.flags, err) < 0)
        return -1;
    if (doc_has(self.flags.given, "help") || doc_has(self.flags.given, "h") ||
        doc_has(self.flags.given, "version")) {
        printf("coracle " CORACLE_VERSION " stands in for %s under envtest; see `coracle envtest --help`\n",
               program);
        return 0;
    }
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    signal(SIGPIPE, SIG_IGN);
    fiber_main(run, &self);
    return self.result;
}
