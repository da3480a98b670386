#include "why/health.h"
#include "why/report.h"

#define MAX_TREE 2000
#define MAX_TIMELINE 300
#define MAX_OWNER_DEPTH 8

/* The policy lets nothing load or run, whatever the escaping might miss. */
static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width,initial-scale=1'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>coracle why</title>\n<style>\n"
    ":root{color-scheme:light dark;--bad:#d1403a;--good:#2c9150;--faint:#7d838c;--line:#8883;--box:#8881}\n"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem;overflow-wrap:anywhere}\n"
    "article{border:1px solid var(--line);border-left:4px solid var(--bad);border-radius:6px;padding:0 1rem;margin:1rem 0}\n"
    "h2{margin-top:2.2rem}h3{margin-bottom:0}dl{display:grid;grid-template-columns:6rem 1fr;gap:.4rem 1rem}dd{margin:0;grid-column:2}\n"
    "pre{margin:0;padding:.4rem .6rem;background:var(--box);border-radius:4px;white-space:pre-wrap;font-size:13px}\n"
    "dt,small,time{color:var(--faint)}.bad{color:var(--bad)}.good{color:var(--good)}\n"
    "#owners ul{list-style:none;margin:0;padding-left:1.2rem;border-left:1px solid var(--line)}\n"
    "table{border-collapse:collapse;width:100%}td{border-top:1px solid var(--line);padding:.3rem .6rem;vertical-align:top}\n"
    "td:first-child,td:nth-child(3){white-space:nowrap}td:nth-child(2){width:28%}\n</style>\n";

/* Every %s is escaped. */
#define put(out, ...) g_string_append((out), scratch_defer(g_free, g_markup_printf_escaped(__VA_ARGS__)))

static const char *clean(const char *text)
{
    return str_printable(text);
}

static void put_field(GString *out, const char *label, StrList values)
{
    if (values.len)
        put(out, "<dt>%s</dt>", label);
    STR_EACH (value, values)
        put(out, "<dd>%s</dd>\n", clean(value));
}

static void put_finding(GString *out, const Doc *finding)
{
    put(out, "<article><h3><span class=bad>%s</span> %s</h3>\n<p>%s</p>\n<dl><dt>Evidence</dt>",
        doc_str(finding, "cause"), clean(report_title(finding)), clean(doc_str(finding, "summary")));
    DOC_EACH (quote, finding, "evidence")
        put(out, "<dd><pre>%s</pre><small>%s</small></dd>\n", clean(doc_str(quote, "text")),
            clean(doc_str(quote, "source")));
    put_field(out, "Affects", doc_strings(finding, "affects"));
    put_field(out, "Ruled out", doc_strings(finding, "ruledOut"));
    put_field(out, "Unproven", doc_strings(finding, "leads"));
    put(out, "<dt>Next</dt><dd><pre>%s</pre></dd></dl></article>\n", doc_str(finding, "fix"));
}

typedef struct {
    GString *out;
    GHashTable *owned; /* Subject -> GPtrArray of them */
    size_t shown;
} Tree;

static void put_branch(Tree *tree, const Subject *subject, int depth)
{
    static const char *const marks[] = { "", " <span class=good>well</span>",
                                         " <span class=bad>not well</span>" };
    GPtrArray *owned = depth < MAX_OWNER_DEPTH ? g_hash_table_lookup(tree->owned, subject) : NULL;
    if (tree->shown++ >= MAX_TREE)
        return;
    put(tree->out, "<li>%s", clean(subject_title(subject)));
    g_string_append(g_string_append(tree->out, marks[health_of(subject->kind, subject->object)]),
                    owned ? "<ul>" : "");
    EACH_IN_ARRAY (Subject, child, owned)
        put_branch(tree, child, depth + 1);
    g_string_append(tree->out, owned ? "</ul></li>\n" : "</li>\n");
}

static void put_owners(GString *out, const Evidence *evidence)
{
    g_autoptr(GHashTable) owned = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    SUBJECT_EACH (subject, evidence) {
        const Doc *reference = doc_at(doc_get(subject->object, "metadata.ownerReferences"), 0);
        Subject *owner =
            evidence_find(evidence, doc_str(reference, "kind"), subject->ns, doc_str(reference, "name"));
        if (owner && !g_hash_table_contains(owned, owner))
            g_hash_table_insert(owned, owner, g_ptr_array_new());
        g_ptr_array_add(owner ? g_hash_table_lookup(owned, owner) : roots, subject);
    }
    Tree tree = { g_string_append(out, "<section id=owners><h2>Who owns what</h2><ul>\n"), owned };
    EACH_IN_ARRAY (Subject, root, roots) {
        Health health = health_of(root->kind, root->object);
        if (g_hash_table_contains(owned, root) || health == HEALTH_UNWELL ||
            (health == HEALTH_WELL && (is_kind(root, "Pod") || is_kind(root, "Node"))))
            put_branch(&tree, root, 0);
    }
    g_string_append(out, "</ul></section>\n");
}

static void add_moment(DocList *moments, const Evidence *evidence, const Subject *subject, Time time,
                       Duration age, bool bad, const char *what, const char *text)
{
    if (time > 0 || age > 0)
        doc_list_add(moments, doc_build("{age:%ld, bad:%p, text:%s, time:%ld, what:%s, who:%s}",
                                        age > 0 ? age : evidence_age(evidence, time), doc_of_bool(bad), text,
                                        time, what, subject_title(subject)));
}

static int compare_moments(const Doc *a, const Doc *b)
{
    return (doc_int(a, "age") < doc_int(b, "age")) - (doc_int(a, "age") > doc_int(b, "age"));
}

static DocList moments_of(const Evidence *evidence)
{
    DocList moments = { 0 };
    SUBJECT_EACH (subject, evidence) {
        STATEMENT_EACH (event, subject)
            if (event->origin == ORIGIN_EVENT)
                add_moment(&moments, evidence, subject, event->time, event->age, event->warning,
                           event->count > 1 ? strf("%s (x%" PRId64 ")", event->reason, event->count)
                                            : event->reason,
                           event->text);
        DOC_EACH (condition, subject->object, "status.conditions")
            add_moment(&moments, evidence, subject, doc_time(condition, "lastTransitionTime"), 0,
                       condition_is_bad(condition),
                       str_cat(doc_str(condition, "type"), "=", doc_str(condition, "status")),
                       doc_str(condition, "message"));
        FOR_EACH (status, pod_container_statuses(subject->object)) {
            const Doc *end = doc_get(status, "lastState.terminated");
            add_moment(&moments, evidence, subject, doc_time(end, "finishedAt"), 0, true,
                       strf("Restart %" PRId64, doc_int(status, "restartCount")),
                       strf("%s ended: %s, exit code %" PRId64, doc_str(status, "name"),
                            doc_str(end, "reason"), doc_int(end, "exitCode")));
        }
    }
    return doc_list_sorted(moments, compare_moments);
}

static void put_timeline(GString *out, const Evidence *evidence)
{
    DocList moments = moments_of(evidence);
    g_string_append(out, "<section id=timeline><h2>Timeline</h2><table>\n");
    FOR_EACH (moment, moments)
        if (moment_index + MAX_TIMELINE >= moments.len)
            put(out, "<tr><td><time>%s</time><td>%s<td class=\"%s\">%s<td>%s\n",
                doc_int(moment, "time") ? time_format(doc_int(moment, "time"), 0)
                                        : str_cat(duration_human(doc_int(moment, "age")), " ago"),
                clean(doc_str(moment, "who")), doc_bool(moment, "bad") ? "bad" : "",
                clean(doc_str(moment, "what")), clean(doc_str(moment, "text")));
    g_string_append(out, "</table></section>\n");
}

void report_html(GString *out, const Doc *diagnosis, const Evidence *evidence)
{
    size_t count = doc_len(diagnosis, "findings");
    put(g_string_append(out, head), "<h1>%s</h1>\n",
        !count       ? "Nothing is wrong"
        : count == 1 ? "One thing is wrong"
                     : strf("%zu things are wrong", count));
    DOC_EACH (finding, diagnosis, "findings")
        put_finding(out, finding);
    DOC_EACH (note, diagnosis, "notes")
        put(out, "<p class=note><small>Note</small> %s %s</p>\n",
            clean(doc_len(note, "object.name") ? str_cat(report_title(note), ":") : ""),
            clean(doc_str(note, "summary")));
    put_owners(out, evidence);
    put_timeline(out, evidence);
}
