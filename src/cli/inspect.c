/* coracle status, why and snapshot. */
#include "cli/inspect.h"

#include "doc/json.h"
#include "why/diagnosis.h"
#include "why/report.h"
#include "why/status.h"

#include <stdio.h>

/* A watch says nothing when the server has gone, so that is asked for. */
#define RECHECK (2 * SECOND)
#define SETTLE (5 * MILLISECOND) /* lets a burst of changes arrive together */

#define TARGET_OPTIONS                                                         \
    { "namespace", 'n', "NAME", "only this namespace (default: all)" },        \
        { "kubeconfig", 0, "FILE", "default: KUBECONFIG, or ~/.kube/config" }, \
    {                                                                          \
        "context", 0, "NAME", "default: the current one"                       \
    }

static Target target_of(const Invocation *call)
{
    return (Target){ cli_value(call, "kubeconfig"), cli_value(call, "context"),
                     cli_value(call, "namespace") };
}

static void disconnect(void *connection)
{
    connection_free(connection);
}

/* It lasts as long as the scratch scope. */
static int connect_to(const Target *target, Live *ret, Error *err)
{
    Kubeconfig config;
    *ret = (Live){ .ns = target->ns };
    if (kubeconfig_load(target->kubeconfig, target->context, &config, err) < 0 ||
        remote_new(&config, &ret->remote, err) < 0)
        return -1;
    ret->client = (Client){ scratch_defer(disconnect, connection_new_remote(ret->remote)), "coracle" };
    return 0;
}

/* ---- why ---- */

static int read_live(const Live *live, Evidence *evidence, Error *err)
{
    Capture capture;
    if (capture_take(live, false, &capture, err) < 0)
        return error_wrap(err, "read the cluster");
    evidence_read_capture(evidence, &capture);
    return 0;
}

/* Returns the exit status. */
static int explain(Evidence *evidence, const char *ns, const char *format)
{
    const Doc *diagnosis = diagnose(evidence, ns);
    GString *text = scratch_buffer();
    if (str_eq(format, "json"))
        json_write_pretty(text, diagnosis);
    else if (str_eq(format, "html"))
        report_html(text, diagnosis, evidence);
    else
        report_text(text, diagnosis, cli_colour(STDOUT_FILENO));
    printf("%s%s", text->str, str_ends(text->str, "\n") ? "" : "\n");
    return doc_len(diagnosis, "findings") > 0;
}

static int why(const Invocation *call, Error *err)
{
    const char *format = cli_value(call, "output");
    Target target = target_of(call);
    Live live;
    g_autoptr(Evidence) evidence = evidence_new();
    if (!str_in(format, "", "text", "json", "html"))
        return error_set(err, REASON_BAD_REQUEST, "-o takes json or html, not %s", str_quote(format));
    if (!call->arguments.len && (connect_to(&target, &live, err) < 0 || read_live(&live, evidence, err) < 0))
        return -1;
    STR_EACH (path, call->arguments)
        if (evidence_read_path(evidence, path, err) < 0)
            return -1;
    if (!evidence->has_state)
        return error_set(
            err, REASON_BAD_REQUEST,
            "found no evidence from Kubernetes here: no status, Event or error that it is known to give. "
            "Try the output of `kubectl describe` on what is failing");
    return explain(evidence, target.ns, format);
}

const Command command_why = {
    .name = "why",
    .usage = "[PATH|-]...",
    .summary = "say why something is broken, on any Kubernetes",
    .details =
        "With no PATH it reads the live cluster. PATH is a snapshot (a folder, tar or zip) or any text: kubectl's\n"
        "output, YAML, JSON or logs. It exits with 1 if something is wrong, and with 2 if it finds no evidence.",
    .example =
        "coracle why\nkubectl describe pod web | coracle why -\ncoracle why must-gather.tar.gz -o html > why.html",
    .options = (const Option[]){ { "output", 'o', "json|html", "for a program, or for a browser" },
                                 TARGET_OPTIONS,
                                 { 0 } },
    .max_arguments = SIZE_MAX,
    .in_fiber = true,
    .run = why,
};

/* ---- status ---- */

static const Doc *cells_of(const Doc *row)
{
    Time since = doc_int(row, "since");
    const char *message = doc_str(row, "message");
    return doc_build("[%s, %s, %p, %p, %p, %s, %s]", str_printable(doc_str(row, "name")),
                     str_printable(doc_str(row, "version")), doc_get(row, "available"),
                     doc_get(row, "progressing"), doc_get(row, "degraded"),
                     since ? duration_human(clock_now() - since) : "",
                     str_printable(str_copy_n(message, strcspn(message, "\n"))));
}

static void print_table(DocList rows)
{
    DocList table = { 0 };
    doc_list_add(
        &table, doc_build("['NAME', 'VERSION', 'AVAILABLE', 'PROGRESSING', 'DEGRADED', 'SINCE', 'MESSAGE']"));
    FOR_EACH (row, rows)
        doc_list_add(&table, cells_of(row));
    cli_table(table);
}

static bool all_healthy(DocList rows)
{
    return rows.len && doc_list_filter(rows, status_row_is_healthy).len == rows.len;
}

static const char *summary_of(const Doc *row)
{
    const char *state = status_row_is_healthy(row)           ? "healthy"
                        : doc_is(row, "degraded", "True")    ? "degraded"
                        : doc_is(row, "progressing", "True") ? "progressing"
                                                             : "unavailable";
    return str_cat(state, doc_len(row, "message") ? ": " : "", doc_str(doc_at(cells_of(row), 6), ""));
}

/* The first time that is the whole table, and after that a line for each row that reads differently. */
static void print_changes(GHashTable *shown, DocList rows, Duration elapsed)
{
    bool first = !g_hash_table_size(shown);
    if (first)
        print_table(rows);
    FOR_EACH (row, rows) {
        const char *name = doc_str(row, "name"), *summary = summary_of(row);
        if (!first && !str_eq(g_hash_table_lookup(shown, name), summary))
            printf("%7.1fs  %s is %s\n", (double)elapsed / SECOND, str_printable(name), summary);
        g_hash_table_insert(shown, g_strdup(name), g_strdup(summary));
    }
    fflush(stdout);
}

static bool watch_until_healthy(const Live *live, Cond *changed, Duration timeout)
{
    g_autoptr(GHashTable) shown = str_table_new(g_free);
    for (Duration start = clock_monotonic(), left = timeout; left > 0;
         left = timeout - (clock_monotonic() - start)) {
        SCRATCH_SCOPE;
        g_auto(Error) lost = { 0 };
        DocList rows = { 0 };
        /* Rows are read one kind after another, and a watch may lag, so the server itself has the last word.
         */
        if (status_read(live, changed, &rows, &lost) < 0 ||
            (all_healthy(rows) && status_read(live, NULL, &rows, &lost) < 0))
            rows = doc_items(
                doc_build(
                    "[{available:'False', degraded:'False', message:%s, name:'control-plane', progressing:'False'}]",
                    lost.message),
                "");
        print_changes(shown, rows, clock_monotonic() - start);
        if (all_healthy(rows))
            return true;
        cond_wait(changed, MIN(lost.message ? RECHECK / 8 : RECHECK, left), NULL);
        if (fiber_sleep(SETTLE, NULL) < 0)
            break;
    }
    return false;
}

int inspect_wait(const Target *target, Duration timeout, Error *err)
{
    Cond *changed = scratch_new(Cond, 1); /* outlives the connection, whose informers know it */
    Live live;
    if (connect_to(target, &live, err) < 0)
        return -1;
    if (watch_until_healthy(&live, changed, timeout))
        return 0;
    g_autoptr(Evidence) evidence = evidence_new();
    putchar('\n');
    if (read_live(&live, evidence, err) == 0)
        explain(evidence, target->ns, NULL);
    fflush(stdout);
    return error_set(err, REASON_TIMEOUT, "not healthy after %s", duration_format(timeout));
}

static int status(const Invocation *call, Error *err)
{
    Target target = target_of(call);
    Duration timeout = 0;
    Live live;
    DocList rows;
    if (cli_duration(call, "wait", &timeout, err) < 0)
        return -1;
    if (timeout)
        return inspect_wait(&target, timeout, err);
    if (connect_to(&target, &live, err) < 0 || status_read(&live, NULL, &rows, err) < 0)
        return -1;
    print_table(rows);
    return !all_healthy(rows);
}

const Command command_status = {
    .name = "status",
    .usage = "[--wait DURATION]",
    .summary = "show what is healthy and what is not, on any Kubernetes",
    .details = "It exits with 1 unless every row is available, and neither progressing nor degraded.",
    .example = "helm install db ./chart && coracle status --wait 10m",
    .options = (const Option[]){ { "wait", 0, "DURATION",
                                   "print changes until all is healthy; if time runs out, say why" },
                                 TARGET_OPTIONS,
                                 { 0 } },
    .in_fiber = true,
    .run = status,
};

/* ---- snapshot ---- */

int inspect_snapshot(const Target *target, const char *path, bool hide_addresses, Error *err)
{
    Live live;
    Capture capture;
    if (connect_to(target, &live, err) < 0 || capture_take(&live, true, &capture, err) < 0)
        return -1;
    capture_redact(&capture, hide_addresses);
    STR_EACH (gap, capture.gaps)
        cli_say("%s", gap);
    return capture_write(&capture, path, err);
}

static int snapshot(const Invocation *call, Error *err)
{
    Target target = target_of(call);
    if (!cli_value(call, "output"))
        return error_set(err, REASON_BAD_REQUEST,
                         "say where to write it, as in `coracle snapshot -o snapshot.tar.gz`");
    return inspect_snapshot(&target, cli_value(call, "output"), !cli_flag(call, "keep-addresses"), err);
}

const Command command_snapshot = {
    .name = "snapshot",
    .usage = "-o FILE",
    .summary = "write a redacted bundle of objects, Events and logs, for a bug report",
    .details =
        "It has no Secret, ConfigMap data or literal environment value, nor their copies in logs, and addresses and\n"
        "host names are hashed. `coracle why FILE` reads it.",
    .example = "coracle snapshot -o snapshot.tar.gz",
    .options = (const Option[]){ { "output", 'o', "FILE", "a .tar.gz, .tar or .zip" },
                                 { "keep-addresses", 0, NULL, "leave addresses and host names as they are" },
                                 TARGET_OPTIONS,
                                 { 0 } },
    .in_fiber = true,
    .run = snapshot,
};
