/* `kubectl describe`, and pieces of YAML or JSON that do not parse. Both are keys and values in a known
 * order, from which an object is put together again without relying on indentation. */
#include "why/paste.h"

/* ---- The draft ---- */

static void end_container(Draft *draft)
{
    const char *list = draft->init ? "initContainers" : "containers";
    doc_append(&draft->object, str_cat(draft->template ? "spec.template.spec." : "spec.", list),
               TAKE(draft->container));
    if (doc_len(draft->status, "state") || doc_len(draft->status, "lastState") ||
        doc_has(draft->status, "ready"))
        doc_append(&draft->object, draft->init ? "status.initContainerStatuses" : "status.containerStatuses",
                   draft->status);
    draft->status = NULL;
    draft->state = NULL;
}

static void end_items(Draft *draft)
{
    end_container(draft);
    doc_append(&draft->object, "status.conditions", TAKE(draft->condition));
    doc_append(&draft->object, "spec.volumes", TAKE(draft->volume));
}

Subject *draft_subject(Reader *r, const char *likely_kind)
{
    Draft *draft = &r->draft;
    const char *name = meta_name(draft->object), *kind = str_or(draft->kind, str_or(r->kind, likely_kind));
    if (str_eq(kind, "Event"))
        kind = likely_kind;
    if (!*name && str_eq(kind, r->kind))
        name = r->target;
    if (!draft->subject)
        draft->subject = evidence_subject(
            r->evidence, kind,
            str_in(kind, "Node", "Namespace") ? "" : str_or(meta_namespace(draft->object), r->ns), name);
    draft->open = true;
    return draft->subject;
}

void draft_finish(Reader *r)
{
    Draft *draft = &r->draft;
    end_items(draft);
    const Doc *object = draft->object;
    if (draft->event) {
        evidence_say(r->evidence, draft_subject(r, "Pod"),
                     (Statement){ ORIGIN_EVENT, doc_str(object, "status.message"), draft->source,
                                  doc_str(object, "status.reason"),
                                  .time = doc_time(object, "lastTimestamp") });
        object = NULL;
    }
    bool node = condition_find(object, "DiskPressure") || condition_find(object, "MemoryPressure");
    bool known = draft->kind || draft->subject || r->kind || doc_has(object, "status.conditions") ||
                 doc_has(object, "metadata.finalizers");
    if (object && known) {
        Subject *subject =
            draft_subject(r, node                                                  ? "Node"
                             : condition_find(object, "NamespaceContentRemaining") ? "Namespace"
                             : condition_find(object, "PodScheduled")              ? "Pod"
                                                                                   : "Resource");
        if (doc_has(object, "subsets"))
            evidence_observe(r->evidence,
                             evidence_subject(r->evidence, "Endpoints", subject->ns, subject->name),
                             doc_build("{subsets:%p}", doc_get(object, "subsets")), draft->source);
        evidence_observe(r->evidence, subject, object, draft->source);
    }
    *draft = (Draft){ 0 };
}

/* ---- Keys ---- */

typedef struct Key Key;
/* `at` is the first word of the value. Returns the word after what it took. */
typedef size_t KeyReader(Reader *r, const Key *key, size_t at);

struct Key {
    const char *label; /* without the colon */
    KeyReader *read;
    const char *path;
    const char *kind; /* which only this kind has */
    bool opens;       /* it can start a description whose head is missing */
};

static const char *unquote(const char *text)
{
    text += strspn(text, "\"'[");
    size_t len = strlen(text);
    while (len && strchr("\"',]", text[len - 1]))
        len--;
    return str_copy_n(text, len);
}

static bool is_label(const char *text)
{
    return str_ends(text, ":");
}

/* The value's first word, or "" if the next key has begun. */
static const char *value_at(const Reader *r, size_t at)
{
    return starts_line(r, at) || is_label(word(r, at)) ? "" : unquote(word(r, at));
}

static size_t past_value(const Reader *r, size_t at)
{
    return at + (*value_at(r, at) != '\0');
}

static size_t read_text(Reader *r, const Key *key, size_t at)
{
    const char *value = value_at(r, at);
    /* A key may come again further in, where it means something else. */
    if (*value && *value != '<' && !doc_has(r->draft.object, key->path))
        doc_set_str(&r->draft.object, key->path,
                    str_eq(key->label, "Node") ? str_copy_n(value, strcspn(value, "/")) : value);
    return past_value(r, at);
}

static size_t read_nothing(Reader *r, const Key *key, size_t at)
{
    return at;
}

static size_t read_kind(Reader *r, const Key *key, size_t at)
{
    if (!r->draft.kind && is_camel(value_at(r, at)) && !str_ends(value_at(r, at), "List") &&
        !(r->draft.manifest && *meta_name(r->draft.object)))
        r->draft.kind = value_at(r, at);
    return past_value(r, at);
}

static size_t read_section(Reader *r, const Key *key, size_t at)
{
    static const char *const names[] = {
        "", "containers", "conditions", "volumes", "gates", "events", "other"
    };
    Draft *draft = &r->draft;
    end_items(draft);
    for (draft->section = SECTION_TOP; !str_eq(names[draft->section], key->path);)
        draft->section++;
    draft->init = g_ascii_strncasecmp(key->label, "init", 4) == 0;
    draft->template |= str_eq(key->label, "Pod Template");
    if (draft->section == SECTION_CONTAINERS && !draft->kind && !draft->template)
        draft->kind = "Pod";
    return at;
}

static size_t read_labels(Reader *r, const Key *key, size_t at)
{
    size_t end = at;
    while (strchr(word(r, end), '=') && !is_label(word(r, end)))
        end++;
    const char *path =
        r->draft.template && str_starts(key->path, "metadata") ? "spec.template.metadata.labels" : key->path;
    if (end > at)
        doc_set(&r->draft.object, path,
                parse_labels(g_strdelimit((char *)words_between(r, at, end), " ", ',')));
    return end;
}

static size_t read_finalizers(Reader *r, const Key *key, size_t at)
{
    const char *path = r->draft.manifest && r->draft.section == SECTION_OTHER ? "spec.finalizers" : key->path;
    for (;
         str_in(word(r, at), "-", "[") || (!is_label(word(r, at)) && g_ascii_islower(*unquote(word(r, at))) &&
                                           (strpbrk(word(r, at), "./") || strstr(word(r, at), "Deletion")));
         at++)
        if (g_ascii_islower(*unquote(word(r, at))))
            doc_append(&r->draft.object, path, doc_of_str(unquote(word(r, at))));
    return at;
}

static size_t read_taints(Reader *r, const Key *key, size_t at)
{
    for (; strstr(word(r, at), ":No") || strstr(word(r, at), ":Prefer"); at++)
        doc_append(&r->draft.object, key->path,
                   doc_build("{key:%s}", str_copy_n(word(r, at), strcspn(word(r, at), "=:"))));
    return at;
}

static size_t read_owner(Reader *r, const Key *key, size_t at)
{
    doc_set(&r->draft.object, key->path,
            doc_build("[{controller:true, kind:%s, name:%s}]", key_namespace(word(r, at)),
                      key_name(word(r, at))));
    return past_value(r, at);
}

static size_t read_endpoints(Reader *r, const Key *key, size_t at)
{
    doc_set_int(&r->draft.object, key->path,
                doc_int(r->draft.object, key->path) + g_ascii_isdigit(*value_at(r, at)));
    return at;
}

static size_t read_ingress(Reader *r, const Key *key, size_t at)
{
    doc_append(&r->draft.object, key->path, &doc_empty_object);
    return at;
}

/* "3 desired | 1 updated | 3 total | 0 available" */
static size_t read_replicas(Reader *r, const Key *key, size_t at)
{
    if (!str_eq(word(r, at + 1), "desired") || !str_eq(word(r, at + 10), "available"))
        return at;
    doc_set_int(&r->draft.object, "spec.replicas", strtol(word(r, at), NULL, 10));
    doc_set_int(&r->draft.object, "status.availableReplicas", strtol(word(r, at + 9), NULL, 10));
    return at + 11;
}

/* Where items have no mark between them, a field that comes again begins the next. */
static void set_in_status(Draft *draft, const char *path, const Doc *value)
{
    if (doc_get(draft->status, path))
        end_container(draft);
    doc_set(&draft->status, path, value);
}

static void set_in_condition(Draft *draft, const char *path, const char *value)
{
    if (doc_has(draft->condition, path))
        end_items(draft);
    doc_set_str(&draft->condition, path, value);
}

static size_t read_state(Reader *r, const Key *key, size_t at)
{
    Draft *draft = &r->draft;
    at += str_eq(word(r, at), "{");
    const char *name = str_lower(unquote(g_strdelimit(str_copy(word(r, at)), ":", ',')));
    draft->section = SECTION_CONTAINERS;
    draft->kind = str_or(draft->kind, "Pod");
    set_in_status(draft, key->path, &doc_empty_object);
    draft->state = str_in(name, "waiting", "running", "terminated") ? str_cat(key->path, ".", name) : NULL;
    if (draft->state)
        doc_set(&draft->status, draft->state, &doc_empty_object);
    return at + (draft->state != NULL);
}

static void set_detail(Draft *draft, const char *field, const Doc *value)
{
    if (draft->state)
        doc_set(&draft->status, str_cat(draft->state, ".", field), value);
    else if (draft->section == SECTION_CONDITIONS)
        set_in_condition(draft, field, doc_str(value, ""));
    else if (str_in(field, "reason", "message"))
        doc_set(&draft->object, str_cat("status.", field), value);
}

static size_t read_detail(Reader *r, const Key *key, size_t at)
{
    set_detail(&r->draft, key->path,
               str_eq(key->path, "exitCode") ? doc_of_int(strtol(value_at(r, at), NULL, 10))
                                             : doc_of_str(value_at(r, at)));
    return past_value(r, at);
}

static void take_message(Reader *r, const char *text)
{
    set_detail(&r->draft, "message", doc_of_str(r->draft.manifest ? unquote(text) : text));
}

static size_t read_message(Reader *r, const Key *key, size_t at)
{
    r->sink = take_message;
    return at;
}

/* "Wed, 18 Mar 2026 11:15:31 +0000" */
static size_t parse_date(const Reader *r, size_t at, Time *ret)
{
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    const char *month = strlen(word(r, at + 2)) == 3 ? strstr(months, word(r, at + 2)) : NULL,
               *zone = word(r, at + 5);
    bool found = month && strlen(zone) == 5 &&
                 time_parse(strf("%s-%02td-%sT%s%.3s:%s", word(r, at + 3), (month - months) / 3 + 1,
                                 word(r, at + 1), word(r, at + 4), zone, zone + 3),
                            ret);
    return found ? at + 6 : at;
}

static size_t read_time(Reader *r, const Key *key, size_t at)
{
    Time time = 0;
    size_t end = time_parse(value_at(r, at), &time) ? at + 1 : parse_date(r, at, &time);
    if (r->draft.state && time > 0)
        set_detail(&r->draft, key->path, doc_of_time(time));
    if (!r->evidence->now_known)
        r->evidence->now = MAX(r->evidence->now, time);
    return end;
}

static size_t read_container_field(Reader *r, const Key *key, size_t at)
{
    const char *value = value_at(r, at);
    if (r->draft.section == SECTION_CONTAINERS)
        set_in_status(&r->draft, key->path,
                      is_number(value) ? doc_of_int(strtol(value, NULL, 10))
                                       : doc_of_bool(!g_ascii_strcasecmp(value, "true")));
    r->draft.state = NULL;
    return past_value(r, at);
}

static size_t read_limits(Reader *r, const Key *key, size_t at)
{
    if (r->draft.limits && key->path)
        doc_set_str(&r->draft.container, key->path, value_at(r, at));
    r->draft.limits = str_eq(key->label, "Limits");
    return at;
}

static size_t read_volume_source(Reader *r, const Key *key, size_t at)
{
    if (r->draft.manifest)
        end_items(&r->draft);
    doc_set_str(&r->draft.volume, key->path, value_at(r, at));
    return past_value(r, at);
}

static size_t read_status(Reader *r, const Key *key, size_t at)
{
    Draft *draft = &r->draft;
    const char *value = value_at(r, at);
    if (str_in(value, "True", "False", "Unknown") && draft->section == SECTION_CONDITIONS)
        set_in_condition(draft, "status", value);
    else if (str_eq(value, "Terminating") && str_eq(word(r, at + 1), "(lasts"))
        doc_set_str(&draft->object, "metadata.deletionTimestamp",
                    str_cat("set, ", words_between(r, at + 1, at + 3)));
    else if (is_camel(value) && !doc_has(draft->object, "status.phase"))
        doc_set_str(&draft->object, "status.phase", value);
    return past_value(r, at);
}

static size_t read_type(Reader *r, const Key *key, size_t at)
{
    Draft *draft = &r->draft;
    const char *value = value_at(r, at);
    if (str_in(value, "ClusterIP", "NodePort", "LoadBalancer")) {
        draft->kind = "Service";
        doc_set_str(&draft->object, "spec.type", value);
        doc_overlay(&draft->object, "status.loadBalancer", doc_build("{described:true}"));
    } else if (draft->section == SECTION_CONDITIONS) {
        set_in_condition(draft, "type", value);
    } else if (draft->event) {
        draft_finish(r);
    }
    return past_value(r, at);
}

static size_t read_event_start(Reader *r, const Key *key, size_t at)
{
    r->draft.event = true;
    return at;
}

static size_t read_condition_start(Reader *r, const Key *key, size_t at)
{
    if (r->draft.section == SECTION_CONDITIONS)
        end_items(&r->draft);
    return at;
}

static size_t read_name(Reader *r, const Key *key, size_t at)
{
    Draft *draft = &r->draft;
    if (draft->section == SECTION_VOLUMES)
        doc_set_str(&draft->volume, "configMap.name", value_at(r, at));
    else if (draft->section == SECTION_CONTAINERS && draft->manifest)
        set_in_status(draft, "name", doc_of_str(value_at(r, at)));
    else if (draft->section == SECTION_TOP)
        return read_text(r, key, at);
    return past_value(r, at);
}

static const Key description_keys[] = {
    { "Name", read_name, "metadata.name" },
    { "Namespace", read_text, "metadata.namespace" },
    { "Kind", read_kind },
    { "Labels", read_labels, "metadata.labels" },
    { "Selector", read_labels, "spec.selector" },
    { "Node-Selectors", read_labels, "spec.nodeSelector" },
    { "Node", read_text, "spec.nodeName", "Pod" },
    { "Controlled By", read_owner, "metadata.ownerReferences" },
    { "Status", read_status },
    { "Type", read_type },
    { "Finalizers", read_finalizers, "metadata.finalizers" },
    { "Deletion Timestamp", read_text, "metadata.deletionTimestamp" },
    { "Not After", read_text, "status.notAfter" },
    { "Taints", read_taints, "spec.taints", "Node", true },
    { "Roles", read_nothing, NULL, "Node" },
    { "Claim", read_nothing, NULL, "PersistentVolume" },
    { "Used By", read_nothing, NULL, "PersistentVolumeClaim" },
    { "Mounted By", read_nothing, NULL, "PersistentVolumeClaim" },
    { "Volume", read_nothing, NULL, "PersistentVolumeClaim" },
    { "StrategyType", read_nothing, NULL, "Deployment" },
    { "Parallelism", read_nothing, NULL, "Job" },
    { "Update Strategy", read_nothing, NULL, "StatefulSet" },
    { "Nodes Scheduled", read_nothing, NULL, "DaemonSet" },
    { "Pods Status", read_nothing, NULL, "ReplicaSet" },
    { "Replicas", read_replicas },
    { "Endpoints", read_endpoints, "subsets", "Service" },
    { "LoadBalancer Ingress", read_ingress, "status.loadBalancer.ingress" },
    { "External IPs", read_ingress, "spec.externalIPs" },
    { "Pod Template", read_section, "other" },
    { "Init Containers", read_section, "containers", NULL, true },
    { "Containers", read_section, "containers", NULL, true },
    { "Readiness Gates", read_section, "gates", "Pod", true },
    { "Conditions", read_section, "conditions", NULL, true },
    { "Volumes", read_section, "volumes" },
    { "Events", read_section, "events", NULL, true },
    { "QoS Class", read_section, "other" },
    { "Addresses", read_section, "other" },
    { "Spec", read_section, "other" },
    { "OldReplicaSets", read_section, "other" },
    { "Capacity", read_section, "other" },
    { "Last State", read_state, "lastState", NULL, true },
    { "State", read_state, "state", NULL, true },
    { "Reason", read_detail, "reason" },
    { "Message", read_message },
    { "Exit Code", read_detail, "exitCode" },
    { "Started", read_time, "startedAt" },
    { "Finished", read_time, "finishedAt" },
    { "Ready", read_container_field, "ready" },
    { "Restart Count", read_container_field, "restartCount" },
    { "Limits", read_limits },
    { "Requests", read_limits },
    { "memory", read_limits, "resources.limits.memory" },
    { "ClaimName", read_volume_source, "persistentVolumeClaim.claimName" },
    { "SecretName", read_volume_source, "secret.secretName" },
    { "Last Transition Time", read_condition_start },
    { 0 },
};

static const Key manifest_keys[] = {
    { "apiVersion", read_nothing, NULL, NULL, true },
    { "kind", read_kind },
    { "metadata", read_section, "", NULL, true },
    { "name", read_name, "metadata.name" },
    { "namespace", read_text, "metadata.namespace" },
    { "deletionTimestamp", read_text, "metadata.deletionTimestamp", NULL, true },
    { "finalizers", read_finalizers, "metadata.finalizers", NULL, true },
    { "spec", read_section, "other" },
    { "nodeName", read_text, "spec.nodeName" },
    { "claimName", read_volume_source, "persistentVolumeClaim.claimName" },
    { "phase", read_status },
    { "status", read_status },
    { "type", read_type },
    { "conditions", read_section, "conditions", NULL, true },
    { "containerStatuses", read_section, "containers", NULL, true },
    { "initContainerStatuses", read_section, "containers", NULL, true },
    { "lastState", read_state, "lastState", NULL, true },
    { "state", read_state, "state", NULL, true },
    { "reason", read_detail, "reason" },
    { "message", read_message },
    { "exitCode", read_detail, "exitCode" },
    { "startedAt", read_time, "startedAt" },
    { "finishedAt", read_time, "finishedAt" },
    { "ready", read_container_field, "ready" },
    { "restartCount", read_container_field, "restartCount" },
    { "lastTransitionTime", read_nothing },
    { "involvedObject", read_event_start, NULL, NULL, true },
    { "lastTimestamp", read_text, "lastTimestamp" },
    { "ingress", read_ingress, "status.loadBalancer.ingress" },
    { 0 },
};

/* The key whose label starts at `at`; *ret_value gets the word after it. */
static const Key *key_at(const Reader *r, const Key *keys, size_t at, size_t *ret_value)
{
    size_t end = at;
    while (end < at + 2 && !is_label(word(r, end)))
        end++;
    if (!is_label(word(r, end)) || (keys == manifest_keys && end > at))
        return NULL;
    char *label = (char *)words_between(r, at, end + 1);
    label[strlen(label) - 1] = '\0';
    label = (char *)unquote(label);
    *ret_value = end + 1;
    for (; keys->label; keys++)
        if (*keys->label == *label && str_eq(keys->label, label))
            return keys;
    return NULL;
}

/* Does this key begin another object? */
static bool begins_object(const Reader *r, const Key *key, size_t at, size_t value)
{
    const Draft *draft = &r->draft;
    if (str_eq(key->label, "Name"))
        return str_in(word(r, value + 1), "Namespace:", "Roles:", "Role:", "Labels:", "Selector:")
                   ? !(draft->open && str_in(word(r, at - 1), "Service:", "Ref:"))
                   : !draft->open || draft->section == SECTION_EVENTS;
    if (str_in(key->label, "metadata", "apiVersion"))
        return !draft->manifest ||
               (!draft->event && (doc_has(draft->object, "status") || draft->condition || draft->status));
    return str_eq(key->label, "involvedObject");
}

static bool key_applies(const Reader *r, const Key *key, bool manifest, size_t value)
{
    const char *next = str_lower(unquote(word(r, value + str_eq(word(r, value), "{"))));
    if (key->read == read_state && !str_starts(next, "waiting") && !str_starts(next, "running") &&
        !str_starts(next, "terminated") && !(manifest && r->draft.manifest))
        return false;
    if (key->read == read_state && !manifest && !g_ascii_isupper(*word(r, value)))
        return false;
    return r->draft.open && r->draft.section != SECTION_EVENTS && r->draft.manifest == manifest
               ? true
               : key->opens && (!r->draft.open || starts_line(r, value - 1) || starts_line(r, value - 2));
}

static size_t read_key(Reader *r, size_t at)
{
    bool manifest =
        !g_ascii_isupper(*unquote(word(r, at))) && !(str_eq(word(r, at), "memory:") && !r->draft.manifest);
    size_t value;
    const Key *key = key_at(r, manifest ? manifest_keys : description_keys, at, &value);
    bool fresh = key && begins_object(r, key, at, value);
    /* "Name:" is also the end of other labels, such as "Priority Class Name:". */
    if (!key || (!fresh && !key_applies(r, key, manifest, value)) ||
        (str_in(word(r, at - 1), "Class", "Secret", "Common") && !starts_line(r, at)))
        return 0;
    claim(r, at, value, NULL);
    if (fresh || (r->draft.open && (r->draft.manifest != manifest || r->draft.section == SECTION_EVENTS)))
        draft_finish(r);
    if (!r->draft.open)
        r->draft = (Draft){ true, manifest, .source = source_at(r, at) };
    r->draft.kind = str_or(r->draft.kind, r->draft.template && str_eq(key->kind, "Pod") ? NULL : key->kind);
    r->log_of = NULL;
    r->columns.len = 0;
    r->last_key_line = r->words[at].line;
    size_t end = key->read(r, key, value);
    return r->unclaimed = MIN(end, r->count);
}

/* ---- What has no fixed label ---- */

static void take_condition_message(Reader *r, const char *text)
{
    doc_set_str(&r->draft.condition, "message", str_or(text, NULL));
}

/* "Ready False", which a node's table follows with two dates, a reason and a message. */
static size_t read_condition_row(Reader *r, size_t at)
{
    Time time = 0;
    if (!str_in(word(r, at + 1), "True", "False", "Unknown") ||
        !(is_camel(word(r, at)) || strchr(word(r, at), '/')))
        return 0;
    size_t end = parse_date(r, parse_date(r, at + 2, &time), &time);
    if (r->draft.section != SECTION_CONDITIONS && !time)
        return 0;
    claim(r, at, end, take_condition_message);
    if (r->draft.section == SECTION_EVENTS)
        draft_finish(r);
    end_items(&r->draft);
    r->draft.open = true;
    r->draft.section = SECTION_CONDITIONS;
    r->draft.source = str_or(r->draft.source, source_at(r, at));
    r->draft.condition = doc_build("{status:%s, type:%s}", word(r, at + 1), word(r, at));
    if (is_camel(word(r, end)) && !starts_line(r, end) &&
        !str_in(word(r, end + 1), "True", "False", "Unknown") && !is_label(word(r, end + 1)))
        doc_set_str(&r->draft.condition, "reason", word(r, end++));
    return r->unclaimed = end;
}

static size_t read_item(Reader *r, size_t at)
{
    Draft *draft = &r->draft;
    const char *text = word(r, at), *next = word(r, at + 1);
    bool heading = is_label(text) && g_ascii_isalnum(*text) && !g_ascii_isupper(*text) && !draft->manifest;
    if (draft->section == SECTION_CONTAINERS && heading && str_in(next, "Container", "Image:")) {
        claim(r, at, at + 1, NULL);
        end_container(draft);
        draft->container = draft->status = doc_build("{name:%s}", str_copy_n(text, strlen(text) - 1));
    } else if (draft->section == SECTION_VOLUMES && heading && str_eq(next, "Type:")) {
        claim(r, at, at + 1, NULL);
        end_items(draft);
        draft->volume = doc_build("{name:%s}", str_copy_n(text, strlen(text) - 1));
    } else if (*text == '/' && str_eq(next, "from") && str_starts(word(r, at + 3), "(r")) {
        claim(r, at, at + 4, NULL);
        doc_append(&draft->container, "volumeMounts", doc_build("{mountPath:%s}", text));
    } else if (draft->section == SECTION_GATES && strpbrk(text, "/.") && !is_label(text)) {
        claim(r, at, at + 1, NULL);
        doc_append(&draft->object, "spec.readinessGates", doc_build("{conditionType:%s}", text));
    } else if (draft->section == SECTION_CONDITIONS && draft->manifest &&
               (str_eq(text, "{") || (str_eq(text, "-") && is_label(next)))) {
        claim(r, at, at + 1, NULL);
        end_items(draft);
    } else {
        return 0;
    }
    return MIN(r->unclaimed, r->count);
}

size_t read_description(Reader *r, size_t at)
{
    size_t end = read_condition_row(r, at);
    if (!end && r->draft.open)
        end = read_item(r, at);
    return end ? end : read_key(r, at);
}
