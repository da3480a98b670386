/* The etcd backend. Memory is a mirror that one watch keeps up, so this server's own writes reach it the
 * same way as those of other servers, in etcd's order and with etcd's revisions. To read what is latest, we
 * ask etcd for its revision and wait until the mirror has reached it. The watch covers all keys, ours or
 * not, so that it reaches every revision. */
#include "doc/json.h"
#include "object/meta.h"
#include "store/backend.h"
#include "store/etcd_client.h"

#define OBJECTS "/coracle/objects/" /* then RESOURCE/KEY */
#define FORMAT_KEY "/coracle/format"
#define FORMAT_VERSION "1"

#define MAX_LAG SECOND /* after which the watch is taken for dead */
#define MIRROR_TIMEOUT (8 * SECOND)
#define PROBE_PERIOD (2 * SECOND)
#define COMPACT_PERIOD (5 * MINUTE)
#define RETRY_DELAY (100 * MILLISECOND)

typedef struct {
    Store *store;
    EtcdClient *client;
    int64_t seen;
    Duration seen_at;
    Cond advanced;

    Fiber *follower, *prober, *asker;
    bool closing, reloading;
    Cond ended;

    /* Readers that come together share one question to etcd. */
    uint64_t rounds_begun, rounds_ended, rounds_wanted;
    Error round_error;
    Cond answered;
} Etcd;

static int read_pair(Etcd *e, const EtcdPair *pair, Collection **ret_collection, const char **ret_key,
                     const Doc **ret, Error *err)
{
    const char *resource;
    str_cut(pair->key + strlen(OBJECTS), "/", &resource, ret_key);
    *ret_collection = store_collection(e->store, resource);
    *ret = NULL;
    if (pair->deleted)
        return 0;
    if (json_parse(pair->value, ret, NULL) < 0 || !str_eq(meta_key(*ret), *ret_key))
        return error_set(err, REASON_INTERNAL, "etcd's key %s is not an object", str_quote(pair->key));
    *ret = store_stamp(*ret, pair->revision);
    return 0;
}

static void advance(Etcd *e, int64_t revision)
{
    e->seen = revision;
    e->seen_at = clock_monotonic();
    store_advance(e->store, revision);
    cond_broadcast(&e->advanced);
}

static int on_change(const EtcdPair *pair, void *self, Error *err)
{
    SCRATCH_SCOPE;
    Etcd *e = self;
    Collection *collection;
    const char *key;
    const Doc *object;
    if (str_starts(pair->key, OBJECTS)) {
        if (read_pair(e, pair, &collection, &key, &object, err) < 0)
            return -1;
        if (object || object_map_get(collection->objects, key))
            store_apply(e->store, collection, key, object, pair->revision, pair->value.len);
    }
    advance(e, pair->revision);
    return 0;
}

static int load_pair(const EtcdPair *pair, void *self, Error *err)
{
    Collection *collection;
    const char *key;
    const Doc *object;
    if (read_pair(self, pair, &collection, &key, &object, err) < 0)
        return -1;
    object_map_set(collection->objects, key, object);
    return 0;
}

/* A store with all that etcd has now, and no backend. */
static int load(EtcdClient *client, Store **ret, Error *err)
{
    static const Backend none = { 0 };
    int64_t revision;
    if (etcd_revision(client, &revision, err) < 0)
        return -1;
    Etcd loader = { store_new(&none, NULL, revision) };
    if (etcd_scan(client, OBJECTS, revision, load_pair, &loader, err) < 0) {
        store_close(loader.store);
        return -1;
    }
    *ret = loader.store;
    return 0;
}

/* At the start, and whenever the changes that we missed have been compacted. */
static int reload(Etcd *e, Error *err)
{
    Store *latest = NULL;
    e->reloading = true;
    int result = load(e->client, &latest, err);
    e->reloading = false;
    if (result < 0)
        return -1;
    store_become(e->store, latest);
    advance(e, store_revision(latest));
    store_close(latest);
    return 0;
}

static void follow(void *self)
{
    Etcd *e = self;
    g_auto(Error) err = { 0 };
    etcd_follow(e->client, e->seen, on_change, e, &err);
    if (err.reason == REASON_EXPIRED && reload(e, &err) == 0)
        error_clear(&err);
    if (err.message && !fiber_cancelled()) {
        log_warn("store: %s", err.message);
        fiber_sleep(RETRY_DELAY, NULL);
    }
    e->follower = e->closing ? NULL : fiber_start(follow, e);
    cond_broadcast(&e->ended);
}

/* A member that is cut off from the others leaves its watches open and silent. */
static int wait_for(Etcd *e, int64_t revision, Error *err)
{
    for (Duration start = clock_monotonic(); e->seen < revision;) {
        if (fiber_cancelled() || clock_monotonic() - start > MIRROR_TIMEOUT)
            return error_set(err, REASON_TIMEOUT, "this server has not caught up with etcd");
        if (cond_wait(&e->advanced, MAX_LAG, NULL) < 0 && clock_monotonic() - e->seen_at > MAX_LAG &&
            e->follower && !e->reloading && !fiber_cancelled()) {
            e->seen_at = clock_monotonic();
            fiber_cancel(e->follower);
        }
    }
    return 0;
}

static void ask(void *self)
{
    Etcd *e = self;
    while (e->rounds_begun < e->rounds_wanted) {
        e->rounds_begun++;
        g_auto(Error) err = { 0 };
        int64_t revision;
        if (etcd_revision(e->client, &revision, &err) == 0)
            wait_for(e, revision, &err);
        error_copy(&e->round_error, &err);
        e->rounds_ended++;
        cond_broadcast(&e->answered);
    }
    e->asker = NULL;
    cond_broadcast(&e->ended);
}

/* A question that is already under way may have been answered before the caller's own last write. */
static int etcd_catch_up(void *self, Error *err)
{
    Etcd *e = self;
    uint64_t round = e->rounds_wanted = e->rounds_begun + 1;
    if (!e->asker)
        e->asker = fiber_start(ask, e);
    while (e->rounds_ended < round)
        if (cond_wait(&e->answered, FOREVER, err) < 0)
            return -1;
    return e->round_error.message ? error_copy(err, &e->round_error) : 0;
}

/* Notices a dead watch while nobody reads, and keeps etcd's history short. */
static void probe(void *self)
{
    Etcd *e = self;
    int64_t mark = 0;
    for (Duration compact_at = 0; fiber_sleep(PROBE_PERIOD, NULL) == 0;) {
        if (etcd_catch_up(e, NULL) < 0 || clock_monotonic() < compact_at)
            continue;
        g_auto(Error) overtaken = { 0 }; /* by another server, most likely */
        if (mark)
            etcd_compact(e->client, mark, &overtaken);
        mark = e->seen;
        compact_at = clock_monotonic() + COMPACT_PERIOD;
    }
    e->prober = NULL;
    cond_broadcast(&e->ended);
}

static int etcd_write(void *self, const StoreWrite *write, const Doc **ret, int64_t *ret_revision, Error *err)
{
    Etcd *e = self;
    const char *key = str_cat(OBJECTS, write->collection->name, "/", write->key);
    Bytes value = write->object ? bytes_of(json_text(store_unstamp(write->object))) : (Bytes){ 0 };
    g_auto(Error) failure = { 0 };
    int swapped = etcd_swap(e->client, key, meta_revision(write->old), value, ret_revision, &failure);
    if (swapped < 0)
        return error_set(err, REASON_UNAVAILABLE, "etcd did not confirm the write: %s", failure.message);
    if (wait_for(e, *ret_revision, err) < 0)
        return -1;
    if (!swapped)
        return error_set(err, REASON_CONFLICT, "%s has changed", key);
    *ret = write->object ? doc_hold(store_stamp(write->object, *ret_revision)) : NULL;
    return 0;
}

static void etcd_close(void *self)
{
    Etcd *e = self;
    e->closing = true;
    for (Fiber *fiber; (fiber = e->prober ? e->prober : e->asker ? e->asker : e->follower);) {
        fiber_cancel(fiber);
        cond_wait_firmly(&e->ended);
    }
    etcd_client_free(e->client);
    error_clear(&e->round_error);
    g_free(e);
}

static int check_version(const EtcdPair *pair, void *data, Error *err)
{
    const char *version = str_copy_n(pair->value.data, pair->value.len);
    if (str_eq(pair->key, FORMAT_KEY) && !str_eq(version, FORMAT_VERSION))
        return error_set(err, REASON_INTERNAL,
                         "it has format %s, and this coracle reads format " FORMAT_VERSION
                         "; use a newer one",
                         str_printable(version));
    return 0;
}

static int check_format(EtcdClient *client, Error *err)
{
    g_auto(Error) failure = { 0 };
    int64_t revision;
    if (etcd_revision(client, &revision, &failure) < 0 ||
        etcd_swap(client, FORMAT_KEY, 0, bytes_of(FORMAT_VERSION), &revision, &failure) < 0)
        return error_copy(err, &failure);
    return etcd_scan(client, FORMAT_KEY, revision, check_version, NULL, err);
}

int store_open_etcd(const EtcdConfig *config, Store **ret, Error *err)
{
    static const Backend backend = { etcd_write, etcd_catch_up, etcd_close };
    Etcd *e = g_new0(Etcd, 1);
    e->store = store_new(&backend, e, 0);
    if (etcd_client_new(config, &e->client, err) < 0 || check_format(e->client, err) < 0 ||
        reload(e, err) < 0) {
        store_close(e->store);
        return error_wrap(err, "open the store in etcd");
    }
    e->follower = fiber_start(follow, e);
    e->prober = fiber_start(probe, e);
    *ret = e->store;
    return 0;
}
