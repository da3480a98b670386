#include "apiserver/reply.h"

#include "doc/json.h"
#include "doc/yaml.h"
#include "object/status.h"
#include "schema/protobuf.h"

/* A longer list is sent as it is encoded, so that it holds neither the loop nor memory. */
#define LIST_PIECE (256 * KIB)
#define SEND_TIMEOUT MINUTE
#define MAX_WARNING_BYTES (8 * KIB)

static const char *const content_types[] = { "application/json", "application/yaml", PROTOBUF_CONTENT_TYPE };

static const char *parameter(StrList parts, const char *name)
{
    STR_EACH (part, parts)
        if (str_starts(str_trim(part), name))
            return g_strstrip(g_strdelimit(str_trim(part) + strlen(name), "\"", ' '));
    return "";
}

/* Read one media range, such as "application/json;as=Table;v=v1;g=meta.k8s.io". */
static bool format_parse(StrList parts, Format *ret)
{
    const char *type = str_lower(str_trim(parts.items[0])), *as = parameter(parts, "as="),
               *version = parameter(parts, "v=");
    *ret = (Format){ .beta = str_eq(version, "v1beta1") };
    if (!str_in(type, "*/*", "application/*"))
        while (!str_eq(type, content_types[ret->encoding]))
            if (ret->encoding++ == ENCODING_PROTOBUF)
                return false;
    if (str_eq(as, "APIGroupDiscoveryList")) {
        ret->shape = SHAPE_DISCOVERY;
        return str_eq(version, "v2");
    }
    ret->shape = !*as ? SHAPE_WHOLE : str_eq(as, "Table") ? SHAPE_TABLE : SHAPE_METADATA;
    return !*as || (str_in(as, "Table", "PartialObjectMetadata", "PartialObjectMetadataList") &&
                    str_eq(parameter(parts, "g="), "meta.k8s.io") && str_in(version, "v1", "v1beta1"));
}

static bool wants_pretty(const HttpExchange *exchange)
{
    const char *pretty = http_param(exchange, "pretty"), *agent = http_header(exchange, "user-agent");
    return pretty ? str_in(pretty, "true", "1")
                  : str_starts(agent, "curl") || str_starts(agent, "Wget") || str_starts(agent, "Mozilla");
}

int format_choose(const HttpExchange *exchange, unsigned shapes, bool protobuf, Format *ret, Error *err)
{
    double best = 0;
    STR_EACH (range, str_split(str_or(http_header(exchange, "accept"), "*/*"), ",")) {
        StrList parts = str_split(range, ";");
        Format format;
        if (!parts.len || !format_parse(parts, &format) || !(shapes & 1u << format.shape))
            continue;
        if (format.encoding == ENCODING_PROTOBUF &&
            (format.shape == SHAPE_TABLE || (!protobuf && format.shape != SHAPE_METADATA)))
            continue;
        double quality = *parameter(parts, "q=") ? g_ascii_strtod(parameter(parts, "q="), NULL) : 1;
        if (quality > best)
            *ret = format;
        if ((best = MAX(best, quality)) >= 1)
            break;
    }
    if (best == 0)
        return error_set(err, REASON_NOT_ACCEPTABLE,
                         "only the following media types are accepted: application/json, application/yaml%s",
                         protobuf ? ", " PROTOBUF_CONTENT_TYPE : "");
    ret->pretty = wants_pretty(exchange);
    return 0;
}

int call_format(const Call *call, Format *ret, Error *err)
{
    bool has_columns = str_eq(call->body_kind, call->kind->resource->kind) &&
                       (!(call->kind->flags & KIND_VIRTUAL) || call->kind->columns);
    unsigned shapes = 1u << SHAPE_WHOLE | 1u << SHAPE_METADATA | (unsigned)has_columns << SHAPE_TABLE;
    if (format_choose(call->exchange, shapes, protobuf_supports(call->body_api_version, call->body_kind), ret,
                      err) < 0)
        return -1;
    const char *include = ret->shape == SHAPE_TABLE ? http_param(call->exchange, "includeObject") : NULL;
    if (!str_in(include, "", "Metadata", "None", "Object"))
        return error_set(
            err, REASON_BAD_REQUEST,
            "Unable to convert to Table as requested: includeObject: Invalid value: %s: must be 'Metadata', 'Object', 'None', or empty",
            str_quote(include));
    ret->row_object = str_eq(include, "None")     ? ROW_NONE
                      : str_eq(include, "Object") ? ROW_OBJECT
                                                  : ROW_METADATA;
    return 0;
}

static const char *meta_version(Format format)
{
    return format.beta ? "meta.k8s.io/v1beta1" : "meta.k8s.io/v1";
}

static const Doc *metadata_only(Format format, const Doc *object)
{
    return doc_build("{apiVersion:%s, kind:'PartialObjectMetadata', metadata:%p}", meta_version(format),
                     doc_get(object, "metadata"));
}

static const Doc *table_row(Format format, const Kind *kind, const Doc *object)
{
    const Doc *row = kind_row(kind, object);
    doc_set(&row, "object",
            format.row_object == ROW_OBJECT ? object
            : format.row_object == ROW_NONE ? &doc_null
                                            : metadata_only(format, object));
    return row;
}

static const Doc *empty_table(Format format, const Kind *kind, const Doc *metadata)
{
    return doc_build("{apiVersion:%s, columnDefinitions:%p, kind:'Table', metadata:%p}", meta_version(format),
                     kind_columns(kind), metadata);
}

const Doc *format_shape(Format format, const Kind *kind, const Doc *object)
{
    if (format.shape != SHAPE_TABLE)
        return format.shape == SHAPE_METADATA ? metadata_only(format, object) : object;
    const Doc *table = empty_table(
        format, kind, doc_build("{resourceVersion:%p}", doc_get(object, "metadata.resourceVersion")));
    doc_append(&table, "rows", table_row(format, kind, object));
    return table;
}

static void send_document(HttpExchange *exchange, Format format, int status, const Doc *doc)
{
    GString *body = g_string_sized_new(4000);
    if (format.encoding == ENCODING_PROTOBUF && !protobuf_write(body, doc))
        format.encoding = ENCODING_JSON;
    if (format.encoding == ENCODING_YAML)
        yaml_write(body, doc);
    if (format.encoding == ENCODING_JSON) {
        (format.pretty ? json_write_pretty : json_write)(body, doc);
        g_string_append_c(body, '\n');
    }
    http_reply_take(exchange, status, content_types[format.encoding], body);
}

static const Doc *list_item(Format format, const Kind *kind, const Doc *object)
{
    if (format.shape != SHAPE_WHOLE)
        return format.shape == SHAPE_TABLE ? table_row(format, kind, object) : metadata_only(format, object);
    if (!(kind->flags & KIND_CUSTOM) && format.encoding != ENCODING_PROTOBUF) {
        doc_remove(&object, "apiVersion");
        doc_remove(&object, "kind");
    }
    return object;
}

static void stream_json_list(Call *call, Format format, const Doc *head, const char *member, DocList items)
{
    GString *out = scratch_buffer();
    HttpStream *stream = NULL;
    json_write(out, head);
    g_string_append_printf(g_string_truncate(out, out->len - 1), ",\"%s\":[", member);
    FOR_EACH (object, items) {
        SCRATCH_SCOPE;
        json_write(object_index ? g_string_append_c(out, ',') : out, list_item(format, call->kind, object));
        if (out->len < LIST_PIECE)
            continue;
        stream = stream ? stream : http_stream_begin(call->exchange, 200, content_types[ENCODING_JSON]);
        http_stream_write(stream, bytes_in(out));
        g_string_truncate(out, 0);
        fiber_yield();
        if (http_stream_drain(stream, SEND_TIMEOUT, NULL) < 0) {
            http_stream_abort(stream);
            return;
        }
    }
    g_string_append(out, "]}\n");
    if (stream) {
        http_stream_write(stream, bytes_in(out));
        http_stream_end(stream);
    } else {
        http_reply(call->exchange, 200, content_types[ENCODING_JSON], bytes_in(out));
    }
}

static void send_list(Call *call, Format format, const Doc *list)
{
    const char *member = format.shape == SHAPE_TABLE ? "rows" : "items";
    const Doc *head = list, *metadata = doc_get(list, "metadata");
    doc_remove(&head, "items");
    if (format.shape == SHAPE_TABLE)
        head = empty_table(format, call->kind, metadata);
    if (format.shape == SHAPE_METADATA)
        head = doc_build("{apiVersion:%s, kind:'PartialObjectMetadataList', metadata:%p}",
                         meta_version(format), metadata);
    if (format.encoding == ENCODING_JSON && !format.pretty) {
        stream_json_list(call, format, head, member, doc_items(list, "items"));
        return;
    }
    DocList items = { 0 };
    DOC_EACH (object, list, "items")
        doc_list_add(&items, list_item(format, call->kind, object));
    doc_set(&head, member, doc_of_list(items));
    send_document(call->exchange, format, 200, head);
}

void reply_result(Call *call, Format format, int status, const Doc *result)
{
    Verb verb = call->request->verb;
    if (verb == VERB_LIST || verb == VERB_DELETE_COLLECTION)
        send_list(call, format, result);
    else if (doc_is(result, "kind", "Status") && doc_is(result, "apiVersion", "v1"))
        send_document(call->exchange, format, status, result);
    else
        send_document(call->exchange, format, status, format_shape(format, call->kind, result));
}

void reply_warnings(const Call *call)
{
    size_t total = 0;
    STR_EACH (warning, call->request->warnings) {
        const char *quoted = str_quote(str_printable(strf("%.*s", (int)MAX_WARNING_BYTES / 2, warning)));
        if ((total += strlen(quoted)) > 4 * MAX_WARNING_BYTES)
            return;
        http_add_header(call->exchange, "warning", str_cat("299 - ", quoted));
    }
}

void reply_object(HttpExchange *exchange, int status, const Doc *object)
{
    Format format = { 0 };
    format_choose(exchange, 1u << SHAPE_WHOLE, true, &format, NULL);
    send_document(exchange, format, status, object);
}

void reply_error(HttpExchange *exchange, const Error *err)
{
    const Doc *status = status_from_error(err);
    int64_t retry = doc_int(status, "details.retryAfterSeconds"), code = doc_int(status, "code");
    if (retry > 0)
        http_add_header(exchange, "retry-after", str_from_int(retry));
    reply_object(exchange, code >= 400 && code < 600 ? (int)code : 500, status);
}
