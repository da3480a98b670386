/* The tables of `kubectl get`. Most rows are known by their shape, with or without a header; a later row
 * for an object replaces an earlier one. */
#include "why/paste.h"

typedef struct {
    size_t name, end; /* words */
    const char *kind;
    const Doc *object;
    Sink *sink;
} Row;

static bool has_column(const Reader *r, const char *name)
{
    return str_list_has(r->columns, name);
}

static bool is_heading(const char *text)
{
    return g_ascii_isupper(*text) && !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_()")] && text[1];
}

static size_t read_header(Reader *r, size_t at)
{
    if (!str_in(word(r, at), "NAME", "NAMESPACE", "LAST", "LASTSEEN") || !is_heading(word(r, at + 1)))
        return 0;
    StrList columns = { 0 };
    size_t end = at;
    do
        if (!str_in(word(r, end - 1), "NOMINATED", "READINESS"))
            str_list_add(&columns, word(r, end));
    while (!starts_line(r, ++end) && is_heading(word(r, end)));
    claim(r, at, end, NULL);
    draft_finish(r);
    r->columns = columns;
    r->log_of = NULL;
    return end;
}

static bool parse_ratio(const char *text, int64_t *ret_have, int64_t *ret_want)
{
    const char *have, *want;
    return g_ascii_isdigit(*text) && str_cut(text, "/", &have, &want) && str_to_int(have, ret_have) &&
           str_to_int(want, ret_want);
}

static const Doc *condition(const char *type, const char *status)
{
    return doc_build("{status:%s, type:%s}", status, type);
}

/* Take the age, and return the cells after it by their headings. */
static const Doc *read_tail(const Reader *r, Row *row)
{
    const Doc *cells = NULL;
    if (parse_age(word(r, row->end)) == AGE_UNKNOWN)
        return NULL;
    doc_set_int(&row->object, "row.age", parse_age(word(r, row->end++)));
    bool after = false, wide = !r->columns.len && g_hostname_is_ip_address(word(r, row->end));
    STR_EACH (column, wide ? str_list_of(STRINGS("AGE", "IP", "NODE")) : r->columns) {
        if (after && !starts_line(r, row->end))
            doc_set_member(&cells, "", column, doc_of_str(word(r, row->end++)));
        after |= str_eq(column, "AGE");
    }
    return cells;
}

static bool pod_row(const Reader *r, Row *row)
{
    int64_t ready, all, open = 0, gates = 0;
    const char *status = word(r, row->name + 2), *restarts = word(r, row->name + 3);
    if (!parse_ratio(word(r, row->name + 1), &ready, &all) || !g_ascii_isupper(*status) ||
        !(is_number(restarts) || starts_line(r, row->name + 3)))
        return false;
    row->kind = "Pod";
    row->end = row->name + 3 + is_number(restarts);
    row->object = doc_build("{row:{restarts:%ld, status:%s}}", strtol(restarts, NULL, 10), status);
    if (str_eq(word(r, row->end + 1), "ago)")) {
        doc_set_int(&row->object, "row.restartAge", parse_age(word(r, row->end) + 1));
        row->end += 2;
    }
    const Doc *cells = read_tail(r, row);
    parse_ratio(doc_str(cells, "READINESS"), &open, &gates);
    bool running = str_eq(status, "Running") && ready == all,
         again = strtol(restarts, NULL, 10) > 1 && doc_int(row->object, "row.restartAge") < 6 * MINUTE;
    const char *phase =
        str_in(status, "Completed", "Succeeded") && !again ? "Succeeded"
        : str_in(status, "Error", "Evicted", "OOMKilled", "Init:Error") && !strtol(restarts, NULL, 10)
            ? "Failed"
        : str_in(status, "Pending", "ContainerCreating") || str_starts(status, "Init:") ? "Pending"
                                                                                        : "Running";
    doc_set(&row->object, "status",
            doc_build("{conditions:[%p], phase:%s}",
                      condition("Ready", running && open == gates ? "True" : "False"), phase));
    doc_set(&row->object, "row.gated", running && open < gates ? &doc_true : NULL);
    doc_set(&row->object, "spec.nodeName", is_name(doc_str(cells, "NODE")) ? doc_get(cells, "NODE") : NULL);
    doc_set(&row->object, "metadata.labels",
            cells && doc_has(cells, "LABELS") ? parse_labels(doc_str(cells, "LABELS")) : NULL);
    return true;
}

static bool workload(Row *row, const char *kind, int64_t available, int64_t wanted, size_t words)
{
    row->kind = kind;
    row->end = row->name + words;
    row->object = doc_build(
        "{row:{status:%s}, spec:{replicas:%ld}, status:{availableReplicas:%ld, conditions:[], desiredNumberScheduled:%ld, numberAvailable:%ld}}",
        strf("%" PRId64 " of %" PRId64 " are available", available, wanted), wanted, available, wanted,
        available);
    return true;
}

static bool workload_row(const Reader *r, Row *row)
{
    int64_t have, want;
    size_t at = row->name + 1, numbers = 0;
    if (parse_ratio(word(r, at), &have, &want)) {
        if (is_number(word(r, at + 1)) && is_number(word(r, at + 2)))
            return workload(row, "Deployment", have, want, 4);
        return has_column(r, "READY") && parse_age(word(r, at + 1)) != AGE_UNKNOWN &&
               workload(row, "StatefulSet", have, want, 2);
    }
    while (numbers < 5 && is_number(word(r, at + numbers)))
        numbers++;
    if (!has_column(r, "DESIRED") || numbers < 3)
        return false;
    const char *kind = numbers == 5 ? "DaemonSet" : numbers == 4 ? "Deployment" : "ReplicaSet";
    return workload(row, kind, strtol(word(r, at + numbers - 1), NULL, 10), strtol(word(r, at), NULL, 10),
                    1 + numbers);
}

static bool node_row(const Reader *r, Row *row)
{
    const char *status = word(r, row->name + 1);
    status = str_copy_n(status, strcspn(status, ","));
    if (!str_in(status, "Ready", "NotReady") || (parse_age(word(r, row->name + 3)) == AGE_UNKNOWN &&
                                                 parse_age(word(r, row->name + 2)) == AGE_UNKNOWN))
        return false;
    /* NotReady may be either False or Unknown, which a description would say. */
    const Subject *node = evidence_find(r->evidence, "Node", NULL, word(r, row->name));
    bool known = node && str_eq(status, "NotReady") && doc_len(node->object, "status.conditions") > 1;
    *row = (Row){ row->name, row->name + 3, "Node", doc_build("{row:{status:%s}}", status) };
    if (!known && !(node && str_eq(status, "Ready") && condition_true(node->object, "Ready")))
        doc_append(&row->object, "status.conditions",
                   condition("Ready", str_eq(status, "Ready") ? "True" : "False"));
    return true;
}

static bool service_row(const Reader *r, Row *row)
{
    const char *type = word(r, row->name + 1), *address = word(r, row->name + 2),
               *external = word(r, row->name + 3);
    if (!str_in(type, "ClusterIP", "NodePort", "LoadBalancer") ||
        !(g_ascii_isdigit(*address) || str_eq(address, "None") || strchr(address, '.') ||
          strchr(address, ':')))
        return false;
    *row = (Row){ row->name, row->name + 5, "Service",
                  doc_build("{spec:{type:%s}, status:{loadBalancer:{ingress:[%p]}}}", type,
                            strstr(external, "ending") || str_ends(external, "/TCP") ? NULL
                                                                                     : &doc_empty_object) };
    const Doc *cells = read_tail(r, row);
    if (doc_has(cells, "SELECTOR"))
        doc_set(&row->object, "spec.selector", parse_labels(doc_str(cells, "SELECTOR")));
    return true;
}

static bool endpoints_row(const Reader *r, Row *row)
{
    const char *addresses = word(r, row->name + 1);
    bool none = str_eq(addresses, "<none>") || parse_age(addresses) != AGE_UNKNOWN;
    if (!has_column(r, "ENDPOINTS") || r->columns.len > 4 ||
        !(none || (g_ascii_isdigit(*addresses) && strchr(addresses, ':'))))
        return false;
    *row = (Row){ row->name, row->name + 2, "Endpoints", doc_build("{subsets:%d}", !none) };
    return true;
}

static bool phase_row(const Reader *r, Row *row)
{
    const char *phase = word(r, row->name + 1);
    bool claim = str_in(phase, "Pending", "Bound", "Lost", "Terminating") &&
                 (has_column(r, "VOLUME") || (!r->columns.len && str_eq(r->kind, "PersistentVolumeClaim")));
    bool ns = str_in(phase, "Active", "Terminating") && parse_age(word(r, row->name + 2)) != AGE_UNKNOWN;
    *row = (Row){ row->name, row->name + 2, claim ? "PersistentVolumeClaim" : "Namespace",
                  doc_build("{status:{phase:%s}}", phase) };
    return claim || ns;
}

static bool is_truth(const char *text)
{
    return str_in(text, "True", "False", "Unknown");
}

static bool apiservice_row(const Reader *r, Row *row)
{
    const char *service = word(r, row->name + 1), *reason = word(r, row->name + 3);
    if (*word(r, row->name) != 'v' || !(strchr(service, '/') || str_eq(service, "Local")) ||
        !is_truth(word(r, row->name + 2)))
        return false;
    *row = (Row){
        row->name, row->name + 3, "APIService",
        doc_build(
            "{spec:{service:{name:%s, namespace:%s}}, status:{conditions:[{reason:%s, status:%s, type:'Available'}]}}",
            key_name(service), key_namespace(service), *reason == '(' ? reason : NULL, word(r, row->name + 2))
    };
    return true;
}

static void note_operator_message(Reader *r, const char *text)
{
    const Doc *object = r->speaker->object, *first = doc_at(doc_get(object, "status.conditions"), 0);
    doc_set_str(&first, "message", text);
    doc_set_at(&object, "status.conditions", 0, first);
    doc_assign(&r->speaker->object, object);
}

/* NAME [VERSION] AVAILABLE PROGRESSING DEGRADED SINCE [MESSAGE] */
static bool operator_row(const Reader *r, Row *row)
{
    size_t at = row->name + 1 + g_ascii_isdigit(*word(r, row->name + 1));
    if (g_ascii_isdigit(*word(r, row->name)) || !is_truth(word(r, at)) || !is_truth(word(r, at + 1)) ||
        !is_truth(word(r, at + 2)))
        return false;
    *row = (Row){ row->name, at + 3 + (parse_age(word(r, at + 3)) != AGE_UNKNOWN), "ClusterOperator",
                  doc_build("{status:{conditions:[%p, %p]}}", condition("Available", word(r, at)),
                            condition("Degraded", word(r, at + 2))),
                  str_eq(word(r, at), "True") && str_eq(word(r, at + 2), "False") ? NULL
                                                                                  : note_operator_message };
    return true;
}

/* A custom resource whose first column is READY. */
static bool ready_row(const Reader *r, Row *row)
{
    size_t second = r->columns.len && str_eq(r->columns.items[0], "NAMESPACE") ? 2 : 1;
    if (r->columns.len <= second || !str_eq(r->columns.items[second], "READY") ||
        !is_truth(word(r, row->name + 1)))
        return false;
    *row = (Row){ row->name, row->name + 2,
                  has_column(r, "SECRET") ? "Certificate" : str_or(r->kind, "Resource"),
                  doc_build("{status:{conditions:[%p]}}", condition("Ready", word(r, row->name + 1))) };
    return true;
}

static void add_row(Reader *r, Row row)
{
    const char *name = word(r, row.name), *before = word(r, row.name - 1);
    bool namespaced = row.name > r->unclaimed && is_name(before) && !starts_line(r, row.name) &&
                      (has_column(r, "NAMESPACE") || (!r->columns.len && starts_line(r, row.name - 1)));
    claim(r, row.name - namespaced, row.end, row.sink);
    draft_finish(r);
    r->log_of = NULL;
    const char *source = source_at(r, row.name),
               *kind = strchr(name, '/') ? kind_from_alias(key_namespace(name)) : row.kind;
    doc_overlay(&row.object, "row",
                doc_build("{source:%s, text:%s}", source, words_between(r, row.name, row.end)));
    r->speaker = evidence_subject(r->evidence, kind,
                                  namespaced                                        ? before
                                  : str_in(kind, "Node", "Namespace", "APIService") ? ""
                                                                                    : r->ns,
                                  key_name(name));
    evidence_observe(r->evidence, r->speaker, row.object, source);
}

size_t read_table(Reader *r, size_t at)
{
    static bool (*const shapes[])(const Reader *, Row *) = {
        pod_row,   workload_row,   node_row,     service_row, endpoints_row,
        phase_row, apiservice_row, operator_row, ready_row,
    };
    const char *next = word(r, at + 1);
    if (!is_name(key_name(word(r, at))) || (g_ascii_islower(*next) && !strchr(next, '/')) ||
        starts_line(r, at + 1))
        return read_header(r, at);
    for (size_t i = 0; i < COUNT(shapes); i++) {
        Row row = { at };
        if (shapes[i](r, &row)) {
            row.end = MIN(row.end, r->count);
            add_row(r, row);
            return row.end;
        }
    }
    return 0;
}
