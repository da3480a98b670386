#include "why/report.h"

#define MAX_LINE 400
#define MAX_AFFECTED 5

typedef struct {
    GString *out;
    const char *strong, *faint, *alarm, *plain;
} Page;

const char *report_title(const Doc *entry)
{
    return subject_title(&(Subject){ doc_str(entry, "object.kind"), doc_str(entry, "object.namespace"),
                                     doc_str(entry, "object.name") });
}

static const char *shown(const char *text)
{
    bool whole = g_utf8_strlen(text, -1) <= MAX_LINE;
    return str_printable(
        whole ? text : str_cat(str_copy_n(text, g_utf8_offset_to_pointer(text, MAX_LINE) - text), "..."));
}

static void put_field(const Page *page, const char *label, StrList lines)
{
    STR_EACH (line, lines) {
        g_string_append_printf(page->out, "   %s%-10s%s %s\n", page->faint, label, page->plain, shown(line));
        label = "";
    }
}

static void put_finding(const Page *page, const Doc *finding, size_t number)
{
    const char *title = report_title(finding);
    g_string_append_printf(page->out, "%s%zu. %s%s%s%s%s\n   %s\n\n", page->alarm, number,
                           doc_str(finding, "cause"), page->plain, page->strong,
                           *title ? str_cat("  ", shown(title)) : "", page->plain,
                           shown(doc_str(finding, "summary")));
    DOC_EACH (quote, finding, "evidence")
        g_string_append_printf(page->out, "   %s%-10s%s %s\n              %s%s%s\n", page->faint,
                               quote_index ? "" : "Evidence", page->plain, shown(doc_str(quote, "text")),
                               page->faint, shown(str_cat("from ", doc_str(quote, "source"))), page->plain);
    StrList affected = doc_strings(finding, "affects");
    if (affected.len > MAX_AFFECTED + 1) {
        affected.items[MAX_AFFECTED] = strf("and %zu more", affected.len - MAX_AFFECTED);
        affected.len = MAX_AFFECTED + 1;
    }
    put_field(page, "Affects", affected);
    put_field(page, "Ruled out", doc_strings(finding, "ruledOut"));
    put_field(page, "Unproven", doc_strings(finding, "leads"));
    put_field(page, "Next", str_split(doc_str(finding, "fix"), "\n"));
    g_string_append_c(page->out, '\n');
}

void report_text(GString *out, const Doc *diagnosis, bool colour)
{
    Page page =
        colour ? (Page){ out, "\x1b[1m", "\x1b[2m", "\x1b[1;31m", "\x1b[0m" } : (Page){ out, "", "", "", "" };
    DOC_EACH (finding, diagnosis, "findings")
        put_finding(&page, finding, finding_index + 1);
    if (!doc_len(diagnosis, "findings"))
        g_string_append_printf(out, "Nothing is wrong.\n%s", doc_len(diagnosis, "notes") ? "\n" : "");
    DOC_EACH (note, diagnosis, "notes") {
        const char *title = doc_len(note, "object.name") ? str_cat(report_title(note), ": ") : "";
        g_string_append_printf(out, "%sNote:%s %s\n", page.faint, page.plain,
                               shown(str_cat(title, doc_str(note, "summary"))));
    }
    if (str_ends(out->str, "\n\n"))
        g_string_truncate(out, out->len - 1);
}
