/* What the node and its containers use. Nothing is measured until someone asks. A rate takes two readings,
 * so the first request after a quiet spell waits a moment for the second. */
#include "doc/json.h"
#include "node/internal.h"

#define WINDOW_SHORTEST (500 * MILLISECOND)
#define WINDOW_LONGEST MINUTE

/* Returns whether there is a rate. */
static bool measure(Sample *sample, const CgroupTree *tree, const char *cgroup)
{
    SCRATCH_SCOPE;
    Duration now = clock_monotonic(), window = now - sample->at;
    CgroupUsage usage;
    if (sample->at && window < WINDOW_SHORTEST)
        return sample->window > 0;
    if (cgroup_usage(tree, cgroup, &usage, NULL) < 0)
        return true; /* waiting would not help */
    bool recent = sample->at && window <= WINDOW_LONGEST;
    int64_t nanocores =
        recent ? (int64_t)((double)MAX(usage.cpu - sample->cpu, 0) * SECOND / (double)window) : 0;
    *sample = (Sample){ now, usage.cpu, recent ? window : 0, nanocores, usage.working_set };
    return recent;
}

static bool measure_all(Node *node)
{
    bool complete = measure(&node->sample, node->cgroups, node->config.name);
    for (Pod **pod = node_pods(node); *pod; pod++) {
        CONTAINER_EACH(container, *pod)
        {
            if (container_is_running(container) &&
                !measure(&container->sample, node->cgroups, container_bundle(container).cgroup))
                complete = false;
        }
    }
    return complete;
}

/* With the members of upstream's summary, and the window of the rate. */
static const Doc *sample_stats(const Sample *sample, const char *name_key, const char *name)
{
    const Doc *time = doc_of_time(clock_now() - (clock_monotonic() - sample->at));
    if (!sample->window)
        return NULL;
    return doc_build(
        "{%s:%s, cpu:{time:%p, usageNanoCores:%ld, usageCoreNanoSeconds:%ld, window:%s}, memory:{time:%p, workingSetBytes:%ld}}",
        name_key, name, time, sample->nanocores, sample->cpu,
        duration_format(sample->window / MILLISECOND * MILLISECOND), time, sample->working_set);
}

static int summarize(Node *node, const Doc **ret, Error *err)
{
    if (!measure_all(node) && fiber_sleep(WINDOW_SHORTEST + 10 * MILLISECOND, err) < 0)
        return -1;
    measure_all(node);
    DocList pods = { 0 };
    for (Pod **pod = node_pods(node); *pod; pod++) {
        DocList containers = { 0 };
        CONTAINER_EACH(container, *pod)
        doc_list_add(&containers, sample_stats(&container->sample, "name", container->name));
        if (containers.len)
            doc_list_add(&pods, doc_build("{podRef:{name:%s, namespace:%s, uid:%s}, containers:%p}",
                                          meta_name((*pod)->object), meta_namespace((*pod)->object),
                                          (*pod)->uid, doc_of_list(containers)));
    }
    *ret = doc_build("{node:%p, pods:%p}", sample_stats(&node->sample, "nodeName", node->config.name),
                     doc_of_list(pods));
    return 0;
}

int serve_summary(HttpExchange *exchange, Node *node, Error *err)
{
    const Doc *summary;
    if (summarize(node, &summary, err) < 0)
        return -1;
    http_reply(exchange, 200, "application/json", bytes_of(json_text(summary)));
    return 0;
}

static const struct {
    const char *suffix, *type, *path;
    double unit;
} series[] = {
    { "cpu_usage_seconds_total", "counter", "cpu.usageCoreNanoSeconds", SECOND },
    { "memory_working_set_bytes", "gauge", "memory.workingSetBytes", 1 },
};

static void write_point(GString *out, size_t i, const char *subject, const char *labels, const Doc *stats)
{
    if (stats)
        g_string_append_printf(out, "%s_%s%s %.15g %" PRId64 "\n", subject, series[i].suffix, labels,
                               doc_float(stats, series[i].path) / series[i].unit,
                               doc_time(stats, "cpu.time") / MILLISECOND);
}

/* In Prometheus' format. The names in the labels are DNS names, which need no escaping. */
int serve_resource_metrics(HttpExchange *exchange, Node *node, Error *err)
{
    const Doc *summary;
    if (summarize(node, &summary, err) < 0)
        return -1;
    GString *out = scratch_buffer();
    for (size_t i = 0; i < COUNT(series); i++) {
        g_string_append_printf(out, "# TYPE node_%s %s\n", series[i].suffix, series[i].type);
        write_point(out, i, "node", "", doc_get(summary, "node"));
        g_string_append_printf(out, "# TYPE container_%s %s\n", series[i].suffix, series[i].type);
        DOC_EACH (pod, summary, "pods") {
            DOC_EACH (container, pod, "containers")
                write_point(out, i, "container",
                            strf("{container=\"%s\",namespace=\"%s\",pod=\"%s\"}", doc_str(container, "name"),
                                 doc_str(pod, "podRef.namespace"), doc_str(pod, "podRef.name")),
                            container);
        }
    }
    http_reply(exchange, 200, "text/plain; version=0.0.4", bytes_in(out));
    return 0;
}
