/* Turns pods' use of a resource into a number of replicas. A pod with no usable reading is assumed to argue
 * against the change that the others call for. */
#include "controllers/autoscaler.h"

#include "object/quantity.h"

#include <math.h>

#define TOLERANCE 0.1

/* Thousandths, over a number of pods. */
typedef struct {
    double usage, requests, pods;
} Sum;

typedef struct {
    const char *resource, *container;
    bool utilization;
    double target; /* a fraction of requests, or thousandths for each pod */
    Sum measured, missing, unready;
} Gauge;

/* The sum over the containers that count; -1 if one has no figure, and then *ret_lacking names it. */
static double total(const Gauge *g, DocList containers, const char *path, const char **ret_lacking)
{
    double sum = -1;
    FOR_EACH (container, containers) {
        if (*g->container && !doc_is(container, "name", g->container))
            continue;
        const Doc *figure = doc_member(doc_get(container, path), g->resource);
        *ret_lacking = doc_str(container, "name");
        if (!figure)
            return -1;
        sum = MAX(sum, 0) + (double)quantity_millis(quantity_of(figure));
    }
    return sum;
}

static int add_pod(Gauge *g, const Doc *pod, const Doc *reading, Error *err)
{
    DocList containers = doc_list_filter(doc_items(pod, "spec.initContainers"), container_is_sidecar);
    doc_list_extend(&containers, doc_items(pod, "spec.containers"));
    if (!*g->container && doc_member(doc_get(pod, "spec.resources.requests"), g->resource))
        containers = doc_items(doc_build("[%p]", doc_get(pod, "spec")), "");
    const char *lacking = g->container;
    double requests = total(g, containers, "resources.requests", &lacking);
    if (g->utilization && requests <= 0)
        return error_set(err, REASON_INVALID, "missing request for %s in container %s of Pod %s", g->resource,
                         lacking, meta_name(pod));

    double usage = total(g, doc_items(reading, "containers"), "usage", &lacking);
    /* A starting pod's use of CPU says nothing about its load. */
    bool starting = doc_is(pod, "status.phase", "Pending") ||
                    (usage >= 0 && str_eq(g->resource, "cpu") && !pod_is_ready(pod));
    Sum *sum = starting ? &g->unready : usage < 0 ? &g->missing : &g->measured;
    *sum = (Sum){ sum->usage + MAX(usage, 0), sum->requests + requests, sum->pods + 1 };
    return 0;
}

static double ratio_of(const Gauge *g, Sum sum)
{
    return (g->utilization ? floor(100 * sum.usage / sum.requests) / 100 : sum.usage / sum.pods) / g->target;
}

static int64_t replicas_for(const Gauge *g, int64_t current)
{
    Sum sum = g->measured;
    double first = ratio_of(g, sum);
    sum.requests += g->missing.requests + (first > 1 ? g->unready.requests : 0);
    sum.pods += g->missing.pods + (first > 1 ? g->unready.pods : 0);
    if (first < 1)
        sum.usage += g->utilization ? g->missing.requests * MAX(g->target, 1) : g->missing.pods * g->target;

    double ratio = ratio_of(g, sum), wanted = MIN(ceil(ratio * sum.pods - 1e-9), INT32_MAX);
    if (fabs(ratio - 1) <= TOLERANCE + 1e-9 || (ratio > 1) != (first > 1))
        return current;
    bool assumed = sum.pods > g->measured.pods;
    return assumed && (ratio > 1) != (wanted > (double)current) ? current : (int64_t)wanted;
}

static int measure(const Client *client, Gauge *g, const char *ns, const char *selector_text, Error *err)
{
    const Doc *selector, *list;
    if (selector_parse(selector_text, &selector, err) < 0)
        return -1;
    if (client_call(client,
                    &(Request){ VERB_LIST, &res_podmetrics, .ns = ns, .label_selector = selector_text },
                    &list, err) < 0)
        return error_wrap(
            err, "unable to get metrics for resource %s: unable to fetch metrics from resource metrics API",
            g->resource);
    if (!doc_len(list, "items"))
        return error_set(
            err, REASON_UNAVAILABLE,
            "unable to get metrics for resource %s: no metrics returned from resource metrics API",
            g->resource);
    g_autoptr(GHashTable) readings = str_table_new(NULL);
    DOC_EACH (reading, list, "items")
        g_hash_table_insert(readings, g_strdup(meta_name(reading)), (void *)reading);
    FOR_EACH (pod, doc_list_filter(cached_selected(client, &res_pods, ns, selector), pod_is_active))
        if (add_pod(g, pod, g_hash_table_lookup(readings, meta_name(pod)), err) < 0)
            return -1;
    return g->measured.pods > 0
               ? 0
               : error_set(err, REASON_UNAVAILABLE,
                           "did not receive metrics for targeted pods (pods might be unready)");
}

int autoscaler_propose(const Client *client, const Doc *autoscaler, const Doc *metric, const Doc *scale,
                       Proposal *ret, Error *err)
{
    const char *type = doc_str(metric, "type");
    if (!str_in(type, "Resource", "ContainerResource"))
        return error_set(err, REASON_INVALID, "metrics of type %s are not supported", type);
    const char *field = str_eq(type, "Resource") ? "resource" : "containerResource";
    const Doc *source = doc_member(metric, field), *average = doc_get(source, "target.averageValue");
    Gauge g = { doc_str(source, "name"), doc_str(source, "container"), !average,
                average ? (double)quantity_millis(quantity_of(average))
                        : doc_float(source, "target.averageUtilization") / 100 };
    if (g.target <= 0)
        return error_set(
            err, REASON_INVALID,
            "invalid resource metric source: neither an average utilization target nor an average value (usage) target was set");
    if (measure(client, &g, meta_namespace(autoscaler), doc_str(scale, "status.selector"), err) < 0)
        return error_wrap(err, "failed to get %s %s", g.resource, g.utilization ? "utilization" : "usage");

    Quantity mean = quantity_from_millis((int64_t)(g.measured.usage / g.measured.pods), QUANTITY_DECIMAL);
    const Doc *percent =
        g.utilization ? doc_of_int((int64_t)MIN(100 * g.measured.usage / g.measured.requests, INT32_MAX))
                      : NULL;
    *ret = (Proposal){
        replicas_for(&g, doc_int(scale, "spec.replicas")),
        str_cat(g.resource, *g.container ? " container" : "", " resource",
                g.utilization ? " utilization (percentage of request)" : ""),
        doc_build("{type:%s, %s:{name:%s, container:%s, current:{averageValue:%p, averageUtilization:%p}}}",
                  type, field, g.resource, str_or(g.container, NULL), doc_of_quantity(mean), percent),
    };
    return 0;
}
