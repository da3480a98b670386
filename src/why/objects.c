/* Whole objects and logs as evidence. Only what a rule reads is kept, so that a large cluster fits. */
#include "object/pod.h"
#include "why/evidence.h"
#include "why/health.h"

#define LIMIT_RANGER "kubernetes.io/limit-ranger"
#define LOG_TAIL (128 * KIB) /* what a container said last is what counts */

static const Doc *pick(const Doc *from, const char *const *keys)
{
    MemberList members = { 0 };
    for (; *keys; keys++)
        member_list_add(&members, *keys, doc_member(from, *keys));
    return doc_of_members(members);
}

static void slim_container(const Doc **container)
{
    *container = pick(*container, STRINGS("image", "name", "resources", "restartPolicy", "volumeMounts"));
}

static bool never_restarted(const Doc *pod)
{
    FOR_EACH (status, pod_container_statuses(pod))
        if (doc_int(status, "restartCount"))
            return false;
    return true;
}

static const Doc *slim(const Doc *object, const char *kind)
{
    const Doc *meta =
        pick(doc_get(object, "metadata"), STRINGS("creationTimestamp", "deletionTimestamp", "finalizers",
                                                  "generation", "labels", "ownerReferences"));
    doc_set_member(&meta, "annotations", LIMIT_RANGER,
                   doc_member(doc_get(object, "metadata.annotations"), LIMIT_RANGER));
    const Doc *spec = doc_get(object, "spec"), *status = doc_get(object, "status");
    if (str_eq(kind, "Pod") && pod_is_ready(object) && never_restarted(object))
        return doc_build(
            "{metadata:%p, spec:{nodeName:%p}, status:{conditions:[{status:'True', type:'Ready'}], phase:'Running'}}",
            meta, doc_get(spec, "nodeName"));
    spec = pick(spec, STRINGS("containers", "externalIPs", "finalizers", "initContainers", "nodeName",
                              "nodeSelector", "readinessGates", "replicas", "restartPolicy", "selector",
                              "service", "serviceAccountName", "storageClassName", "taints", "template",
                              "type", "version", "volumes"));
    doc_edit_each(&spec, "containers", slim_container);
    doc_edit_each(&spec, "initContainers", slim_container);
    doc_edit_each(&spec, "template.spec.containers", slim_container);
    return doc_build("{metadata:%p, spec:%p, status:%p, subsets:%p}", meta, spec,
                     doc_len(status, "") ? status : NULL,
                     str_eq(kind, "Endpoints") ? doc_of_int((int64_t)doc_len(object, "subsets")) : NULL);
}

static const char *guess_kind(const Doc *object)
{
    static const struct {
        const char *path, *kind;
    } signs[] = {
        { "involvedObject", "Event" },
        { "regarding", "Event" },
        { "spec.containers", "Pod" },
        { "status.containerStatuses", "Pod" },
        { "status.qosClass", "Pod" },
        { "status.nodeInfo", "Node" },
        { "spec.clusterIP", "Service" },
        { "spec.strategy", "Deployment" },
        { "spec.serviceName", "StatefulSet" },
        { "status.desiredNumberScheduled", "DaemonSet" },
        { "spec.backoffLimit", "Job" },
        { "spec.template", "ReplicaSet" },
        { "spec.capacity", "PersistentVolume" },
        { "spec.accessModes", "PersistentVolumeClaim" },
        { "spec.finalizers", "Namespace" },
        { "spec.versionPriority", "APIService" },
    };
    for (size_t i = 0; i < COUNT(signs); i++)
        if (doc_has(object, signs[i].path))
            return signs[i].kind;
    return str_in(doc_str(object, "status.phase"), "Active", "Terminating") && !*meta_namespace(object)
               ? "Namespace"
               : NULL;
}

static const Doc *first_of(const Doc *object, const char *const *paths)
{
    for (; *paths; paths++)
        if (doc_has(object, *paths))
            return doc_get(object, *paths);
    return NULL;
}

static void add_event(Evidence *evidence, const Doc *event, const char *source)
{
    const Doc *about = first_of(event, STRINGS("involvedObject", "regarding"));
    const char *field = doc_str(about, "fieldPath"), *container = strchr(field, '{');
    Subject *subject = evidence_subject(evidence, doc_str(about, "kind"), doc_str(about, "namespace"),
                                        doc_str(about, "name"));
    evidence_say(evidence, subject,
                 (Statement){
                     ORIGIN_EVENT,
                     doc_str(first_of(event, STRINGS("message", "note")), ""),
                     source,
                     doc_str(event, "reason"),
                     container ? str_copy_n(container + 1, strcspn(container + 1, "}")) : NULL,
                     doc_is(event, "type", "Warning"),
                     doc_int(first_of(event, STRINGS("series.count", "count", "deprecatedCount")), ""),
                     doc_time(first_of(event, STRINGS("series.lastObservedTime", "lastTimestamp",
                                                      "deprecatedLastTimestamp", "eventTime",
                                                      "metadata.creationTimestamp")),
                              ""),
                 });
}

/* Where the input does not say when it was taken, it was no earlier than anything in it. */
static void note_times(Evidence *evidence, const Doc *object)
{
    const char *latest = doc_str(object, "metadata.creationTimestamp");
    DOC_EACH (condition, object, "status.conditions")
        STR_EACH (key, str_list_of(STRINGS("lastTransitionTime", "lastHeartbeatTime")))
            if (strcmp(doc_str(condition, key), latest) > 0)
                latest = doc_str(condition, key);
    Time time;
    if (time_parse(latest, &time))
        evidence->now = MAX(evidence->now, time);
}

bool evidence_add(Evidence *evidence, const Doc *object, const char *kind, const char *source)
{
    const char *own = doc_str(object, "kind");
    if (doc_type(doc_get(object, "items")) == DOC_ARRAY) {
        bool any = str_ends(own, "List");
        DOC_EACH (item, object, "items")
            any |= evidence_add(evidence, item,
                                str_ends(own, "List") && own[4] ? str_copy_n(own, strlen(own) - 4) : kind,
                                source);
        return any;
    }
    SCRATCH_SCOPE;
    kind = str_or(own, kind ? kind : guess_kind(object));
    if (str_eq(kind, "Event") && doc_has(object, "reason")) {
        add_event(evidence, object, source);
        return true;
    }
    if (!kind || !*meta_name(object))
        return false;
    if (!evidence->now_known)
        note_times(evidence, object);
    evidence_observe(evidence, evidence_subject(evidence, kind, meta_namespace(object), meta_name(object)),
                     slim(object, kind), source);
    return true;
}

/* The time that a line starts with, or has near its start as JSON logs do. klog's has no year. */
static Time line_time(const char *line, Time now)
{
    Time time;
    if (strchr("IWEF", line[0]) && strspn(line + 1, "0123456789") == 4 && strlen(line) > 14)
        return now &&
                       time_parse(
                           strf("%.4s-%.2s-%.2sT%.8sZ", time_format(now, 0), line + 1, line + 3, line + 6),
                           &time) &&
                       time <= now + MINUTE
                   ? time
                   : 0;
    for (const char *at = line; (at = strstr(at, "20")) && at < line + 80; at++)
        if (strnlen(at, 20) == 20 && at[4] == '-' &&
            time_parse(str_copy_n(at, strspn(at, "0123456789-:.TZ+")), &time))
            return time;
    return 0;
}

void evidence_add_log(Evidence *evidence, Subject *pod, const char *container, Bytes log, const char *source)
{
    const char *end = log.data + log.len;
    for (const char *at = log.len > LOG_TAIL ? end - LOG_TAIL : log.data, *next; at < end; at = next + 1) {
        SCRATCH_SCOPE;
        next = memchr(at, '\n', end - at);
        next = next ? next : end;
        const char *line = str_trim(str_copy_n(at, next - at));
        if (*line && !str_starts(line, "==== "))
            evidence_say(evidence, pod,
                         (Statement){ ORIGIN_TEXT, line, source, .container = container,
                                      .time = line_time(line, evidence->now) });
    }
}
