/* Starts and stops the controllers of controllers.def: gives each a queue, and subscribes its watches. */
#include "controllers/controller.h"

static const ControllerType *const types[] = {
#define CONTROLLER(name) &controller_##name,
#include "controllers/controllers.def"
#undef CONTROLLER
};

struct Controllers {
    ControllersConfig config;
    Controller all[COUNT(types)];
    size_t count;
};

typedef struct {
    Controller *controller;
    Informer *informer;
    WatchFn *changed;
} Subscription;

static void deliver(const Doc *old, const Doc *object, void *data)
{
    Subscription *subscription = data;
    subscription->changed(subscription->controller, old, object);
}

static void subscribe(Controller *c, const Resource *resource, WatchFn *changed)
{
    Informer *informer = informer_for(&c->client, resource);
    if (!changed)
        return;
    Subscription *subscription = g_new(Subscription, 1);
    *subscription = (Subscription){ c, informer, changed };
    g_ptr_array_add(c->subscriptions, subscription);
    informer_subscribe(informer, deliver, subscription);
}

static void unsubscribe(void *data)
{
    Subscription *subscription = data;
    informer_unsubscribe(subscription->informer, deliver, subscription);
    g_free(subscription);
}

static int run(Reconcile *rc, Error *err)
{
    Controller *c = rc->data;
    const ControllerType *type = c->type;
    const Doc *object =
        type->resource ? informer_get(informer_for(rc->client, type->resource), rc->key) : NULL;
    if (object)
        return type->reconcile(rc, object, err);
    g_hash_table_remove(c->notes, rc->key);
    return type->absent ? type->absent(rc, err) : 0;
}

static void controller_start(Controller *c, Connection *connection)
{
    const ControllerType *type = c->type;
    c->client = (Client){ connection, .manager = "kube-controller-manager", .component = type->name };
    c->notes = str_table_new(doc_release);
    c->subscriptions = g_ptr_array_new_with_free_func(unsubscribe);
    c->queue = queue_new(&c->client, type->workers ? type->workers : CONTROLLER_WORKERS, run, c);
    if (type->start)
        type->start(c);
    if (type->resource)
        subscribe(c, type->resource, type->changed ? type->changed : watch_same_key);
    for (const Watch *watch = type->watches; watch && watch->resource; watch++)
        subscribe(c, watch->resource, watch->changed);
}

static void controller_stop(Controller *c)
{
    g_ptr_array_unref(c->subscriptions);
    queue_free(TAKE(c->queue));
    if (c->type->stop)
        c->type->stop(c);
    g_hash_table_unref(c->notes);
}

Controllers *controllers_start(Connection *connection, const ControllersConfig *config)
{
    Controllers *controllers = g_new0(Controllers, 1);
    controllers->config = *config;
    for (size_t i = 0; i < COUNT(types); i++) {
        if (str_among(types[i]->name, config->disabled))
            continue;
        Controller *c = &controllers->all[controllers->count++];
        *c = (Controller){ types[i], &controllers->config };
        controller_start(c, connection);
    }
    return controllers;
}

void controllers_stop(Controllers *controllers)
{
    while (controllers && controllers->count)
        controller_stop(&controllers->all[--controllers->count]);
    g_free(controllers);
}
