/* Event, in the core group and in events.k8s.io. Both are stored, checked and shown in the core form. */
#include "kinds/rules.h"
#include "schema/schema.h"

/* The core name, and that in events.k8s.io. */
static const char *const renamed[][2] = {
    { "involvedObject", "regarding" },
    { "message", "note" },
    { "reportingComponent", "reportingController" },
    { "source", "deprecatedSource" },
    { "firstTimestamp", "deprecatedFirstTimestamp" },
    { "lastTimestamp", "deprecatedLastTimestamp" },
    { "count", "deprecatedCount" },
};

static const Doc *converted(const Doc *event, const Kind *to)
{
    if (!event)
        return NULL;
    size_t side = to == &kind_events_v1;
    for (size_t i = 0; i < COUNT(renamed); i++) {
        doc_set(&event, renamed[i][side], doc_get(event, renamed[i][!side]));
        doc_remove(&event, renamed[i][!side]);
    }
    doc_set_str(&event, "apiVersion", resource_api_version(to->resource));
    schema_normalize(kind_schema(to), &event, NULL, NULL);
    return event;
}

static int events_to_core(const Kind *kind, DocList events, Error *err)
{
    for (size_t i = 0; i < events.len; i++)
        events.items[i] = converted(events.items[i], &kind_events);
    return 0;
}

static int events_from_core(const Kind *kind, DocList events, Error *err)
{
    for (size_t i = 0; i < events.len; i++)
        events.items[i] = converted(events.items[i], &kind_events_v1);
    return 0;
}

static void fault_blank(const Field *event, const char *path, const char *detail)
{
    fault(event, path, FAULT_INVALID, doc_of_str(""), detail);
}

static void check_length(const Field *event, const char *path, size_t max)
{
    if (doc_len(event->value, path) > max)
        fault_blank(event, path, strf("can have at most %zu characters", max));
}

static void check_event(const Field *event, const char *controller_path)
{
    const char *own = meta_namespace(event->value),
               *subject = doc_str(event->value, "involvedObject.namespace");
    bool modern = doc_has(event->value, "eventTime");
    bool fits = *subject ? modern || str_eq(own, subject)
                         : str_eq(own, "default") || (modern && str_eq(own, "kube-system"));
    if (!fits)
        fault_invalid(event, "involvedObject.namespace", "does not match event.namespace");
    if (!modern)
        return;
    const Field *controller = field_as(event, controller_path, doc_get(event->value, "reportingComponent"));
    check_required(controller, "");
    check_name(controller, "", name_faults_qualified);
    STR_EACH (path, str_list_of(STRINGS("reportingInstance", "action", "reason"))) {
        check_required(event, path);
        check_length(event, path, 128);
    }
    check_length(event, "message", KIB);
}

static void core_event_validate(const Field *event)
{
    check_event(event, "reportingComponent");
}

static void check_new_event(const Field *event)
{
    check_required(event, "eventTime");
    if (!str_in(doc_str(event->value, "type"), "Normal", "Warning"))
        fault_blank(event, "type", str_cat("has invalid value: ", doc_str(event->value, "type")));
    STR_EACH (path, str_list_of(STRINGS("firstTimestamp", "lastTimestamp", "count")))
        if (doc_has(event->value, path))
            fault_blank(event, path, "needs to be unset");
    if (doc_len(event->value, "source"))
        fault_blank(event, "source", "needs to be unset");
}

static void event_validate(const Field *object)
{
    const Field *event = field_root(object->check, converted(object->value, &kind_events),
                                    converted(object->old, &kind_events));
    check_event(event, "reportingController");
    if (doc_has(event->value, "series") && !doc_same(event->value, event->old, "series")) {
        if (doc_int(event->value, "series.count") < 2)
            fault_blank(event, "series.count", "should be at least 2");
        check_required(event, "series.lastObservedTime");
    }
    if (!event->old)
        check_new_event(event);
    STR_EACH (path, str_list_of(STRINGS("involvedObject", "reason", "message", "source", "firstTimestamp",
                                        "lastTimestamp", "count", "type", "eventTime", "action", "related",
                                        "reportingInstance")))
        check_immutable(event, path);
    check_immutable(object, "reportingController");
}

static const char *event_source(const Doc *event)
{
    return str_or(doc_str(event, "source.component"), doc_str(event, "reportingComponent"));
}

static const Doc *cell_first_seen(const Doc *event)
{
    return cell_age(doc_get(event, doc_has(event, "firstTimestamp") ? "firstTimestamp" : "eventTime"));
}

static const Doc *cell_last_seen(const Doc *event)
{
    if (doc_has(event, "series"))
        return cell_age(doc_get(event, "series.lastObservedTime"));
    return doc_has(event, "lastTimestamp") ? cell_age(doc_get(event, "lastTimestamp"))
                                           : cell_first_seen(event);
}

static const Doc *cell_subject(const Doc *subject)
{
    return doc_of_str(str_cat(str_lower(doc_str(subject, "kind")), doc_has(subject, "name") ? "/" : "",
                              doc_str(subject, "name")));
}

static const Doc *cell_source(const Doc *event)
{
    const char *instance = str_or(doc_str(event, "source.host"), doc_str(event, "reportingInstance"));
    return doc_of_str(str_cat(event_source(event), *instance ? ", " : "", instance));
}

static const Doc *cell_trimmed(const Doc *text)
{
    return doc_of_str(str_trim(doc_str(text, "")));
}

static const Doc *cell_times(const Doc *event)
{
    return doc_of_int(doc_has(event, "series") ? doc_int(event, "series.count")
                                               : doc_int_or(event, "count", 1));
}

static const Column columns[] = {
    { "Last Seen", .cell = cell_last_seen },
    { "Type", "type" },
    { "Reason", "reason" },
    { "Object", "involvedObject", cell_subject },
    { "Subobject", "involvedObject.fieldPath", .wide = true },
    { "Source", .cell = cell_source, .wide = true },
    { "Message", "message", cell_trimmed },
    { "First Seen", .cell = cell_first_seen, .wide = true },
    { "Count", .cell = cell_times, .wide = true },
    { "Name", "metadata.name", .format = "name", .wide = true },
    { 0 },
};

static const Doc *event_cells(const Kind *kind, const Doc *event)
{
    return doc_get(kind_row(&kind_events, converted(event, &kind_events)), "cells");
}

// clang-format off
#define EVENT_FIELDS(subject) \
    { subject ".kind" }, { subject ".namespace" }, { subject ".name" }, { subject ".uid" }, \
    { subject ".apiVersion" }, { subject ".resourceVersion" }, { subject ".fieldPath" }, { "reason" }, { "type" }
// clang-format on

const Kind kind_events = {
    .resource = &res_events,
    .short_names = STRINGS("ev"),
    .flags = KIND_CREATE_ON_UPDATE | KIND_ANY_FINALIZER,
    .name_rule = name_faults_path_segment,
    .validate = core_event_validate,
    .fields = SELECTABLE(EVENT_FIELDS("involvedObject"), { "reportingComponent" },
                         { "source", .value = event_source }),
    .columns = columns,
};

const Kind kind_events_v1 = {
    .resource = &res_events_v1,
    .short_names = STRINGS("ev"),
    .flags = KIND_CREATE_ON_UPDATE,
    .validate = event_validate,
    .fields = SELECTABLE(EVENT_FIELDS("regarding"), { "reportingController" }),
    .columns = columns,
    .make_cells = event_cells,
    .stored_as = &res_events,
    .to_storage = events_to_core,
    .from_storage = events_from_core,
};
