/* The files of a snapshot. Ours, `kubectl cluster-info dump`, must-gather and Verrazzano's all have lists of
 * objects in JSON or YAML, and logs in folders named after their pods. */
#include "doc/json.h"
#include "doc/yaml.h"
#include "why/capture.h"
#include "why/source.h"

#define WINDOW (128 * KIB)
#define MAX_VALUE (16 * MIB)
#define MAX_YAML (64 * MIB)
#define MAX_NOTES (1 * MIB)
#define LOG_START "==== START logs for container "

/* The bulk of most objects, and nothing that a rule reads. */
static const char *const unwanted[] = {
    "managedFields", "env",  "data",    "versions", "images",          "tolerations",   "affinity",
    "projected",     "args", "command", "ports",    "securityContext", "livenessProbe", "readinessProbe",
    "startupProbe",  NULL
};

/* Move past white space, and then past `c` if that is next. */
static bool accept(Source *source, char c)
{
    for (Bytes text; (text = source_peek(source, 1)).len; source_take(source, 1))
        if (!g_ascii_isspace(*text.data)) {
            bool found = *text.data == c;
            source_take(source, found);
            return found;
        }
    return false;
}

static const Doc *next_value(Source *source)
{
    for (size_t want = WINDOW; want <= MAX_VALUE; want *= 2) {
        Bytes text = source_peek(source, want), rest = text;
        const Doc *value;
        if (json_parse_next_without(&rest, unwanted, &value, NULL) == 0) {
            source_take(source, text.len - rest.len);
            return value;
        }
        if (text.len < want)
            break;
    }
    return NULL;
}

static void note_listed(Evidence *evidence, const char *kind)
{
    if (!str_empty(kind))
        g_hash_table_add(evidence->listed, g_strdup(kind));
    evidence->has_state |= str_eq(kind, "Pod");
}

static bool read_items(Evidence *evidence, Source *source, const char *kind, const char *path)
{
    note_listed(evidence, kind);
    for (bool more = !accept(source, ']'); more; more = !accept(source, ']')) {
        SCRATCH_SCOPE;
        const Doc *item = next_value(source);
        if (!item)
            return false;
        evidence_add(evidence, item, kind, path);
        accept(source, ',');
    }
    return true;
}

/* The kind that a file is named after, such as pods.json or replication-controllers.json; or NULL. */
static const char *kind_of_file(const char *path)
{
    const char *name = strrchr(str_cat("/", path), '/') + 1,
               *kind = kind_from_alias(str_join(str_split(name, "-"), ""));
    return g_ascii_isupper(*kind) ? kind : NULL;
}

/* A list's items are read one at a time; its other members, or those of a lone object, are gathered. */
static bool read_json(Evidence *evidence, Source *source, const char *path)
{
    const Doc *rest = NULL;
    if (str_starts(source_peek(source, 3).data, "\ufeff") && source->left >= 3)
        source_take(source, 3);
    if (accept(source, '['))
        return read_items(evidence, source, kind_of_file(path), path);
    if (!accept(source, '{'))
        return false;
    for (bool more = !accept(source, '}'); more; more = accept(source, ',')) {
        const Doc *key = next_value(source), *value = NULL;
        const char *kind = doc_str(rest, "kind");
        if (!key || !accept(source, ':'))
            return false;
        if (doc_is(key, "", "items") && accept(source, '[')) {
            if (!read_items(evidence, source,
                            strlen(kind) > 4 && str_ends(kind, "List") ? str_copy_n(kind, strlen(kind) - 4)
                                                                       : kind_of_file(path),
                            path))
                return false;
        } else if (!(value = next_value(source))) {
            return false;
        }
        doc_set_member(&rest, "", doc_str(key, ""), value);
    }
    Time taken = doc_is(rest, "kind", SNAPSHOT_KIND) ? doc_time(rest, "takenAt")
                 : str_ends(path, "/metadata.json")  ? doc_time(rest, "time")
                                                     : 0;
    if (taken) {
        evidence->now = taken;
        evidence->now_known = true;
        STR_EACH (gap, doc_strings(rest, "notRead"))
            evidence_note_gap(evidence, gap);
    }
    evidence_add(evidence, rest, NULL, path);
    return true;
}

typedef struct {
    Evidence *evidence;
    const char *path;
} YamlFile;

static int add_document(const Doc *doc, size_t line, void *data, Error *err)
{
    const YamlFile *file = data;
    if (doc_has(doc, "items"))
        note_listed(file->evidence, kind_of_file(file->path));
    evidence_add(file->evidence, doc, doc_has(doc, "items") ? kind_of_file(file->path) : NULL, file->path);
    return 0;
}

/* Only the end of each container's section is kept. */
static void read_log(Evidence *evidence, Source *source, Subject *pod, const char *container,
                     const char *path)
{
    GString *tail = scratch_buffer();
    for (Bytes text; (text = source_peek(source, WINDOW)).len;) {
        const char *marker = memmem(text.data, text.len, LOG_START, strlen(LOG_START));
        size_t len = marker              ? (size_t)(marker - text.data)
                     : text.len < WINDOW ? text.len
                                         : text.len - strlen(LOG_START);
        g_string_append_len(
            g_string_erase(tail, 0,
                           len >= WINDOW / 2 && tail->len > WINDOW ? (gssize)(tail->len - WINDOW / 2) : 0),
            text.data, (gssize)len);
        source_take(source, len);
        if (marker) {
            evidence_add_log(evidence, pod, container, bytes_in(tail), path);
            g_string_truncate(tail, 0);
            source_take(source, strlen(LOG_START));
            text = source_peek(source, KIB);
            container = str_copy_n(text.data, MIN(strcspn(text.data, " "), text.len));
            source_take(source, MIN(strcspn(text.data, "\n"), text.len));
        }
    }
    evidence_add_log(evidence, pod, container, bytes_in(tail), path);
}

/* .../NAMESPACE/POD/logs.txt, or .../NAMESPACE/pods/POD/CONTAINER/.../NAME.log */
static bool read_if_log(Evidence *evidence, Source *source, const char *path)
{
    StrList parts = str_split(path, "/");
    const char *const *part = parts.items, *const *last = part + parts.len - 1;
    if (str_eq(*last, "logs.txt") && parts.len >= 3) {
        read_log(evidence, source, evidence_subject(evidence, "Pod", last[-2], last[-1]), NULL, path);
        return true;
    }
    for (part++; str_ends(*last, ".log") && part + 2 < last; part++)
        if (str_eq(*part, "pods")) {
            read_log(evidence, source, evidence_subject(evidence, "Pod", part[-1], part[1]), part[2], path);
            return true;
        }
    return false;
}

void read_snapshot_file(Evidence *evidence, const char *path, Source *source)
{
    bool yaml = str_ends(path, ".yaml") || str_ends(path, ".yml"), read = true;
    if (!source->left || !*path)
        read = true;
    else if (str_ends(path, ".json"))
        read = read_json(evidence, source, path);
    else if (yaml)
        read = source->left <= MAX_YAML && yaml_parse_each(source_peek(source, MAX_YAML), add_document,
                                                           &(YamlFile){ evidence, path }, NULL) == 0;
    /* A folder may be no snapshot at all, but some output that was saved. */
    else if (!read_if_log(evidence, source, path) && !strchr(path, '/') && source->left <= MAX_NOTES &&
             (str_ends(path, ".txt") || str_ends(path, ".log")))
        evidence_read_paste(evidence, source_peek(source, MAX_NOTES), path);
    if (!read)
        evidence_note_gap(evidence, strf("%s is damaged or too large, and was not read to its end.", path));
    for (Bytes rest; (rest = source_peek(source, 1)).len;)
        source_take(source, rest.len);
}
