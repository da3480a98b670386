#include "unit.h"

#include "base/fs.h"
#include "object/meta.h"
#include "store/store.h"

static char *directory;
static Store *store;

static void reopen(void)
{
    store_close(store);
    assert_ok(store_open_sqlite(str_cat(directory, "/store.db"), &store, &err));
}

static int make_directory(void **state)
{
    directory = g_dir_make_tmp(NULL, NULL);
    reopen();
    return 0;
}

static int remove_directory(void **state)
{
    store_close(TAKE(store));
    int result = tree_remove(AT_FDCWD, directory, NULL);
    g_free(directory);
    return result;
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
    int64_t last = meta_revision(put("lease", 2, WRITE_VOLATILE));
    reopen();
    assert_int_equal(store_count(store, &res_configmaps), 2);
    assert_ptr_equal(get("settled"), settled);
    assert_ptr_equal(get("lease"), lease);
    assert_true(meta_revision(put("new", 1, WRITE_DURABLE)) > last);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_restart_keeps_durable_writes_and_reuses_no_revision, make_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(of_racing_writes_one_wins_and_is_visible_to_the_losers,
                                        make_directory, remove_directory),
        cmocka_unit_test_setup_teardown(pages_of_the_past_are_what_a_list_gave_then, make_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(history_expires_by_age, make_directory, remove_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
