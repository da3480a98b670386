/* A key has an item for as long as it is waiting, running or due later. Workers are started as there is
 * work and end when there is none, so an idle queue holds no fiber. */
#include "client/queue.h"

#include "client/connection.h"
#include "client/informer.h"

#define FIRST_RETRY (5 * MILLISECOND)
#define LONGEST_RETRY (5 * MINUTE)

typedef struct {
    Queue *queue;
    char *key;
    bool wanted, running;
    Duration retry; /* the last delay after a failure */
    Timer *timer;
    GList link; /* in `waiting` while it is wanted and not running */
} Item;

struct Queue {
    Client client;
    size_t max_workers;
    ReconcileFn *reconcile;
    void *data;
    GHashTable *items;
    GQueue waiting, workers;
    bool synced, starting, stopping;
    Cond idle;
};

static void item_free(void *item)
{
    timer_free(((Item *)item)->timer);
    g_free(item);
}

static Item *item_for(Queue *queue, const char *key)
{
    Item *item = g_hash_table_lookup(queue->items, key);
    if (!item) {
        item = g_new(Item, 1);
        *item = (Item){ queue, g_strdup(key), .link = { item } };
        g_hash_table_insert(queue->items, item->key, item);
    }
    return item;
}

static void retry_later(Item *item, const Error *err)
{
    Queue *queue = item->queue;
    item->retry = CLAMP(2 * item->retry, FIRST_RETRY, LONGEST_RETRY);
    /* Losing a race is routine, and the next run will see what won. */
    bool routine = err->reason == REASON_CONFLICT || err->reason == REASON_NOT_FOUND ||
                   err->reason == REASON_ALREADY_EXISTS;
    if (!queue->stopping && (!routine || item->retry > SECOND || log_debugging()))
        log_warn("%s: %s: %s", str_or(queue->client.component, queue->client.manager), item->key,
                 err->message);
    queue_add_after(queue, item->key, item->retry);
}

static void run(Queue *queue, Item *item)
{
    SCRATCH_SCOPE;
    item->wanted = false;
    item->running = true;
    if (item->timer)
        timer_stop(item->timer);

    Client client = queue->client;
    client.writes = &(WriteLog){ 0 };
    g_auto(Error) err = { 0 };
    if (queue->reconcile(&(Reconcile){ &client, queue, item->key, queue->data }, &err) < 0)
        retry_later(item, &err);
    else
        item->retry = 0;
    write_log_settle(&client);

    item->running = false;
    if (item->wanted)
        g_queue_push_tail_link(&queue->waiting, &item->link);
    else if (!item->timer || !timer_pending(item->timer))
        g_hash_table_remove(queue->items, item->key);
}

static void add_worker(Queue *queue);

/* Each worker calls up one more before it starts on a key, so there are only as many as are left waiting. */
static void work(void *data)
{
    Queue *queue = data;
    queue->synced = queue->synced || informers_wait(&queue->client, FOREVER, NULL) == 0;
    queue->starting = false;
    for (GList *link; !queue->stopping && (link = g_queue_pop_head_link(&queue->waiting)); fiber_pace()) {
        add_worker(queue);
        run(queue, link->data);
    }
    g_queue_remove(&queue->workers, fiber_self());
    cond_broadcast(&queue->idle);
}

static void add_worker(Queue *queue)
{
    if (queue->starting || queue->stopping || !queue->waiting.length ||
        queue->workers.length >= queue->max_workers)
        return;
    queue->starting = true;
    g_queue_push_head(&queue->workers, fiber_start(work, queue));
}

Queue *queue_new(const Client *client, size_t workers, ReconcileFn *reconcile, void *data)
{
    return g_memdup2(&(Queue){ *client, workers, reconcile, data, str_table_new(item_free) }, sizeof(Queue));
}

void queue_free(Queue *queue)
{
    if (!queue)
        return;
    queue->stopping = true;
    for (GList *worker = queue->workers.head; worker; worker = worker->next)
        fiber_cancel(worker->data);
    while (queue->workers.length)
        cond_wait_firmly(&queue->idle);
    g_hash_table_unref(queue->items);
    g_free(queue);
}

static void want(void *data)
{
    Item *item = data;
    if (!item->wanted && !item->running) {
        g_queue_push_tail_link(&item->queue->waiting, &item->link);
        add_worker(item->queue);
    }
    item->wanted = true;
}

void queue_add(Queue *queue, const char *key)
{
    want(item_for(queue, key));
}

void queue_add_after(Queue *queue, const char *key, Duration delay)
{
    Item *item = item_for(queue, key);
    if (!item->timer)
        item->timer = timer_new(want, item);
    timer_start_by(item->timer, delay);
}

void queue_object(const Doc *old, const Doc *object, void *queue)
{
    queue_add(queue, meta_key(object ? object : old));
}
