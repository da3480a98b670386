#include "why/evidence.h"

#include "why/causes.h"

#define MAX_STATEMENTS 200 /* different ones, about one subject */
#define MAX_QUOTE 2000

static void statement_free(void *statement)
{
    if (statement)
        doc_unref(((Statement *)statement)->clue);
    g_free(statement);
}

static void subject_free(void *data)
{
    Subject *subject = data;
    doc_unref(subject->object);
    g_clear_pointer(&subject->statements, g_ptr_array_unref);
    statement_free(subject->last_words);
    g_free(subject);
}

Evidence *evidence_new(void)
{
    Evidence *evidence = g_new(Evidence, 1);
    *evidence = (Evidence){
        g_ptr_array_new_with_free_func(subject_free),
        .successes = g_ptr_array_new_with_free_func(statement_free),
        .listed = str_table_new(NULL),
        .gaps = g_ptr_array_new_with_free_func(g_free),
        .by_name = str_table_new(NULL),
        .strings = g_string_chunk_new(64 * KIB),
    };
    evidence->loose = evidence_subject(evidence, "", "", "");
    return evidence;
}

void evidence_free(Evidence *evidence)
{
    if (!evidence)
        return;
    g_ptr_array_unref(evidence->subjects);
    g_ptr_array_unref(evidence->successes);
    g_ptr_array_unref(evidence->gaps);
    g_hash_table_unref(evidence->listed);
    g_hash_table_unref(evidence->by_name);
    g_string_chunk_free(evidence->strings);
    g_free(evidence);
}

static const char *keep(Evidence *evidence, const char *text)
{
    return text ? g_string_chunk_insert_const(evidence->strings, text) : NULL;
}

/* Each subject is listed under its namespace, and the first of its name also under "*". */
static const char *name_key(const char *kind, const char *ns, const char *name)
{
    return str_cat(kind, "/", ns, "/", name);
}

Subject *evidence_find(const Evidence *evidence, const char *kind, const char *ns, const char *name)
{
    if (str_empty(name))
        return NULL;
    Subject *found = g_hash_table_lookup(evidence->by_name, name_key(kind, str_or(ns, "*"), name));
    if (found || str_empty(ns))
        return found;
    found = g_hash_table_lookup(evidence->by_name, name_key(kind, "*", name));
    return found && !*found->ns ? found : NULL;
}

Subject *evidence_subject(Evidence *evidence, const char *kind, const char *ns, const char *name)
{
    Subject *subject = evidence_find(evidence, kind, ns, name);
    if (!subject) {
        subject = g_new(Subject, 1);
        *subject =
            (Subject){ keep(evidence, kind), "", g_string_chunk_insert(evidence->strings, str_or(name, "")) };
        g_ptr_array_add(evidence->subjects, subject);
        if (*subject->name && !evidence_find(evidence, kind, NULL, name))
            g_hash_table_insert(evidence->by_name, g_strdup(name_key(kind, "*", name)), subject);
    }
    if (!*subject->ns && !str_empty(ns)) {
        subject->ns = keep(evidence, ns);
        g_hash_table_insert(evidence->by_name, g_strdup(name_key(kind, ns, subject->name)), subject);
    }
    return subject;
}

void evidence_observe(Evidence *evidence, Subject *subject, const Doc *object, const char *source)
{
    const Doc *merged = subject->object;
    if (merged) {
        DOC_EACH_MEMBER (part, object, "")
            if (str_in(part->key->text, "metadata", "spec", "status"))
                doc_overlay(&merged, part->key->text, part->value);
            else
                doc_set_member(&merged, "", part->key->text, part->value);
    }
    doc_assign(&subject->object, merged ? merged : object);
    if (!subject->source || !doc_has(object, "row"))
        subject->source = keep(evidence, source);
    subject->order = ++evidence->order;
    evidence->has_state |= doc_has(object, "status") || meta_deleting(object);
}

static void adopt(Subject *subject, Statement *statement)
{
    if (!subject->statements)
        subject->statements = g_ptr_array_new_with_free_func(statement_free);
    g_ptr_array_add(subject->statements, statement);
}

void evidence_merge(Evidence *evidence, Subject *from, Subject *into)
{
    if (from == into)
        return;
    while (from->statements && from->statements->len)
        adopt(into, g_ptr_array_steal_index(from->statements, 0));
    if (!into->last_words)
        into->last_words = TAKE(from->last_words);
    g_autoptr(Doc) object = TAKE(from->object);
    if (!object)
        return;
    /* Whichever was seen later goes on top. */
    g_autoptr(Doc) later = into->order > from->order ? TAKE(into->object) : NULL;
    evidence_observe(evidence, into, object, from->source);
    if (later)
        evidence_observe(evidence, into, later, into->source);
}

static Statement *statement_copy(Evidence *evidence, Statement statement, const Doc *clue)
{
    g_autofree char *quote = g_utf8_make_valid(statement.text, (gssize)strnlen(statement.text, MAX_QUOTE));
    statement.text = keep(evidence, quote);
    statement.source = keep(evidence, statement.source);
    statement.reason = keep(evidence, statement.reason);
    statement.container = keep(evidence, statement.container);
    statement.clue = doc_keep(clue);
    return g_memdup2(&statement, sizeof(statement));
}

static bool repeats(const Statement *old, const Statement *statement, const Doc *clue)
{
    return old->origin == statement->origin && str_eq(old->reason, statement->reason) &&
           str_eq(old->container, statement->container) && doc_same(old->clue, clue, "cause") &&
           doc_same(old->clue, clue, "name") && doc_same(old->clue, clue, "resource") &&
           doc_same(old->clue, clue, "verb");
}

/* Of a thing said many times, the latest is kept, with the count of them all. */
static void record(Evidence *evidence, Subject *subject, Statement statement, const Doc *clue)
{
    STATEMENT_EACH (old, subject) {
        if (!repeats(old, &statement, clue))
            continue;
        statement.count = old->count += statement.count;
        if (statement_is_later(evidence, &statement, old)) {
            subject->statements->pdata[old_index] = statement_copy(evidence, statement, clue);
            statement_free(old);
        }
        return;
    }
    if (!subject->statements || subject->statements->len < MAX_STATEMENTS)
        adopt(subject, statement_copy(evidence, statement, clue));
}

/* A line from no known pod, about a fault of a pod, goes to the pod that it names, or else to a nameless one.
 */
static Subject *subject_of(Evidence *evidence, Subject *speaker, const char *text, const Doc *clue)
{
    const Cause *cause = cause_find(doc_str(clue, "cause"));
    const char *ns, *name;
    if (*speaker->kind || !cause || !cause_is_of_pods(cause))
        return speaker;
    if (text_names_pod(text, &ns, &name))
        return evidence_subject(evidence, "Pod", ns, name);
    Subject *last = evidence->subjects->pdata[evidence->subjects->len - 1];
    return is_kind(last, "Pod") && !*last->name ? last : evidence_subject(evidence, "Pod", "", "");
}

bool evidence_say(Evidence *evidence, Subject *subject, Statement statement)
{
    SCRATCH_SCOPE;
    statement.order = ++evidence->order;
    statement.count = MAX(statement.count, 1);
    if (!evidence->now_known)
        evidence->now = MAX(evidence->now, statement.time);
    const Doc *clue = signature_match(statement.text);
    if (clue || statement.origin == ORIGIN_EVENT) {
        evidence->has_state |=
            statement.origin != ORIGIN_TEXT || !doc_is(clue, "cause", "volume-permission-denied");
        record(evidence, subject_of(evidence, subject, statement.text, clue), statement, clue);
    }
    if (statement.origin != ORIGIN_TEXT)
        return clue != NULL;
    if (!clue && subject == evidence->loose && text_reports_success(statement.text)) {
        g_ptr_array_add(evidence->successes, statement_copy(evidence, statement, NULL));
        evidence->has_state = true;
    }
    statement.warning = text_sounds_fatal(statement.text);
    if (statement.warning ||
        (subject != evidence->loose && !(subject->last_words && subject->last_words->warning))) {
        statement_free(subject->last_words);
        subject->last_words = statement_copy(evidence, statement, NULL);
    }
    return clue != NULL;
}

void evidence_note_gap(Evidence *evidence, const char *what)
{
    g_ptr_array_add(evidence->gaps, g_strdup(what));
}

const char *kind_from_alias(const char *alias)
{
    static const struct {
        const Resource *resource;
        const char *short_name;
    } known[] = {
        { &res_pods, "po" },
        { &res_nodes, "no" },
        { &res_services, "svc" },
        { &res_endpoints, "ep" },
        { &res_events, "ev" },
        { &res_namespaces, "ns" },
        { &res_persistentvolumeclaims, "pvc" },
        { &res_persistentvolumes, "pv" },
        { &res_configmaps, "cm" },
        { &res_deployments, "deploy" },
        { &res_replicasets, "rs" },
        { &res_statefulsets, "sts" },
        { &res_daemonsets, "ds" },
        { &res_replicationcontrollers, "rc" },
        { &res_cronjobs, "cj" },
        { &res_serviceaccounts, "sa" },
        { &res_resourcequotas, "quota" },
        { &res_customresourcedefinitions, "crd" },
        { &res_jobs },
        { &res_secrets },
        { &res_apiservices },
        { &res_ingresses, "ing" },
    };
    const char *name = str_copy_n(alias, strcspn(alias, ".")), *lower = str_lower(name);
    for (size_t i = 0; i < COUNT(known) && *name; i++)
        if (str_eq(lower, known[i].short_name) || str_eq(lower, known[i].resource->plural) ||
            !g_ascii_strcasecmp(name, known[i].resource->kind))
            return known[i].resource->kind;
    return str_in(lower, "co", "clusteroperator", "clusteroperators") ? "ClusterOperator" : name;
}

bool is_kind(const Subject *subject, const char *kind)
{
    return str_eq(subject->kind, kind);
}

const char *subject_title(const Subject *subject)
{
    return str_trim(str_cat(subject->kind, " ", *subject->name ? key_of(subject->ns, subject->name) : ""));
}

Duration evidence_age(const Evidence *evidence, Time time)
{
    return time > 0 && evidence->now ? MAX(evidence->now - time, 0) : AGE_UNKNOWN;
}

Duration statement_age(const Evidence *evidence, const Statement *statement)
{
    return statement->age > 0 ? statement->age : evidence_age(evidence, statement->time);
}

bool statement_is_later(const Evidence *evidence, const Statement *a, const Statement *b)
{
    if (a->age > 0 && b->age > 0 && a->age != b->age)
        return a->age < b->age;
    return a->time && b->time && a->time != b->time ? a->time > b->time : a->order > b->order;
}

bool evidence_is_whole(const Evidence *evidence)
{
    return g_hash_table_size(evidence->listed) > 0;
}
