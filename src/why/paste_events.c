/* Events, in each layout that kubectl has had and as logs quote them. All have the type and the reason side
 * by side; what stands before and after those tells the layouts apart. */
#include "why/causes.h"
#include "why/paste.h"

static bool is_age(const char *text)
{
    return parse_age(text) != AGE_UNKNOWN || str_in(text, "<unknown>", "<invalid>");
}

/* "AGE" or "AGE (x5 over AGE)". Returns the number of words. */
static size_t read_age(const Reader *r, size_t at, Statement *event)
{
    if (!is_age(word(r, at)))
        return 0;
    event->age = MAX(parse_age(word(r, at)), 0);
    if (!str_starts(word(r, at + 1), "(x") || !str_eq(word(r, at + 2), "over"))
        return 1;
    event->count = MIN(strtol(word(r, at + 1) + 2, NULL, 10), INT32_MAX);
    return 4;
}

/* "kubelet", or "kubelet, HOST". */
static size_t skip_source(const Reader *r, size_t at)
{
    if (str_ends(word(r, at), ",") && g_ascii_islower(*word(r, at)))
        return at + 2;
    bool component =
        strpbrk(word(r, at), "-_./") || str_in(word(r, at), "kubelet", "scheduler", "controller");
    return at + (component && g_ascii_islower(*word(r, at)) && !str_ends(word(r, at), ":"));
}

static const char *likely_kind(const char *reason)
{
    if (strstr(reason, "Provisioning") || strstr(reason, "WaitForFirst") || str_eq(reason, "FailedBinding"))
        return "PersistentVolumeClaim";
    if (strstr(reason, "LoadBalancer") || str_eq(reason, "AllocationFailed"))
        return "Service";
    if ((str_starts(reason, "Node") && !str_eq(reason, "NodeNotReady")) ||
        str_in(reason, "EvictionThresholdMet", "RegisteredNode", "ImageGCFailed", "FreeDiskSpaceFailed"))
        return "Node";
    return str_in(reason, "FailedCreate", "SuccessfulCreate", "ScalingReplicaSet", "SuccessfulDelete")
               ? "ReplicaSet"
               : "Pod";
}

static void say_event(Reader *r, const char *text)
{
    Subject *subject = r->speaker ? r->speaker : draft_subject(r, likely_kind(r->statement.reason));
    const char *ns, *name;
    bool own_name = str_in(r->statement.reason, "Scheduled", "BackOff", "Failed", "FailedMount",
                           "FailedCreatePodSandBox", "FailedKillPod");
    if (!r->speaker && own_name && is_kind(subject, "Pod") && text_names_pod(text, &ns, &name) &&
        (!*subject->name || str_eq(r->statement.reason, "Scheduled"))) {
        r->draft.subject = evidence_subject(r->evidence, "Pod", ns, name);
        if (!*subject->name)
            evidence_merge(r->evidence, subject, r->draft.subject);
        subject = r->draft.subject;
    }
    const char *node = str_eq(r->statement.reason, "Scheduled") ? strstr(text, " to ") : NULL;
    if (node)
        evidence_observe(r->evidence, subject,
                         doc_build("{spec:{nodeName:%s}}", str_copy_n(node + 4, strcspn(node + 4, " "))),
                         r->statement.source);
    r->statement.text = text;
    evidence_say(r->evidence, subject, r->statement);
}

/* Older layouts start with "AGE AGE COUNT", up to five words before the type. */
static size_t old_row_start(const Reader *r, size_t type)
{
    for (size_t back = 4; back <= MIN(type - r->unclaimed, 8); back++)
        if (is_age(word(r, type - back)) && is_age(word(r, type - back + 1)) &&
            is_number(word(r, type - back + 2)))
            return type - back;
    return type;
}

static size_t read_old_row(Reader *r, size_t start, size_t type, Statement event)
{
    const char *name = word(r, start + 3), *kind = word(r, start + 4), *dot = strrchr(name, '.');
    bool listed = start + 4 < type && is_camel(kind);
    event.age = MAX(MIN(parse_age(word(r, start)), parse_age(word(r, start + 1))), 0);
    event.count = strtol(word(r, start + 2), NULL, 10);
    size_t end = claim(r, start, listed ? skip_source(r, type + 2) : type + 2, say_event);
    r->speaker = listed ? evidence_subject(r->evidence, kind, r->ns,
                                           dot && strlen(dot) == 17 ? str_copy_n(name, dot - name) : name)
                        : NULL;
    r->statement = event;
    return end;
}

/* "[NAMESPACE] AGE TYPE REASON kind/name" */
static size_t read_listed(Reader *r, size_t type, Statement event)
{
    size_t start = type;
    for (size_t back = 1; back <= MIN(type - r->unclaimed, 4); back += 3)
        if (read_age(r, type - back, &event) == back)
            start = type - back;
    bool namespaced =
        start > r->unclaimed && is_name(word(r, start - 1)) &&
        (starts_line(r, start - 1) ? !starts_line(r, start)
                                   : r->columns.len && str_eq(r->columns.items[0], "NAMESPACE"));
    const char *object = word(r, type + 2);
    size_t end = type + 3;
    if (str_list_has(r->columns, "SOURCE"))
        end = skip_source(r, end + str_starts(word(r, end), "spec."));
    claim(r, start - namespaced, end, say_event);
    r->speaker = evidence_subject(r->evidence, kind_from_alias(key_namespace(object)),
                                  namespaced ? word(r, start - 1) : r->ns, key_name(object));
    r->statement = event;
    return end;
}

size_t read_event(Reader *r, size_t at)
{
    if (!str_in(word(r, at), "Normal", "Warning") || !is_camel(word(r, at + 1)))
        return 0;
    Statement event = { ORIGIN_EVENT, .source = source_at(r, at), .reason = word(r, at + 1),
                        .warning = str_eq(word(r, at), "Warning") };
    const char *third = word(r, at + 2);
    size_t start = old_row_start(r, at), age = read_age(r, at + 2, &event);
    if (start < at)
        return read_old_row(r, start, at, event);
    if (strchr(third, '/') && g_ascii_isalpha(*third) && !strchr(third, ':') && !strchr(key_name(third), '/'))
        return read_listed(r, at, event);
    /* Without an age it could be prose, unless the reason is plainly one. */
    if (!age && !strpbrk(event.reason + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
        !str_in(event.reason, "Failed", "Unhealthy", "Evicted", "Killing", "Scheduled", "Started", "Pulled"))
        return 0;
    size_t end = claim(r, at, age ? skip_source(r, at + 2 + age) : at + 2, say_event);
    r->speaker = NULL;
    r->statement = event;
    r->log_of = NULL;
    r->draft.section = SECTION_EVENTS;
    return end;
}

bool read_logged_event(Reader *r, const char *text, const char *source)
{
    static const struct {
        const char *keyword, *pattern;
    } forms[] = {
        { "event for ", "event for (?<name>[\\w.-]+): \\{[^}]*\\} (?<reason>\\w+): (?<text>.*)" },
        { "ObjectReference{",
          "Kind:\\W+(?<kind>\\w+)\\W+Namespace:\\\\?\"(?<ns>[\\w-]*)\\W+Name:\\W+(?<name>[\\w.-]+).*?reason: '(?<reason>\\w+)' (?<text>.*)" },
        { "Event occurred",
          "object=\\W+(?:(?<ns>[\\w-]+)/)?(?<name>[\\w.-]+).*?kind=\\W+(?<kind>\\w+).*?reason=\\W+(?<reason>\\w+).*?message=(?<text>.*)" },
    };
    static GRegex *regexes[COUNT(forms)];
    for (size_t i = 0; i < COUNT(forms); i++) {
        const Doc *parts =
            strstr(text, forms[i].keyword) ? match_groups(&regexes[i], forms[i].pattern, text) : NULL;
        if (!parts)
            continue;
        const char *reason = doc_str(parts, "reason");
        evidence_say(r->evidence,
                     evidence_subject(r->evidence, str_or(doc_str(parts, "kind"), likely_kind(reason)),
                                      doc_str(parts, "ns"), doc_str(parts, "name")),
                     (Statement){ ORIGIN_EVENT, doc_str(parts, "text"), source, reason,
                                  .warning = strstr(text, "Warning") || strstr(reason, "Fail") });
        return true;
    }
    return false;
}
