#include "why/capture.h"

#include "base/fs.h"
#include "doc/json.h"
#include "image/helper.h"
#include "net/url.h"
#include "why/health.h"

#include <sys/mman.h>

#define LIST_TIMEOUT MINUTE
#define LOG_TIMEOUT (5 * SECOND)
#define READERS 8
#define MAX_LOGS 400
#define FAILING_LOG_LINES 300
#define HEALTHY_LOG_LINES 50

/* A job for each of `count` things, a few at a time. */
typedef struct Sweep {
    const Live *live;
    Capture *capture;
    ResourceList resources;
    DocList wanted_logs;
    size_t next, count;
    int (*job)(struct Sweep *sweep, size_t index, Error *err);
} Sweep;

static int sweep_on(size_t reader, void *data, Error *err)
{
    Sweep *sweep = data;
    while (sweep->next < sweep->count)
        if (sweep->job(sweep, sweep->next++, err) < 0)
            return -1;
    return 0;
}

static int list_pages(const Live *live, const Resource *resource, DocList *items, Error *err)
{
    const char *path =
        str_cat(*resource->group ? "/apis/" : "/api/", resource_api_version(resource),
                live->ns && resource->namespaced ? str_cat("/namespaces/", url_escape(live->ns)) : "", "/",
                resource->plural);
    for (const char *token = ""; token;) {
        const Doc *page;
        if (remote_get_json(live->remote, str_cat(path, "?limit=500&continue=", url_escape(token)),
                            LIST_TIMEOUT, &page, err) < 0)
            return -1;
        doc_list_extend(items, doc_items(page, "items"));
        token = str_or(doc_str(page, "metadata.continue"), NULL);
    }
    return 0;
}

/* Without pods nothing can be said; anything else that is refused is only noted. */
static int read_list(Sweep *sweep, size_t index, Error *err)
{
    const Resource *resource = sweep->resources.items[index];
    DocList items = { 0 };
    if (list_pages(sweep->live, resource, &items, err) == 0)
        doc_list_add(&sweep->capture->lists,
                     doc_build("{apiVersion:%s, items:%p, kind:%s, resource:%s}",
                               resource_api_version(resource), doc_of_list(items),
                               str_cat(resource->kind, "List"), resource_name(resource)));
    else if (resource_equal(resource, &res_pods))
        return -1;
    else
        str_list_add(&sweep->capture->gaps, resource_name(resource));
    return 0;
}

static int read_log(Sweep *sweep, size_t index, Error *err)
{
    const Doc *log = sweep->wanted_logs.items[index];
    const char *path = strf("/api/v1/namespaces/%s/pods/%s/log?container=%s&previous=%s&tailLines=%" PRId64
                            "&limitBytes=1000000&timestamps=true",
                            url_escape(doc_str(log, "namespace")), url_escape(doc_str(log, "pod")),
                            url_escape(doc_str(log, "container")),
                            doc_bool(log, "previous") ? "true" : "false", doc_int(log, "lines"));
    Bytes text;
    if (remote_get(sweep->live->remote, path, LOG_TIMEOUT, &text, err) == 0) {
        doc_set_str(&log, "text", scratch_defer(g_free, g_utf8_make_valid(text.data, (gssize)text.len)));
        doc_list_add(&sweep->capture->logs, log);
    }
    /* A node that does not answer would cost the timeout for each of its containers. */
    if (err->reason == REASON_TIMEOUT)
        sweep->count = MIN(sweep->count, sweep->next + READERS);
    error_clear(err);
    return 0;
}

static void want_logs(DocList *wanted, const Doc *pod, int lines)
{
    FOR_EACH (status, pod_container_statuses(pod)) {
        const Doc *log = doc_build("{container:%p, lines:%d, namespace:%s, pod:%s}", doc_get(status, "name"),
                                   lines, meta_namespace(pod), meta_name(pod));
        bool waiting = doc_has(status, "state.waiting");
        if (!waiting && !doc_is(status, "state.terminated.reason", "Completed"))
            doc_list_add(wanted, log);
        doc_set_bool(&log, "previous", true);
        if (doc_has(status, "lastState.terminated") && !doc_bool(status, "ready"))
            doc_list_add(wanted, log);
    }
}

/* Those of failing pods first. A pod that is well may be an operator whose requests are refused. */
static DocList choose_logs(const Capture *capture)
{
    DocList wanted = { 0 },
            pods = doc_items(doc_find(doc_of_list(capture->lists), "", "resource", "pods"), "items");
    for (int well = 0; well < 2; well++)
        FOR_EACH (pod, pods)
            if (wanted.len < MAX_LOGS && (health_of("Pod", pod) == HEALTH_WELL) == well)
                want_logs(&wanted, pod, well ? HEALTHY_LOG_LINES : FAILING_LOG_LINES);
    return wanted;
}

static int compare_lists(const Doc *a, const Doc *b)
{
    return strcmp(doc_str(a, "resource"), doc_str(b, "resource"));
}

static const char *log_path(const Doc *log)
{
    return strf("namespaces/%s/pods/%s/%s/%s.log", doc_str(log, "namespace"), doc_str(log, "pod"),
                doc_str(log, "container"), doc_bool(log, "previous") ? "previous" : "current");
}

static int compare_logs(const Doc *a, const Doc *b)
{
    return strcmp(log_path(a), log_path(b));
}

int capture_take(const Live *live, bool with_secrets, Capture *ret, Error *err)
{
    Capture capture = { clock_now() };
    Sweep sweep = { live, &capture, .job = read_list };
    if (client_discover(&live->client, &sweep.resources, err) < 0)
        return -1;
    for (size_t i = 0; i < sweep.resources.len; i++) {
        const char *name = resource_name(sweep.resources.items[i]);
        if (!str_in(name, "events.events.k8s.io", "controllerrevisions.apps", "componentstatuses") &&
            (with_secrets || !str_eq(name, "secrets")))
            sweep.resources.items[sweep.count++] = sweep.resources.items[i];
    }
    if (fiber_parallel(READERS, sweep_on, &sweep, err) < 0)
        return -1;
    sweep = (Sweep){ live, &capture, .wanted_logs = choose_logs(&capture), .job = read_log };
    sweep.count = sweep.wanted_logs.len;
    fiber_parallel(READERS, sweep_on, &sweep, err);

    capture.lists = doc_list_sorted(capture.lists, compare_lists);
    capture.logs = doc_list_sorted(capture.logs, compare_logs);
    if (capture.gaps.len)
        capture.gaps = str_split(
            str_cat("These could not be read: ", str_join(str_list_sorted(capture.gaps), ", "), "."), "\n");
    *ret = capture;
    return 0;
}

void evidence_read_capture(Evidence *evidence, const Capture *capture)
{
    evidence->now = capture->taken;
    evidence->now_known = evidence->has_state = true;
    FOR_EACH (list, capture->lists) {
        g_hash_table_add(evidence->listed,
                         g_strndup(doc_str(list, "kind"), doc_len(list, "kind") - strlen("List")));
        evidence_add(evidence, list, NULL, str_cat("the cluster's ", doc_str(list, "resource")));
    }
    FOR_EACH (log, capture->logs)
        evidence_add_log(evidence,
                         evidence_subject(evidence, "Pod", doc_str(log, "namespace"), doc_str(log, "pod")),
                         doc_str(log, "container"), doc_bytes(log, "text"),
                         strf("the %slog of %s in %s", doc_bool(log, "previous") ? "previous " : "",
                              doc_str(log, "container"), doc_str(log, "pod")));
    STR_EACH (gap, capture->gaps)
        evidence_note_gap(evidence, gap);
}

/* The names come from the server, and must not lead out of the folder where someone unpacks this. */
static int add_file(int fd, const char *path, Bytes content, Error *err)
{
    path = str_printable(str_join(str_split(path, "../"), "__/"));
    return fd_write_all(fd, bytes_of(strf("%zu snapshot/%s\n", content.len, path)), err) < 0
               ? -1
               : fd_write_all(fd, content, err);
}

static int add_json(int fd, const char *name, const Doc *doc, Error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_write_pretty(text, doc);
    return add_file(fd, str_cat(name, ".json"), bytes_in(g_string_append_c(text, '\n')), err);
}

int capture_write(const Capture *capture, const char *path, Error *err)
{
    AUTO_FD int files = memfd_create("snapshot", MFD_CLOEXEC);
    if (files < 0)
        return error_errno(err, "make a memory file");
    const Doc *about = doc_build("{kind:%s, notRead:%p, takenAt:%p, version:1}", SNAPSHOT_KIND,
                                 doc_of_strings(capture->gaps), doc_of_time(capture->taken));
    if (add_json(files, "about", about, err) < 0)
        return -1;
    FOR_EACH (list, capture->lists) {
        DocList items = { 0 };
        DOC_EACH (item, list, "items") {
            doc_take(&item, list, "apiVersion");
            doc_set(&item, "kind",
                    doc_of_bytes((Bytes){ doc_str(list, "kind"), doc_len(list, "kind") - strlen("List") }));
            doc_list_add(&items, item);
        }
        if (add_json(files, str_cat("objects/", doc_str(list, "resource")),
                     doc_build("{apiVersion:'v1', items:%p, kind:'List'}", doc_of_list(items)), err) < 0)
            return -1;
    }
    FOR_EACH (log, capture->logs)
        if (add_file(files, log_path(log), doc_bytes(log, "text"), err) < 0)
            return -1;
    lseek(files, 0, SEEK_SET);
    return helper_call("pack", doc_build("{path:%s}", path), files, &about, err);
}
