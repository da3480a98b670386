#include "apiserver/traffic.h"

#include "base/fs.h"
#include "object/status.h"

#include <time.h>

static const size_t limits[LOAD_COUNT] = { [LOAD_REQUEST] = 512, [LOAD_STREAM] = 8192 };
static const double buckets[] = { 0.0001, 0.001, 0.005, 0.025, 0.1, 1, 10 }; /* seconds */

struct Share {
    Traffic *traffic;
    char *user;
    size_t in_flight[LOAD_COUNT];
};

typedef struct {
    uint64_t counts[COUNT(buckets) + 1];
    Duration total;
} Histogram;

struct Traffic {
    GHashTable *shares; /* of the users with something in flight */
    size_t in_flight[LOAD_COUNT];
    GHashTable *answered; /* Prometheus labels -> Histogram */
};

Traffic *traffic_new(void)
{
    return g_memdup2(&(Traffic){ str_table_new(g_free), .answered = str_table_new(g_free) }, sizeof(Traffic));
}

void traffic_free(Traffic *traffic)
{
    g_hash_table_unref(traffic->shares);
    g_hash_table_unref(traffic->answered);
    g_free(traffic);
}

Share *traffic_enter(Traffic *traffic, const User *user, Load load, Error *err)
{
    Share *share = g_hash_table_lookup(traffic->shares, user->name);
    if (!share) {
        share = g_memdup2(&(Share){ traffic, g_strdup(user->name) }, sizeof(Share));
        g_hash_table_insert(traffic->shares, share->user, share);
    }
    if (share->in_flight[load] == limits[load]) {
        error_set(err, REASON_TOO_MANY_REQUESTS, "Too many requests, please try again later.");
        error_with_status(err, doc_build("{details:{retryAfterSeconds:1}}"));
        return NULL;
    }
    share->in_flight[load]++;
    traffic->in_flight[load]++;
    return share;
}

void traffic_leave(Share *share, Load load)
{
    share->traffic->in_flight[load]--;
    if (!--share->in_flight[load] && !share->in_flight[!load])
        g_hash_table_remove(share->traffic->shares, share->user);
}

/* Verbs are ours and resources' names are DNS labels, so nothing here needs escaping. */
void traffic_record(Traffic *traffic, const char *verb, const Kind *kind, int64_t status, Duration took)
{
    char *method = str_copy(verb);
    for (char *c = method; *c; c++)
        *c = g_ascii_toupper(*c);
    const char *labels =
        str_cat("code=\"", str_from_int(status), "\",group=\"", kind ? kind->resource->group : "",
                "\",resource=\"", kind ? kind->resource->plural : "", "\",verb=\"", method, "\"");
    Histogram *histogram = g_hash_table_lookup(traffic->answered, labels);
    if (!histogram)
        g_hash_table_insert(traffic->answered, g_strdup(labels), histogram = g_new0(Histogram, 1));
    size_t bucket = 0;
    while (bucket < COUNT(buckets) && (double)took > buckets[bucket] * SECOND)
        bucket++;
    histogram->counts[bucket]++;
    histogram->total += took;
}

static void begin_metric(GString *out, const char *name, const char *type, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_metric(GString *out, const char *name, const char *type, const char *help, double value)
{
    begin_metric(out, name, type, help);
    g_string_append_printf(out, "%s %.15g\n", name, value);
}

static void write_requests(GString *out, GHashTable *answered)
{
    GString *totals = scratch_buffer();
    const char *name = "apiserver_request_duration_seconds";
    begin_metric(totals, "apiserver_request_total", "counter", "Requests answered.");
    begin_metric(out, name, "histogram", "Time to answer a request, or to begin a watch.");
    STR_EACH (labels, str_list_sorted(str_table_keys(answered))) {
        const Histogram *histogram = g_hash_table_lookup(answered, labels);
        uint64_t count = 0;
        for (size_t i = 0; i < COUNT(histogram->counts); i++)
            g_string_append_printf(out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, labels,
                                   i < COUNT(buckets) ? strf("%g", buckets[i]) : "+Inf",
                                   count += histogram->counts[i]);
        g_string_append_printf(out, "%s_sum{%s} %.6f\n%s_count{%s} %" PRIu64 "\n", name, labels,
                               (double)histogram->total / SECOND, name, labels, count);
        g_string_append_printf(totals, "apiserver_request_total{%s} %" PRIu64 "\n", labels, count);
    }
    g_string_append(out, totals->str);
}

static void write_objects(GString *out, Store *store)
{
    StrList lines = { 0 };
    KindList kinds = registry_list();
    for (size_t i = 0; i < kinds.len; i++) {
        const Resource *resource = kind_storage(kinds.items[i]);
        if (!(kinds.items[i]->flags & KIND_VIRTUAL))
            str_list_add(&lines, strf("apiserver_storage_objects{resource=\"%s\"} %zu\n",
                                      resource_name(resource), store_count(store, resource)));
    }
    begin_metric(out, "apiserver_storage_objects", "gauge", "Objects stored.");
    g_string_append(out, str_join(str_list_sorted(lines), ""));
}

static int write_process(GString *out, Error *err)
{
    Bytes sizes;
    StrList descriptors;
    if (file_read(AT_FDCWD, "/proc/self/statm", KIB, &sizes, err) < 0 ||
        dir_list(AT_FDCWD, "/proc/self/fd", &descriptors, err) < 0)
        return -1;
    write_metric(out, "process_cpu_seconds_total", "counter", "Processor time used.",
                 (double)clock() / CLOCKS_PER_SEC);
    write_metric(out, "process_open_fds", "gauge", "Open file descriptors.", (double)descriptors.len);
    write_metric(out, "process_resident_memory_bytes", "gauge", "Resident memory.",
                 g_ascii_strtod(strchr(sizes.data, ' '), NULL) * getpagesize());
    return 0;
}

int serve_prometheus(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    GString *out = scratch_buffer();
    const Traffic *traffic = server->traffic;
    write_metric(out, "apiserver_current_inflight_requests", "gauge", "Requests being answered.",
                 (double)traffic->in_flight[LOAD_REQUEST]);
    write_metric(out, "apiserver_longrunning_requests", "gauge", "Open watches and other streams.",
                 (double)traffic->in_flight[LOAD_STREAM]);
    write_requests(out, traffic->answered);
    write_objects(out, server->store);
    write_metric(out, "coracle_document_nodes", "gauge",
                 "Distinct values that all objects in memory are made of.", (double)doc_kept_count());
    write_metric(out, "coracle_store_revision", "gauge", "The latest resourceVersion.",
                 (double)store_revision(server->store));
    if (write_process(out, err) < 0)
        return -1;
    http_reply(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", bytes_in(out));
    return 0;
}
