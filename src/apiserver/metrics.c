/* Resource metrics. Nothing is collected or kept here: each request asks the nodes concerned for their
 * summaries, all at once. What a node does not report is left out, as metrics-server does. */
#include "apiserver/metrics.h"

#include "apiserver/pipeline.h"
#include "apiserver/streams.h"
#include "doc/json.h"
#include "object/pod.h"
#include "object/quantity.h"

#define SUMMARY_MAX (16 * MIB)
#define SUMMARY_TIMEOUT (10 * SECOND)
/* Upstream's kubelet does not say over how long it measured; this is how often it does. */
#define USUAL_WINDOW "10s"

static const Doc *total_usage(const Doc *pod, const char *resource)
{
    const Doc *sum = NULL;
    DOC_EACH (container, pod, "containers")
        sum = resources_add(sum, doc_get(container, "usage"));
    return doc_member(sum, resource);
}

static const Doc *cell_cpu(const Doc *pod)
{
    return total_usage(pod, "cpu");
}

static const Doc *cell_memory(const Doc *pod)
{
    return total_usage(pod, "memory");
}

const Kind kind_nodemetrics = {
    .resource = &res_nodemetrics,
    .flags = KIND_VIRTUAL,
    .columns = (const Column[]){ { "Name", "metadata.name", .format = "name" },
                                 { "cpu", "usage.cpu" },
                                 { "memory", "usage.memory" },
                                 { "Window", "window" },
                                 { 0 } },
};

const Kind kind_podmetrics = {
    .resource = &res_podmetrics,
    .flags = KIND_VIRTUAL,
    .columns = (const Column[]){ { "Name", "metadata.name", .format = "name" },
                                 { "cpu", .cell = cell_cpu },
                                 { "memory", .cell = cell_memory },
                                 { "Window", "window" },
                                 { 0 } },
};

typedef struct {
    Call *call;
    StrList nodes;
    const Doc **summaries; /* NULL for a node that did not answer */
} Survey;

static int ask_node(size_t index, void *data, Error *err)
{
    Survey *survey = data;
    HttpResponse response;
    if (kubelet_get(survey->call, survey->nodes.items[index], "/stats/summary?only_cpu_and_memory=true",
                    &response, NULL) == 0 &&
        response.status == 200 && http_read_all(&response, SUMMARY_MAX, SUMMARY_TIMEOUT, NULL) == 0)
        json_parse(response.body, &survey->summaries[index], NULL);
    return 0;
}

/* The summaries of the nodes that `subjects` name at `path`, as an object by node. */
static const Doc *survey_nodes(Call *call, DocList subjects, const char *path)
{
    Survey survey = { call };
    FOR_EACH (subject, subjects)
        str_list_add(&survey.nodes, doc_str(subject, path));
    survey.nodes = str_list_sorted(survey.nodes);
    survey.summaries = scratch_new(const Doc *, survey.nodes.len);
    fiber_parallel(survey.nodes.len, ask_node, &survey, NULL);
    MemberList by_node = { 0 };
    for (size_t i = 0; i < survey.nodes.len; i++) {
        if (survey.summaries[i])
            member_list_add(&by_node, survey.nodes.items[i], survey.summaries[i]);
    }
    return doc_of_members(by_node);
}

static const Doc *usage_of(const Doc *stats)
{
    return doc_build(
        "{cpu:%p, memory:%p}", doc_of_quantity((Quantity){ doc_int(stats, "cpu.usageNanoCores") }),
        doc_of_quantity(quantity_from_units(doc_int(stats, "memory.workingSetBytes"), QUANTITY_BINARY)));
}

/* The metrics object of a node or a pod, without its usage. */
static const Doc *metrics_new(const Call *call, const Doc *subject, const Doc *stats)
{
    const Doc *object =
        object_new(call->kind->resource, str_or(meta_namespace(subject), NULL), meta_name(subject));
    doc_take(&object, subject, "metadata.labels");
    doc_set(&object, "metadata.creationTimestamp", doc_of_time(clock_now()));
    doc_set(&object, "timestamp", doc_get(stats, "cpu.time"));
    doc_set_str(&object, "window", str_or(doc_str(stats, "cpu.window"), USUAL_WINDOW));
    return object;
}

static int select_subjects(Call *call, const Resource *resource, DocList *ret, Error *err)
{
    Filter filter;
    if (filter_parse(call, &filter, err) < 0)
        return -1;
    *ret = (DocList){ 0 };
    FOR_EACH (object, store_list(call->server->store, resource, call->request->ns)) {
        if (filter_matches(&filter, object) &&
            (resource != &res_pods || doc_is(object, "status.phase", "Running")))
            doc_list_add(ret, object);
    }
    return 0;
}

static int answer(const Call *call, DocList items, const Doc **ret, Error *err)
{
    const Resource *resource = call->kind->resource;
    if (call->request->verb == VERB_GET && !items.len)
        return error_not_found(err, resource, call->request->name);
    *ret = call->request->verb == VERB_GET
               ? items.items[0]
               : doc_build("{apiVersion:%s, items:%p, kind:%s, metadata:{}}", resource_api_version(resource),
                           doc_of_list(items), str_cat(resource->kind, "List"));
    return 0;
}

int node_metrics(Call *call, const Doc **ret, Error *err)
{
    DocList nodes, items = { 0 };
    if (select_subjects(call, &res_nodes, &nodes, err) < 0)
        return -1;
    const Doc *summaries = survey_nodes(call, nodes, "metadata.name");
    FOR_EACH (node, nodes) {
        const Doc *stats = doc_get(doc_member(summaries, meta_name(node)), "node");
        const Doc *object = metrics_new(call, node, stats);
        doc_set(&object, "usage", usage_of(stats));
        doc_list_add(&items, stats ? object : NULL);
    }
    return answer(call, items, ret, err);
}

int pod_metrics(Call *call, const Doc **ret, Error *err)
{
    DocList pods, items = { 0 };
    if (select_subjects(call, &res_pods, &pods, err) < 0)
        return -1;
    const Doc *summaries = survey_nodes(call, pods, "spec.nodeName");
    FOR_EACH (pod, pods) {
        const Doc *stats = doc_find(doc_member(summaries, doc_str(pod, "spec.nodeName")), "pods",
                                    "podRef.uid", meta_uid(pod));
        DocList containers = { 0 };
        DOC_EACH (container, stats, "containers")
            doc_list_add(&containers,
                         doc_build("{name:%s, usage:%p}", doc_str(container, "name"), usage_of(container)));
        const Doc *object = metrics_new(call, pod, doc_at(doc_get(stats, "containers"), 0));
        doc_set_list(&object, "containers", containers);
        doc_list_add(&items, containers.len ? object : NULL);
    }
    return answer(call, items, ret, err);
}
