/* Applies manifests as `kubectl apply --server-side` would, and under its name, so that kubectl can take them
 * over. Between checking and applying only their text is held, since the keeper is forked in between and
 * would keep a copy of whatever we have. */
#include "cli/manifests.h"

#include "base/fs.h"
#include "client/remote.h"
#include "doc/json.h"
#include "doc/yaml.h"

#define MANIFEST_MAX_BYTES (256 * MIB)
#define DISCOVERY_TIMEOUT (30 * SECOND)
/* How long a webhook or an extension server that the manifests install has to start answering. */
#define PATIENCE MINUTE
#define RETRY_PAUSE (100 * MILLISECOND)

typedef struct {
    const char *path;
    DocList objects; /* each {place: "FILE:LINE", object} */
} Reader;

static int add_object(const Doc *object, size_t line, void *data, Error *err)
{
    Reader *reader = data;
    const char *fault = NULL;
    if (doc_type(object) != DOC_OBJECT)
        fault = "is not a Kubernetes object";
    else if (!*doc_str(object, "apiVersion"))
        fault = "has no apiVersion";
    else if (!*doc_str(object, "kind"))
        fault = "has no kind";
    else if (str_ends(doc_str(object, "kind"), "List") && doc_get(object, "items")) {
        DOC_EACH (item, object, "items")
            if (add_object(item, line, reader, err) < 0)
                return -1;
        return 0;
    } else if (!*meta_name(object) && !*doc_str(object, "metadata.generateName"))
        fault = "has no metadata.name";
    if (fault)
        return error_set(err, REASON_BAD_REQUEST, "the document at line %zu %s", line, fault);
    doc_list_add(&reader->objects,
                 doc_build("{place:%s, object:%p}", strf("%s:%zu", reader->path, line), object));
    return 0;
}

/* YAML reads one JSON document, but not several in a row as jq writes them. Returns false for other text. */
static bool split_json_stream(Bytes text, DocList *ret)
{
    for (size_t line = 1; text.len;) {
        const char *start = text.data;
        const Doc *object = NULL;
        if (g_ascii_isspace(*start))
            text = (Bytes){ start + 1, text.len - 1 };
        else if (*start != '{' || json_parse_next(&text, &object, NULL) < 0)
            return false;
        else
            doc_list_add(ret, doc_build("{line:%zu, object:%p}", line, object));
        for (; start < text.data; start++)
            line += *start == '\n';
    }
    return true;
}

/* The parser's words seldom point at what an editor or a web page slipped in. */
static int blame_paste(Bytes text, Error *err)
{
    static const char *const causes[][2] = {
        { "\n```", "a Markdown fence" },
        { "\n\t", "a tab for indentation" },
        { "\n//", "a // comment" },
        { "\xc2\xa0", "a no-break space" },
    };
    StrList lines = str_split(text.data, "\n");
    for (size_t line = 0; line < lines.len; line++)
        for (size_t i = 0; i < COUNT(causes); i++)
            if (strstr(str_cat("\n", lines.items[line] + strspn(lines.items[line], " ")), causes[i][0]))
                return error_set(err, REASON_BAD_REQUEST, "%s; note that line %zu has %s", err->message,
                                 line + 1, causes[i][1]);
    return -1;
}

static int parse_file(Reader *reader, const Doc *file, Error *err)
{
    reader->path = doc_str(file, "path");
    Bytes text = doc_bytes(file, "text");
    if (str_starts(text.data, UTF8_BOM))
        text = (Bytes){ text.data + strlen(UTF8_BOM), text.len - strlen(UTF8_BOM) };
    DocList stream = { 0 };
    if (!split_json_stream(text, &stream)) {
        if (yaml_parse_each(text, add_object, reader, err) == 0)
            return 0;
        error_wrap(err, "%s", reader->path);
        return blame_paste(text, err);
    }
    FOR_EACH (entry, stream)
        if (add_object(doc_get(entry, "object"), (size_t)doc_int(entry, "line"), reader, err) < 0)
            return error_wrap(err, "%s", reader->path);
    return 0;
}

static int read_file(const char *path, DocList *files, Error *err)
{
    bool is_stdin = str_eq(path, "-");
    Bytes text;
    if ((is_stdin ? fd_read_all(STDIN_FILENO, MANIFEST_MAX_BYTES, &text, err)
                  : file_read(AT_FDCWD, path, MANIFEST_MAX_BYTES, &text, err)) < 0)
        return error_set(err, REASON_BAD_REQUEST, "%s%s", err->message,
                         strstr(path, "://") ? "; -f takes no URL, but `curl URL | coracle up -f -` works"
                                             : "");
    doc_list_add(files,
                 doc_build("{path:%s, text:%p}", is_stdin ? "standard input" : path, doc_of_bytes(text)));
    return 0;
}

static int read_path(const char *path, DocList *files, Error *err)
{
    if (str_eq(path, "-") || !g_file_test(path, G_FILE_TEST_IS_DIR))
        return read_file(path, files, err);
    StrList names;
    if (dir_list(AT_FDCWD, path, &names, err) < 0)
        return error_set(err, REASON_BAD_REQUEST, "%s", err->message);
    STR_EACH (name, names) {
        const char *inner = str_cat(path, str_ends(path, "/") ? "" : "/", name),
                   *extension = strrchr(name, '.');
        if (name[0] != '.' && extension && str_in(str_lower(extension), ".yaml", ".yml", ".json") &&
            !g_file_test(inner, G_FILE_TEST_IS_DIR) && read_file(inner, files, err) < 0)
            return -1;
    }
    return 0;
}

int manifests_read(StrList paths, const Doc **ret, Error *err)
{
    DocList files = { 0 };
    STR_EACH (path, paths) {
        size_t first = files.len, objects = 0;
        if (read_path(path, &files, err) < 0)
            return -1;
        for (size_t i = first; i < files.len; i++) {
            SCRATCH_SCOPE;
            Reader reader = { 0 };
            if (parse_file(&reader, files.items[i], err) < 0)
                return -1;
            objects += reader.objects.len;
        }
        if (!objects)
            return error_set(err, REASON_BAD_REQUEST, "-f %s holds no Kubernetes object", path);
    }
    *ret = doc_of_list(files);
    return 0;
}

/* What others need comes first; the rest stay in the order in which they were written. */
static int rank(const Doc *entry)
{
    const char *kind = doc_str(entry, "object.kind");
    if (str_in(kind, "CustomResourceDefinition", "Namespace"))
        return 0;
    return str_in(kind, "ServiceAccount", "PriorityClass", "RuntimeClass") ? 1 : 2;
}

static int by_rank(const Doc *a, const Doc *b)
{
    return rank(a) - rank(b);
}

typedef struct {
    Remote *remote;
    Client client;
    const Doc *discovered; /* by apiVersion */
    Duration deadline;     /* of retries */
} Applier;

static const Doc *find_kind(const Applier *applier, const char *api_version, const char *kind)
{
    DOC_EACH (resource, doc_member(applier->discovered, api_version), "resources")
        if (doc_is(resource, "kind", kind) && !strchr(doc_str(resource, "name"), '/'))
            return resource;
    return NULL;
}

static int find_resource(Applier *applier, const Doc *object, Resource *ret, Error *err)
{
    const char *api_version = doc_str(object, "apiVersion"), *kind = doc_str(object, "kind");
    if (!find_kind(applier, api_version, kind)) {
        g_autofree char *escaped = g_uri_escape_string(api_version, "/", false);
        const char *path = str_cat(strchr(api_version, '/') ? "/apis/" : "/api/", escaped);
        const Doc *list = NULL;
        if (remote_get_json(applier->remote, path, DISCOVERY_TIMEOUT, &list, err) < 0 &&
            error_ignore(err, REASON_NOT_FOUND) < 0)
            return -1;
        doc_set_member(&applier->discovered, "", api_version, list);
    }
    const Doc *found = find_kind(applier, api_version, kind);
    if (!found)
        return error_set(err, REASON_NOT_FOUND, "no matches for kind %s in version %s", str_quote(kind),
                         str_quote(api_version));
    *ret = (Resource){ .plural = doc_str(found, "name"),
                       .kind = kind,
                       .namespaced = doc_bool(found, "namespaced") };
    api_version_split(api_version, &ret->group, &ret->version);
    return 0;
}

/* That takes no time to speak of, but it may be a second write. */
static int await_established(Applier *applier, const Doc *crd, Error *err)
{
    for (Duration waited = 0; !condition_true(crd, "Established"); waited += MILLISECOND) {
        const Doc *names = condition_find(crd, "NamesAccepted");
        if (doc_is(names, "status", "False") || waited > 10 * SECOND)
            return error_set(err, REASON_INVALID, "it is not established: %s", doc_str(names, "message"));
        if (fiber_sleep(MILLISECOND, err) < 0 ||
            client_get(&applier->client, &res_customresourcedefinitions, NULL, meta_name(crd), &crd, err) < 0)
            return -1;
    }
    return 0;
}

static int apply_once(Applier *applier, const Doc *object, Error *err)
{
    Resource resource;
    if (find_resource(applier, object, &resource, err) < 0)
        return -1;
    const char *ns = resource.namespaced ? str_or(meta_namespace(object), "default") : NULL;
    doc_set_str(&object, "metadata.namespace", ns);
    /* What `kubectl get -o yaml` printed elsewhere has these, and they mean nothing here. */
    STR_EACH (member, str_list_of(STRINGS("managedFields", "resourceVersion", "uid")))
        doc_set_member(&object, "metadata", member, NULL);

    bool named = *meta_name(object);
    Request request = {
        .verb = named ? VERB_PATCH : VERB_CREATE,
        .resource = &resource,
        .ns = ns,
        .name = meta_name(object),
        .body = object,
        .patch_type = PATCH_APPLY,
        .force = named,
        .field_manager = applier->client.manager,
        .field_validation = "Strict",
    };
    if (client_call(&applier->client, &request, &object, err) < 0)
        return -1;
    return resource_equal(&resource, &res_customresourcedefinitions) ? await_established(applier, object, err)
                                                                     : 0;
}

static int apply(Applier *applier, const Doc *object, Error *err)
{
    while (apply_once(applier, object, err) < 0) {
        bool starting = err->reason == REASON_UNAVAILABLE ||
                        (err->reason == REASON_INTERNAL && strstr(err->message, "failed calling webhook"));
        if (!starting || clock_monotonic() > applier->deadline || fiber_sleep(RETRY_PAUSE, NULL) < 0)
            return -1;
    }
    return 0;
}

int manifests_apply(const Doc *files, const char *kubeconfig, Error *err)
{
    Reader reader = { 0 };
    DOC_EACH (file, files, "")
        if (parse_file(&reader, file, err) < 0)
            return -1;
    Kubeconfig config;
    Applier applier = { .client.manager = "kubectl", .deadline = clock_monotonic() + PATIENCE };
    if (kubeconfig_load(kubeconfig, NULL, &config, err) < 0 || remote_new(&config, &applier.remote, err) < 0)
        return -1;
    applier.client.connection = connection_new_remote(applier.remote);

    StrList refusals = { 0 };
    FOR_EACH (entry, doc_list_sorted(reader.objects, by_rank)) {
        g_auto(Error) cause = { 0 };
        const Doc *object = doc_get(entry, "object");
        if (apply(&applier, object, &cause) < 0)
            str_list_add(&refusals, strf("%s: %s %s: %s", doc_str(entry, "place"), doc_str(object, "kind"),
                                         str_quote(meta_name(object)), cause.message));
    }
    connection_free(applier.client.connection);
    if (!refusals.len)
        return 0;
    return error_set(err, REASON_INVALID, "the cluster is up, but refused %zu of %zu objects:\n%s",
                     refusals.len, reader.objects.len, str_join(refusals, "\n"));
}
