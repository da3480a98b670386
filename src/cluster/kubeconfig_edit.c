/* A kubeconfig is the user's file, so it is edited as text, which keeps their comments, order and spelling.
 * The edited text is then parsed and compared with what was meant; only if they differ, as with JSON or YAML
 * in flow style, is the whole file written anew. */
#include "cluster/kubeconfig_edit.h"

#include "base/fs.h"
#include "doc/json.h"
#include "doc/yaml.h"

#include <stdlib.h>
#include <sys/file.h>

#define KUBECONFIG_MAX (64 * MIB)

static const char *const sections[] = { "clusters", "contexts", "users", NULL };

static const char *entry_name(const Cluster *cluster)
{
    return str_cat("coracle-", cluster->name);
}

static const char *yaml_text(const Doc *doc)
{
    GString *text = scratch_buffer();
    yaml_write(text, doc);
    return text->str;
}

int kubeconfig_write_own(const Cluster *cluster, int port, const Keys *keys, Error *err)
{
    if (file_replace(AT_FDCWD, cluster_path(cluster, "port"), bytes_of(strf("%d\n", port)), 0600, false,
                     err) < 0)
        return -1;
    const char *name = entry_name(cluster);
    const Doc *config = doc_build(
        "{apiVersion:'v1', kind:'Config', 'current-context':%s,"
        " clusters:[{name:%s, cluster:{server:%s, 'certificate-authority-data':%s}}],"
        " contexts:[{name:%s, context:{cluster:%s, user:%s}}],"
        " users:[{name:%s, user:{'client-certificate-data':%s, 'client-key-data':%s}}]}",
        name, name, cluster_url(cluster), base64_encode(bytes_of(keys->ca_pem)), name, name, name, name,
        base64_encode(bytes_of(keys->admin_certificate_pem)), base64_encode(bytes_of(keys->admin_key_pem)));
    return file_replace(AT_FDCWD, cluster_path(cluster, "kubeconfig"), bytes_of(yaml_text(config)), 0600,
                        false, err);
}

const char *kubeconfig_default_path(void)
{
    const char *path = str_cat(g_get_home_dir(), "/.kube/config");
    STR_EACH (candidate, str_split(str_or(getenv("KUBECONFIG"), ""), ":")) {
        path = str_or(candidate, path);
        if (file_exists(AT_FDCWD, candidate))
            break;
    }
    return scratch_defer(g_free, g_canonicalize_filename(path, NULL));
}

/* ---- Editing block-style YAML as lines ---- */

static size_t indent_of(const char *line)
{
    return strspn(line, " ");
}

static bool is_content(const char *line)
{
    return *str_trim(line) && *str_trim(line) != '#';
}

/* Replace lines `from` up to `to` with those of `text`. */
static void splice_lines(StrList *lines, size_t from, size_t to, const char *text, size_t indent)
{
    StrList edited = { 0 };
    for (size_t i = 0; i < from; i++)
        str_list_add(&edited, lines->items[i]);
    STR_EACH (line, str_split(text, "\n"))
        if (*line)
            str_list_add(&edited, strf("%*s%s", (int)indent, "", line));
    for (size_t i = to; i < lines->len; i++)
        str_list_add(&edited, lines->items[i]);
    *lines = edited;
}

/* The line of a top-level key, or lines.len. */
static size_t find_key(StrList lines, const char *key)
{
    size_t at = 0;
    while (at < lines.len && !str_starts(lines.items[at], str_cat(key, ":")))
        at++;
    return at;
}

/* Where the list item that starts at `first` ends, not counting the comments that follow it. */
static size_t item_end(StrList lines, size_t first)
{
    size_t end = first + 1;
    for (size_t i = end; i < lines.len; i++) {
        if (!is_content(lines.items[i]))
            continue;
        if (indent_of(lines.items[i]) <= indent_of(lines.items[first]))
            break;
        end = i + 1;
    }
    return end;
}

/* Make item `index` of a top-level list `item`, or with NULL remove it. One past the last appends. */
static void splice_item(StrList *lines, const char *key, size_t count, size_t index, const Doc *item)
{
    size_t header = find_key(*lines, key), first = header + 1, end = first, indent = 0;
    const char *text = item ? yaml_text(doc_build("[%p]", item)) : "";
    if (count == 0) {
        splice_lines(lines, header, MIN(header + 1, lines->len), strf("%s:\n%s", key, text), 0);
        return;
    }
    for (size_t i = 0; i <= index && i < count; i++) {
        for (first = end; first < lines->len && !is_content(lines->items[first]);)
            first++;
        if (first >= lines->len)
            return;
        indent = indent_of(lines->items[first]);
        end = item_end(*lines, first);
    }
    splice_lines(lines, index < count ? first : end, end, text, indent);
    if (!item && count == 1)
        splice_lines(lines, header, header + 1, strf("%s: []", key), 0);
}

/* ---- The file, as both lines and a document ---- */

typedef struct {
    StrList lines;
    const Doc *config;
    bool crlf;
} Edit;

static void edit_entry(Edit *edit, const char *section, const char *name, const Doc *entry)
{
    DocList entries = doc_items(edit->config, section);
    size_t index = 0;
    while (index < entries.len && !doc_is(entries.items[index], "name", name))
        index++;
    if (index < entries.len ? doc_equal(entries.items[index], entry) : !entry)
        return;
    splice_item(&edit->lines, section, entries.len, index, entry);
    if (index < entries.len)
        doc_set_at(&edit->config, section, index, entry);
    else
        doc_append(&edit->config, section, entry);
    if (!doc_len(edit->config, section))
        doc_set(&edit->config, section, &doc_empty_array);
}

static void edit_scalar(Edit *edit, const char *key, const char *value)
{
    if (doc_is(edit->config, key, value))
        return;
    size_t at = find_key(edit->lines, key);
    splice_lines(&edit->lines, at, MIN(at + 1, edit->lines.len), yaml_text(doc_build("{%s:%s}", key, value)),
                 0);
    doc_set_str(&edit->config, key, value);
}

static int take_only_document(const Doc *doc, size_t line, void *data, Error *err)
{
    const Doc **config = data;
    if (*config)
        return error_set(err, REASON_BAD_REQUEST, "it has a second document, at line %zu", line);
    *config = doc;
    return 0;
}

static int edit_begin(Bytes text, Edit *ret, Error *err)
{
    Edit edit = { .crlf = strstr(text.data, "\r\n") };
    if (yaml_parse_each(text, take_only_document, &edit.config, err) < 0)
        return -1;
    bool fits = !edit.config ||
                (doc_type(edit.config) == DOC_OBJECT && str_in(doc_str(edit.config, "kind"), "", "Config"));
    STR_EACH (section, str_list_of(sections))
        fits =
            fits && (!doc_has(edit.config, section) || doc_type(doc_get(edit.config, section)) == DOC_ARRAY);
    if (!fits)
        return error_set(err, REASON_BAD_REQUEST, "it is not a kubeconfig");

    const char *body = text.data + (str_starts(text.data, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
    edit.lines = str_split(body, edit.crlf ? "\r\n" : "\n");
    if (edit.lines.len && !*edit.lines.items[edit.lines.len - 1])
        edit.lines.len--;
    *ret = edit;
    return 0;
}

static Bytes edit_end(const Edit *edit, Bytes original)
{
    const char *newline = edit->crlf ? "\r\n" : "\n";
    Bytes text = bytes_of(str_cat(str_join(edit->lines, newline), newline));
    const Doc *parsed = NULL;
    if (yaml_parse(text, &parsed, NULL, NULL) == 0 && doc_equal(parsed, edit->config))
        return text;
    if (*str_trim(original.data) != '{')
        return bytes_of(yaml_text(edit->config));
    GString *json = scratch_buffer();
    json_write_pretty(json, edit->config);
    return bytes_in(json);
}

static void add_entries(Edit *edit, const Doc *own, const char *name)
{
    edit_scalar(edit, "apiVersion", str_or(doc_str(edit->config, "apiVersion"), "v1"));
    edit_scalar(edit, "kind", "Config");
    STR_EACH (section, str_list_of(sections)) {
        /* What the user has added to our context, such as a namespace, stays. */
        const Doc *entry = str_eq(section, "contexts") ? doc_find(edit->config, section, "name", name) : NULL;
        const Doc *fresh = doc_at(doc_get(own, section), 0);
        if (entry)
            doc_overlay(&entry, "context", doc_get(fresh, "context"));
        edit_entry(edit, section, name, entry ? entry : fresh);
    }
    edit_scalar(edit, "current-context", name);
}

static void remove_entries(Edit *edit, const Doc *own, const char *name)
{
    const Doc *theirs = doc_find(edit->config, "clusters", "name", name);
    if (theirs &&
        !doc_same(theirs, doc_at(doc_get(own, "clusters"), 0), "cluster.certificate-authority-data"))
        return;
    STR_EACH (section, str_list_of(sections))
        edit_entry(edit, section, name, NULL);
    if (doc_is(edit->config, "current-context", name))
        edit_scalar(edit, "current-context", "");
}

/* Other coracles wait on the directory. kubectl marks its edits with a file, which it never waits for. */
static int lock_against_others(const char *path, Error *err)
{
    g_autofree char *parent = g_path_get_dirname(path);
    int dir = dir_make(AT_FDCWD, parent, 0700, err) < 0 ? -1 : dir_open(AT_FDCWD, parent, err);
    if (dir < 0)
        return -1;
    flock(dir, LOCK_EX);
    for (int tries = 0; tries < 100 && file_exists(AT_FDCWD, str_cat(path, ".lock")); tries++)
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
    return dir;
}

typedef void EditFn(Edit *edit, const Doc *own, const char *name);

static int edit_file(const Cluster *cluster, const char *given, EditFn *change, Error *err)
{
    Bytes own_text, text = bytes_of("");
    const Doc *own = NULL;
    if (file_read(AT_FDCWD, cluster_path(cluster, "kubeconfig"), MIB, &own_text, err) < 0 ||
        yaml_parse(own_text, &own, NULL, err) < 0)
        return -1;
    struct stat status;
    if (stat(given, &status) == 0 && !S_ISREG(status.st_mode)) { /* a pipe or a device: nothing to keep */
        AUTO_FD int fd = open(given, O_WRONLY | O_CLOEXEC);
        return fd < 0 ? error_errno(err, "open %s", given) : fd_write_all(fd, own_text, err);
    }

    g_autofree char *target = realpath(given, NULL); /* a link stays a link */
    const char *path = str_or(target, given);
    AUTO_FD int lock = lock_against_others(path, err);
    if (lock < 0)
        return -1;
    bool existed = stat(path, &status) == 0;
    Edit edit;
    if ((existed && file_read(AT_FDCWD, path, KUBECONFIG_MAX, &text, err) < 0) ||
        edit_begin(text, &edit, err) < 0)
        return error_wrap(err, "left %s as it is", given);
    const Doc *before = edit.config;
    change(&edit, own, entry_name(cluster));
    if (edit.config == before)
        return 0;
    /* It holds a key, so only its owner may read it. A new file has nothing to lose in a power cut. */
    if (file_replace(AT_FDCWD, path, edit_end(&edit, text), 0600, text.len > 0, err) < 0)
        return -1;
    if (existed && status.st_uid != geteuid() && chown(path, status.st_uid, status.st_gid) < 0)
        return error_errno(err, "give %s back to its owner", path);
    return 0;
}

int kubeconfig_merge(const Cluster *cluster, const char *path, Error *err)
{
    return edit_file(cluster, path, add_entries, err);
}

int kubeconfig_withdraw(const Cluster *cluster, const char *path, Error *err)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
        !file_exists(AT_FDCWD, cluster_path(cluster, "kubeconfig")))
        return 0;
    return edit_file(cluster, path, remove_entries, err);
}
