#include "unit.h"

#include "base/fs.h"
#include "base/process.h"
#include "net/socket.h"
#include "object/meta.h"
#include "store/store.h"

/* Each test runs on SQLite, and then on an etcd of its own. */
static char *directory, *etcd_url;
static int etcd = -1;
static Store *store;

static int open_store(Store **ret, Error *err)
{
    if (!etcd_url)
        return store_open_sqlite(str_cat(directory, "/store.db"), ret, err);
    return store_open_etcd(&(EtcdConfig){ str_split(str_cat("http://127.0.0.1:1,", etcd_url), ",") }, ret,
                           err);
}

static void reopen(void *data)
{
    store_close(TAKE(store));
    /* etcd takes a moment to listen. */
    for (int tries = 0; etcd_url && tries < 1000 && open_store(&store, NULL) < 0; tries++)
        fiber_sleep(20 * MILLISECOND, NULL);
    if (!store)
        assert_ok(open_store(&store, &err));
}

static int on_sqlite(void **state)
{
    directory = g_dir_make_tmp(NULL, NULL);
    fiber_main(reopen, NULL);
    return 0;
}

static const char *free_url(void)
{
    AUTO_FD int fd = socket_listen(NETWORK_OWN, "127.0.0.1", 0, NULL);
    return strf("http://127.0.0.1:%d", socket_port(fd));
}

static int on_etcd(void **state)
{
    directory = g_dir_make_tmp(NULL, NULL);
    etcd_url = g_strdup(free_url());
    const char *const *argv = STRINGS("etcd", "--data-dir", directory, "--listen-client-urls", etcd_url,
                                      "--advertise-client-urls", etcd_url, "--listen-peer-urls", free_url(),
                                      "--heartbeat-interval=10", "--election-timeout=50");
    assert_ok(etcd = process_start(&(ProcessSpec){ argv }, NULL, &err));
    fiber_main(reopen, NULL);
    return 0;
}

static void stop(void *data)
{
    store_close(TAKE(store));
    if (etcd >= 0)
        process_kill(etcd);
    fd_close(&etcd);
    assert_ok(tree_remove(AT_FDCWD, directory, &err));
    g_free(directory);
    g_free(TAKE(etcd_url));
}

static int tear_down(void **state)
{
    fiber_main(stop, NULL);
    return 0;
}

static const Doc *get(const char *name)
{
    return store_get(store, &res_configmaps, "ns", name);
}

/* A negative value deletes. */
static const Doc *put(const char *name, int value, WriteMode mode)
{
    const Doc *object = object_new(&res_configmaps, "ns", name);
    doc_set_int(&object, "value", value);
    assert_ok(store_write(store, &res_configmaps, get(name), value < 0 ? NULL : object, mode, &object, &err));
    return object;
}

TEST(a_restart_keeps_durable_writes_and_reuses_no_revision)
{
    put("gone", 1, WRITE_DURABLE);
    put("gone", -1, WRITE_DURABLE);
    put("settled", 1, WRITE_DURABLE);
    put("settled", 2, WRITE_VOLATILE);
    const Doc *settled = put("settled", 3, WRITE_DURABLE), *lease = put("lease", 1, WRITE_DURABLE);
    const Doc *renewed = put("lease", 2, WRITE_VOLATILE);
    reopen(NULL);
    assert_int_equal(store_count(store, &res_configmaps), 2);
    assert_ptr_equal(get("settled"), settled);
    assert_ptr_equal(get("lease"), etcd_url ? renewed : lease);
    assert_true(meta_revision(put("new", 1, WRITE_DURABLE)) > meta_revision(renewed));
}

static int increment(size_t index, void *data, Error *err)
{
    for (;;) {
        const Doc *old = get("counter"), *object = old;
        doc_set_int(&object, "value", doc_int(old, "value") + 1);
        if (store_write(store, &res_configmaps, old, object, WRITE_DURABLE, NULL, err) == 0)
            return 0;
        assert_int_equal(err->reason, REASON_CONFLICT);
        assert_true(meta_revision(get("counter")) > meta_revision(old));
    }
}

TEST(of_racing_writes_one_wins_and_is_visible_to_the_losers)
{
    put("counter", 0, WRITE_DURABLE);
    assert_ok(fiber_parallel(20, increment, NULL, &err));
    assert_int_equal(doc_int(get("counter"), "value"), 20);
}

static DocList pages_at(int64_t revision)
{
    StoreQuery query = { .ns = "ns", .revision = revision, .limit = 3 };
    DocList all = { 0 }, page;
    for (size_t remaining = 1; remaining; query.after = all.len ? meta_key(all.items[all.len - 1]) : NULL) {
        assert_ok(store_query(store, &res_configmaps, &query, &page, &remaining, &err));
        doc_list_extend(&all, page);
    }
    return all;
}

TEST(pages_of_the_past_are_what_a_list_gave_then)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(7);
    struct {
        int64_t revision;
        const Doc *objects;
    } seen[80];
    for (size_t i = 0; i < COUNT(seen); i++) {
        const char *name = strf("n%d", g_rand_int_range(rand, 0, 12));
        put(name, get(name) && g_rand_boolean(rand) ? -1 : (int)i, WRITE_DURABLE);
        seen[i].revision = store_revision(store);
        seen[i].objects = doc_of_list(store_list(store, &res_configmaps, "ns"));
    }
    for (size_t i = 0; i < COUNT(seen); i++)
        assert_true(doc_equal(doc_of_list(pages_at(seen[i].revision)), seen[i].objects));
}

static void count_change(const Change *change, void *count)
{
    ++*(int *)count;
}

TEST(history_expires_by_age)
{
    int64_t first = meta_revision(put("a", 1, WRITE_DURABLE)),
            second = meta_revision(put("a", 2, WRITE_DURABLE));
    clock_advance(6 * MINUTE);
    put("a", 3, WRITE_DURABLE);
    int count = 0;
    assert_fails(store_replay(store, &res_configmaps, first, count_change, &count, &err), REASON_EXPIRED,
                 "too old");
    assert_ok(store_replay(store, &res_configmaps, second, count_change, &count, &err));
    assert_int_equal(count, 1);
}

TEST(a_second_server_reads_what_the_first_has_written)
{
    Store *second = NULL;
    assert_ok(open_store(&second, &err));
    for (int i = 0; i < 20; i++) {
        const Doc *written = put("a", i, WRITE_DURABLE);
        assert_ok(store_catch_up(second, &err));
        assert_ptr_equal(store_get(second, &res_configmaps, "ns", "a"), written);
    }
    store_close(second);
}

TEST(a_cluster_is_copied_only_into_an_empty_store)
{
    Store *file = NULL;
    assert_ok(store_open_sqlite(str_cat(directory, "/old.db"), &file, &err));
    assert_ok(store_write(file, &res_configmaps, NULL, object_new(&res_configmaps, "ns", "a"), WRITE_DURABLE,
                          NULL, &err));
    assert_ok(store_copy(file, store, &err));
    assert_string_equal(meta_name(get("a")), "a");
    assert_fails(store_copy(file, store, &err), REASON_ALREADY_EXISTS, "already holds");
    store_close(file);
}

#define ON(backend, test)                            \
    {                                                \
#test " " #backend, test, backend, tear_down \
    }
#define ON_BOTH(test) ON(on_sqlite, test), ON(on_etcd, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(a_restart_keeps_durable_writes_and_reuses_no_revision),
        ON_BOTH(of_racing_writes_one_wins_and_is_visible_to_the_losers),
        ON_BOTH(pages_of_the_past_are_what_a_list_gave_then),
        ON_BOTH(history_expires_by_age),
        ON_BOTH(a_cluster_is_copied_only_into_an_empty_store),
        ON(on_etcd, a_second_server_reads_what_the_first_has_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
