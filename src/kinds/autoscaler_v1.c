/* HorizontalPodAutoscaler in autoscaling/v1, which has a field only for CPU utilization. The other metrics,
 * the behaviour and the conditions travel as JSON in annotations, so that a v1 client's update keeps them. */
#include "kinds/autoscaler.h"

#include "doc/json.h"
#include "schema/schema.h"

#define METRICS "autoscaling.alpha.kubernetes.io/metrics"
#define CURRENT_METRICS "autoscaling.alpha.kubernetes.io/current-metrics"
#define BEHAVIOR "autoscaling.alpha.kubernetes.io/behavior"
#define CONDITIONS "autoscaling.alpha.kubernetes.io/conditions"

#define SELECTOR "{" SELECTOR_LAYOUT "}"
#define AVERAGES "targetAverageUtilization currentAverageUtilization targetAverageValue currentAverageValue"
#define METRIC_LAYOUT                                                                                \
    "type object{target{kind name apiVersion} metricName targetValue currentValue selector" SELECTOR \
    " averageValue} pods{metricName " AVERAGES " selector" SELECTOR "} resource{name " AVERAGES "} " \
    "containerResource{name " AVERAGES " container} external{metricName metricSelector" SELECTOR     \
    " targetValue currentValue " AVERAGES "}"
#define RULES_LAYOUT "{StabilizationWindowSeconds SelectPolicy Policies{Type Value PeriodSeconds} Tolerance}"

/* Where each version keeps a metric's parts. "*" is "target" in a spec and "current" in a status. */
static const struct {
    const char *source; /* NULL: any */
    const char *v1, *v2;
} parts[] = {
    { "object", "target", "describedObject" },
    { "object", "averageValue", "*.averageValue" },
    { "external", "metricSelector", "metric.selector" },
    { NULL, "selector", "metric.selector" },
    { NULL, "metricName", "metric.name" },
    { NULL, "name", "name" },
    { NULL, "container", "container" },
    { NULL, "*Value", "*.value" },
    { NULL, "*AverageValue", "*.averageValue" },
    { NULL, "*AverageUtilization", "*.averageUtilization" },
};

static const char *on_side(const char *path, const char *side)
{
    return *path == '*' ? str_cat(side, path + 1) : path;
}

static const Doc *convert_metric(const Doc *metric, const char *side, bool to_v2)
{
    const char *name = metric_source_name(metric);
    const Doc *from = doc_member(metric, name), *to = &doc_empty_object;
    for (size_t i = 0; i < COUNT(parts); i++) {
        const char *v1 = on_side(parts[i].v1, side), *v2 = on_side(parts[i].v2, side);
        if ((!parts[i].source || str_eq(parts[i].source, name)) && doc_has(from, to_v2 ? v1 : v2)) {
            doc_set(&to, to_v2 ? v2 : v1, doc_get(from, to_v2 ? v1 : v2));
            doc_remove(&from, to_v2 ? v1 : v2);
        }
    }
    if (to_v2 && str_eq(side, "target"))
        doc_set_str(&to, "target.type",
                    doc_has(to, "target.averageUtilization") ? "Utilization"
                    : doc_has(to, "target.averageValue")     ? "AverageValue"
                                                             : "Value");
    if (!to_v2 && str_eq(side, "current") && !str_in(name, "object", "external") &&
        !doc_has(to, "currentAverageValue"))
        doc_set_str(&to, "currentAverageValue", "0"); /* v1 always has one */
    return doc_build("{type:%s, %s:%p}", doc_str(metric, "type"), name, to);
}

static const Doc *cpu_utilization(const Doc *metric, const char *side)
{
    const Doc *amounts = doc_get(doc_get(metric, "resource"), side);
    return doc_is(metric, "resource.name", "cpu") ? doc_get(amounts, "averageUtilization") : NULL;
}

void drop_carried_annotations(const Doc **autoscaler)
{
    STR_EACH (key, str_list_of(STRINGS(METRICS, CURRENT_METRICS, BEHAVIOR, CONDITIONS)))
        meta_set_annotation(autoscaler, key, NULL);
}

static void carry(const Doc **autoscaler, const char *key, const Doc *value, const char *layout)
{
    if (doc_len(value, ""))
        meta_set_annotation(autoscaler, key, json_as_struct(value, layout));
}

static const Doc *to_v1(const Doc *v2)
{
    const Doc *v1 = v2;
    DocList others = { 0 }, current = { 0 };
    DOC_EACH (metric, v2, "spec.metrics") {
        if (!cpu_utilization(metric, "target"))
            doc_list_add(&others, convert_metric(metric, "target", false));
        else if (!doc_has(v1, "spec.targetCPUUtilizationPercentage"))
            doc_set(&v1, "spec.targetCPUUtilizationPercentage", cpu_utilization(metric, "target"));
    }
    DOC_EACH (metric, v2, "status.currentMetrics") {
        doc_list_add(&current, convert_metric(metric, "current", false));
        if (cpu_utilization(metric, "current"))
            doc_set(&v1, "status.currentCPUUtilizationPercentage", cpu_utilization(metric, "current"));
    }
    carry(&v1, METRICS, doc_of_list(others), METRIC_LAYOUT);
    carry(&v1, CURRENT_METRICS, doc_of_list(current), METRIC_LAYOUT);
    carry(&v1, BEHAVIOR, doc_get(v2, "spec.behavior"), "ScaleUp" RULES_LAYOUT " ScaleDown" RULES_LAYOUT);
    carry(&v1, CONDITIONS, doc_get(v2, "status.conditions"), "type status lastTransitionTime reason message");
    doc_set_str(&v1, "apiVersion", "autoscaling/v1");
    schema_normalize(kind_schema(&kind_horizontalpodautoscalers_v1), &v1, NULL, NULL);
    return v1;
}

static const Doc *with_json_names(const Doc *value)
{
    MemberList members = { 0 };
    DocList items = { 0 };
    DOC_EACH (item, value, "")
        doc_list_add(&items, with_json_names(item));
    DOC_EACH_MEMBER (member, value, "") {
        char *name = str_copy(member->key->text);
        *name = g_ascii_tolower(*name);
        member_list_add(&members, name, with_json_names(member->value));
    }
    return members.len ? doc_of_members(members) : items.len ? doc_of_list(items) : value;
}

/* NULL if it is absent or not JSON. */
static const Doc *carried(const Doc *v1, const char *key)
{
    const Doc *value = NULL;
    json_parse(bytes_of(str_or(meta_annotation(v1, key), "")), &value, NULL);
    return value;
}

static const Doc *metrics_of(const Doc *annotated, const char *side, const Doc *cpu)
{
    DocList metrics = doc_items(annotated, ""), converted = { 0 };
    if (cpu)
        doc_list_add(&metrics, doc_build("{type:'Resource', resource:{name:'cpu', %s:%p}}",
                                         on_side("*AverageUtilization", side), cpu));
    FOR_EACH (metric, metrics)
        doc_list_add(&converted, convert_metric(metric, side, true));
    return converted.len ? doc_of_list(converted) : NULL;
}

static const Doc *to_v2(const Doc *v1)
{
    if (!v1)
        return NULL;
    const Kind *kind = &kind_horizontalpodautoscalers;
    const Doc *v2 = v1, *current = carried(v1, CURRENT_METRICS);
    doc_set(&v2, "spec.metrics",
            metrics_of(carried(v1, METRICS), "target", doc_get(v1, "spec.targetCPUUtilizationPercentage")));
    doc_set(&v2, "status.currentMetrics",
            metrics_of(current, "current",
                       current ? NULL : doc_get(v1, "status.currentCPUUtilizationPercentage")));
    doc_set(&v2, "spec.behavior", with_json_names(carried(v1, BEHAVIOR)));
    doc_set(&v2, "status.conditions", carried(v1, CONDITIONS));
    doc_set_str(&v2, "apiVersion", "autoscaling/v2");
    if (schema_normalize(kind_schema(kind), &v2, NULL, NULL) < 0) {
        drop_carried_annotations(&v1); /* they are ignored if they do not fit */
        return to_v2(v1);
    }
    kind_default(kind, &v2);
    return v2;
}

static int autoscalers_to_v2(const Kind *kind, DocList objects, Error *err)
{
    for (size_t i = 0; i < objects.len; i++)
        objects.items[i] = to_v2(objects.items[i]);
    return 0;
}

static int autoscalers_to_v1(const Kind *kind, DocList objects, Error *err)
{
    for (size_t i = 0; i < objects.len; i++)
        objects.items[i] = to_v1(objects.items[i]);
    return 0;
}

static void default_through_v2(const Doc **autoscaler)
{
    *autoscaler = to_v1(to_v2(*autoscaler));
}

/* Some of the spec and the status are in annotations, so the write is judged in the other version. */
static void prepare_through_v2(Write *write)
{
    Write v2 = { &kind_horizontalpodautoscalers, write->request, to_v2(write->old), to_v2(write->object) };
    kind_prepare(&v2);
    write->object = to_v1(v2.object);
}

static void validate_through_v2(const Field *autoscaler)
{
    const Kind *kind = &kind_horizontalpodautoscalers;
    bool of_status = str_eq(autoscaler->check->write->request->subresource, "status");
    (of_status ? kind->validate_status : kind->validate)(
        field_root(autoscaler->check, to_v2(autoscaler->value), to_v2(autoscaler->old)));
}

static const Doc *cells_through_v2(const Kind *kind, const Doc *autoscaler)
{
    return doc_get(kind_row(&kind_horizontalpodautoscalers, to_v2(autoscaler)), "cells");
}

const Kind kind_horizontalpodautoscalers_v1 = {
    .resource = &res_horizontalpodautoscalers_v1,
    .short_names = STRINGS("hpa"),
    .categories = STRINGS("all"),
    .flags = KIND_STATUS,
    .defaults = DEFAULTS({ "", .apply = default_through_v2 }),
    .prepare = prepare_through_v2,
    .prepare_status = prepare_through_v2,
    .validate = validate_through_v2,
    .validate_status = validate_through_v2,
    .columns = autoscaler_columns,
    .make_cells = cells_through_v2,
    .stored_as = &res_horizontalpodautoscalers,
    .to_storage = autoscalers_to_v2,
    .from_storage = autoscalers_to_v1,
};
