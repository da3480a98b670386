/* Controllers and the scheduler against a real API server, with a clock that the tests advance and over a
 * transport whose watches lag, as a remote one's may. */
#include "apiserver/apiserver.h"
#include "base/fs.h"
#include "client/transport.h"
#include "controllers/job.h"
#include "scheduler/scheduler.h"
#include "unit.h"

#define LAG (2 * MILLISECOND)
#define TEMPLATE \
    "template:{metadata:{labels:{app:'a'}}, spec:{restartPolicy:%s, terminationGracePeriodSeconds:0, containers:[{name:'c', image:'i'}]}}"

static struct {
    char *dir;
    Store *store;
    AuthConfig auth;
    ApiConfig config;
    ApiServer *server;
    Client client; /* the tests' own, without lag */
    Connection *lagging;
    Controllers *controllers;
    Scheduler *scheduler;
    size_t pods_made;
} world;

typedef struct {
    Informer *informer;
    ApiWatch *watch;
    Timer *timer;
    GPtrArray *held; /* of {object, deleted, revision} */
} LaggingWatch;

static void hold_change(const Change *change, void *data)
{
    LaggingWatch *w = data;
    g_ptr_array_add(w->held, doc_keep(doc_build("{object:%p, deleted:%p, revision:%ld}",
                                                change->object ? change->object : change->old,
                                                doc_of_bool(!change->object), change->revision)));
    timer_start_by(w->timer, LAG * g_random_int_range(1, 4));
}

static void release_changes(void *data)
{
    LaggingWatch *w = data;
    g_autoptr(GPtrArray) held = w->held;
    w->held = g_ptr_array_new_with_free_func(doc_release);
    for (size_t i = 0; i < held->len; i++)
        informer_deliver(w->informer, doc_get(held->pdata[i], "object"), doc_bool(held->pdata[i], "deleted"),
                         doc_int(held->pdata[i], "revision"));
}

static void *lagging_watch(void *self, const Resource *resource, const char *fields, Informer *informer)
{
    LaggingWatch *w = g_new0(LaggingWatch, 1);
    *w = (LaggingWatch){ informer, NULL, timer_new(release_changes, w),
                         g_ptr_array_new_with_free_func(doc_release) };
    assert_ok(
        apiserver_watch(world.server, &(Request){ VERB_WATCH, resource }, hold_change, w, &w->watch, &err));
    release_changes(w);
    informer_replace(informer, informer_list(informer, NULL), apiserver_revision(world.server));
    return w;
}

static void lagging_unwatch(void *watch)
{
    LaggingWatch *w = watch;
    apiserver_unwatch(w->watch);
    timer_free(w->timer);
    g_ptr_array_unref(w->held);
    g_free(w);
}

static int direct_call(void *self, Request *request, const Doc **ret, Error *err)
{
    world.pods_made +=
        request->verb == VERB_CREATE && request->resource == &res_pods && !request->subresource;
    return apiserver_call(world.server, request, ret, err);
}

static int direct_discover(void *self, ResourceList *ret, Error *err)
{
    return client_discover(&world.client, ret, err);
}

static void free_nothing(void *self)
{
}

static void world_end(void *data)
{
    scheduler_stop(world.scheduler);
    controllers_stop(world.controllers);
    connection_free(world.lagging);
    connection_free(world.client.connection);
    apiserver_free(world.server);
    store_close(world.store);
    tree_remove(AT_FDCWD, world.dir, NULL);
    g_free(world.dir);
}

static void world_begin(void *data)
{
    static const Transport transport = { direct_call, direct_discover, lagging_watch, lagging_unwatch,
                                         free_nothing };
    g_random_set_seed(1);
    world.pods_made = 0;
    world.dir = g_dir_make_tmp("coracle-test-XXXXXX", NULL);
    assert_ok(store_open_sqlite(str_cat(world.dir, "/store"), &world.store, &err));
    world.config = (ApiConfig){
        world.store, &world.auth, "ca", "10.96.0.0/16", "10.240.0.1", 6443, STRINGS("ServiceAccount")
    };
    assert_ok(apiserver_new(&world.config, &world.server, &err));
    world.client = (Client){ connection_new_local(world.server), .manager = "test" };
    world.lagging = connection_new(&transport, NULL);
    world.controllers = controllers_start(world.lagging, &(ControllersConfig){ .pod_cidr = "10.244.0.0/16" });
    world.scheduler = scheduler_start(world.lagging);
}

static int set_up(void **state)
{
    fiber_main(world_begin, NULL);
    return 0;
}

static int tear_down(void **state)
{
    fiber_main(world_end, NULL);
    return 0;
}

#define EVENTUALLY(condition)                       \
    for (int tries = 0; !(condition); tries++) {    \
        if (tries == 10000)                         \
            fail_msg("never true: %s", #condition); \
        fiber_sleep(LAG, NULL);                     \
    }

/* Until some rounds of lag bring no write but our own, each of which waits out any commit before it. */
static void settle(void)
{
    const Doc *marker = object_new(&res_secrets, "default", NULL);
    doc_set_str(&marker, "metadata.generateName", "marker-");
    for (int quiet = 0; quiet < 3;) {
        int64_t before = apiserver_revision(world.server);
        fiber_sleep(4 * LAG, NULL);
        assert_ok(client_create(&world.client, &res_secrets, marker, NULL, &err));
        quiet = apiserver_revision(world.server) == before + 1 ? quiet + 1 : 0;
    }
}

static void pass(Duration time)
{
    settle();
    clock_advance(time);
    settle();
}

static DocList all(const Resource *resource)
{
    return cached_list(&world.client, resource, resource->namespaced ? "default" : NULL);
}

static const Doc *first(const Resource *resource)
{
    return all(resource).len ? all(resource).items[0] : NULL;
}

static void create(const Resource *resource, const char *name, const Doc *fields)
{
    const Doc *object = object_new(resource, resource->namespaced ? "default" : NULL, name);
    doc_overlay(&object, "", fields);
    assert_ok(client_create(&world.client, resource, object, NULL, &err));
}

static void end_pods(const char *phase)
{
    FOR_EACH (old, doc_list_filter(all(&res_pods), pod_is_active)) {
        const Doc *pod = old;
        doc_set_str(&pod, "status.phase", phase);
        assert_ok(client_patch(&world.client, &res_pods, "status", old, pod, NULL, &err));
    }
}

static void create_deployment(int replicas)
{
    create(
        &res_deployments, "web",
        doc_build("{spec:{replicas:%d, selector:{matchLabels:{app:'a'}}," TEMPLATE "}}", replicas, "Always"));
}

TEST(stale_caches_never_make_a_pod_too_many)
{
    create_deployment(40);
    EVENTUALLY(doc_int(first(&res_deployments), "status.replicas") == 40);
    settle();
    assert_int_equal(world.pods_made, 40);
    assert_int_equal(all(&res_replicasets).len, 1);
    assert_ok(client_delete(&world.client, &res_deployments, first(&res_deployments), NULL, &err));
    EVENTUALLY(!all(&res_pods).len && !all(&res_replicasets).len);
}

TEST(a_failing_job_backs_off_and_then_gives_up)
{
    create(&res_jobs, "work", doc_build("{spec:{backoffLimit:2," TEMPLATE "}}", "Never"));
    for (size_t made = 1; made <= 2; made++) {
        EVENTUALLY(all(&res_pods).len == made);
        end_pods("Failed");
        pass((Duration)made * 5 * SECOND);
        assert_int_equal(all(&res_pods).len, made);
        pass((Duration)made * 5 * SECOND);
    }
    EVENTUALLY(all(&res_pods).len == 3);
    end_pods("Failed");
    EVENTUALLY(doc_is(job_ending(first(&res_jobs)), "reason", "BackoffLimitExceeded"));
    assert_int_equal(doc_int(first(&res_jobs), "status.failed"), 3);
}

TEST(an_index_carries_its_failures_to_its_next_pod)
{
    create(&res_jobs, "work",
           doc_build("{spec:{completionMode:'Indexed', completions:1, backoffLimitPerIndex:1," TEMPLATE "}}",
                     "Never"));
    EVENTUALLY(all(&res_pods).len == 1);
    end_pods("Failed");
    pass(10 * SECOND);
    EVENTUALLY(all(&res_pods).len == 2);
    end_pods("Failed");
    EVENTUALLY(doc_is(job_ending(first(&res_jobs)), "reason", "FailedIndexes"));
    assert_int_equal(doc_int(first(&res_jobs), "status.failed"), 2);
}

TEST(a_cron_job_makes_up_only_its_last_missed_run_and_never_overlaps)
{
    pass(HOUR - clock_now() % HOUR + MINUTE);
    create(&res_cronjobs, "hourly",
           doc_build("{spec:{schedule:'0 * * * *', concurrencyPolicy:'Forbid', successfulJobsHistoryLimit:0,"
                     "jobTemplate:{spec:{" TEMPLATE "}}}}",
                     "Never"));
    pass(58 * MINUTE);
    assert_int_equal(all(&res_jobs).len, 0);
    pass(1000 * HOUR + 2 * MINUTE);
    EVENTUALLY(all(&res_pods).len == 1);
    assert_string_equal(meta_name(first(&res_jobs)), strf("hourly-%" PRId64, clock_now() / HOUR * 60));
    pass(HOUR);
    assert_int_equal(all(&res_jobs).len, 1);
    end_pods("Succeeded");
    EVENTUALLY(str_eq(meta_name(first(&res_jobs)), strf("hourly-%" PRId64, clock_now() / HOUR * 60)));
}

TEST(a_silent_node_loses_its_pods_when_their_toleration_runs_out)
{
    create(&res_nodes, "n",
           J("{'status':{'allocatable':{'pods':'1'},'conditions':[{'type':'Ready','status':'True'}]}}"));
    create_deployment(1);
    EVENTUALLY(doc_is(first(&res_pods), "spec.nodeName", "n"));
    const char *name = meta_name(first(&res_pods));
    pass(51 * SECOND);
    EVENTUALLY(doc_find(first(&res_nodes), "spec.taints", "key", "node.kubernetes.io/unreachable"));
    assert_string_equal(doc_str(first(&res_nodes), "spec.podCIDR"), "10.244.255.0/24");
    pass(280 * SECOND);
    assert_string_equal(meta_name(first(&res_pods)), name);
    pass(21 * SECOND);
    EVENTUALLY(!cached_get(&world.client, &res_pods, "default", name));
}

TEST(events_expire_after_an_hour)
{
    create(&res_events, "e", J("{'involvedObject':{'kind':'Pod','namespace':'default','name':'p'}}"));
    pass(59 * MINUTE);
    assert_int_equal(all(&res_events).len, 1);
    pass(2 * MINUTE);
    EVENTUALLY(!all(&res_events).len);
}

TEST(index_sets_merge_and_are_written_as_ranges)
{
    IndexSet set = index_set_parse("1,3-5,x,9-20", 11);
    assert_string_equal(index_set_format(set), "1,3-5,9,10");
    index_set_add(&set, 2);
    index_set_add(&set, 7);
    assert_string_equal(index_set_format(set), "1-5,7,9,10");
    assert_int_equal(index_set_next_gap(set, 1), 6);
    assert_int_equal(index_set_size(set), 8);
}

#define IN_CLUSTER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(stale_caches_never_make_a_pod_too_many),
        IN_CLUSTER(a_failing_job_backs_off_and_then_gives_up),
        IN_CLUSTER(an_index_carries_its_failures_to_its_next_pod),
        IN_CLUSTER(a_cron_job_makes_up_only_its_last_missed_run_and_never_overlaps),
        IN_CLUSTER(a_silent_node_loses_its_pods_when_their_toleration_runs_out),
        IN_CLUSTER(events_expire_after_an_hour),
        cmocka_unit_test(index_sets_merge_and_are_written_as_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
