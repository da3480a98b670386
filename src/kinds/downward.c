/* What a pod draws from the API: environment variables, and the files of Secret, ConfigMap, downward API and
 * projected volumes. */
#include "kinds/rules.h"

#define ENV_FIELDS                                                                  \
    STRINGS("metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", \
            "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
#define FILE_FIELDS \
    STRINGS("metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
#define BYTE_DIVISORS "1, 1k, 1M, 1G, 1T, 1P, 1E, 1Ki, 1Mi, 1Gi, 1Ti, 1Pi, 1Ei"

static void check_field_reference(const Field *reference, const char *const *allowed)
{
    if (!check_required(reference, "fieldPath"))
        return;
    const char *path = doc_str(reference->value, "fieldPath"), *map, *key, *problem = NULL;
    if (str_eq(path, "spec.host"))
        path = "spec.nodeName";
    bool keyed =
        str_ends(path, "']") && str_cut(str_copy_n(path, strlen(path) - 2), "['", &map, &key) && *map;

    if (!doc_is(reference->value, "apiVersion", "v1"))
        problem = str_cat("unsupported pod version: ", doc_str(reference->value, "apiVersion"));
    else if (keyed && str_in(map, "metadata.labels", "metadata.annotations"))
        check_text(reference, "", str_eq(map, "metadata.labels") ? key : str_lower(key),
                   name_faults_qualified);
    else if (keyed)
        problem = str_cat("field label does not support subscript: ", path);
    else if (str_among(path, allowed))
        return;
    else if (str_among(path, ENV_FIELDS) || str_among(path, FILE_FIELDS) ||
             str_in(path, "spec.restartPolicy", "spec.schedulerName", "status.phase"))
        fault_unsupported(field_as(reference, "fieldPath", doc_of_str(path)), "", allowed);
    else
        problem = str_cat("field label not supported: ", path);
    if (problem)
        fault_invalid(reference, "fieldPath", "error converting fieldPath: %s", problem);
}

static void check_resource_reference(const Field *reference, bool in_volume)
{
    const char *resource = doc_str(reference->value, "resource"), *name = str_after(resource, "limits.");
    name = str_or(name ? name : str_after(resource, "requests."), "");
    bool huge_pages = str_starts(name, "hugepages-");
    if ((!in_volume || check_required(reference, "containerName")) && !huge_pages)
        check_required_enum(reference, "resource",
                            STRINGS("limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu",
                                    "requests.ephemeral-storage", "requests.memory"));

    const char *divisor = doc_str(reference->value, "divisor");
    const char *what = huge_pages                          ? "hugepages"
                       : str_eq(name, "ephemeral-storage") ? "local ephemeral storage"
                                                           : name;
    if (str_in(divisor, "", "0", "1") || !(huge_pages || str_in(name, "cpu", "memory", "ephemeral-storage")))
        return;
    bool cpu = str_eq(name, "cpu");
    if (cpu ? !str_eq(divisor, "1m") : !str_list_has(str_split(BYTE_DIVISORS, ", "), divisor))
        fault_value(reference, "divisor", doc_of_str(resource),
                    "only divisor's values %s are supported with the %s resource",
                    cpu ? "1m and 1" : BYTE_DIVISORS, what);
}

static void check_key_reference(const Field *reference)
{
    check_name(reference, "name", name_faults_dns_subdomain);
    check_required_name(reference, "key", name_faults_config_key);
}

static void check_source_count(const Field *field, size_t count, const char *choices)
{
    if (count == 0)
        fault_value(field, "", doc_of_str(""), "must specify one of: %s", choices);
    if (count > 1)
        fault_value(field, "", doc_of_str(""), "may not have more than one field specified at a time");
}

void check_env_var(const Field *variable)
{
    check_required_name(variable, "name", name_faults_env_var);
    const Field *from = field_if(variable, "valueFrom");
    if (!from)
        return;
    if (doc_has(from->value, "fieldRef"))
        check_field_reference(field_at(from, "fieldRef"), ENV_FIELDS);
    if (doc_has(from->value, "resourceFieldRef"))
        check_resource_reference(field_at(from, "resourceFieldRef"), false);
    check_if(from, "configMapKeyRef", check_key_reference);
    check_if(from, "secretKeyRef", check_key_reference);
    if (from->value->len && doc_has(variable->value, "value"))
        fault_value(from, "", doc_of_str(""), "may not be specified when `value` is not empty");
    else
        check_source_count(from, from->value->len,
                           "`fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`");
}

/* Kubernetes lets these names end in a hyphen, as if they were prefixes. */
static StrList env_source_name_faults(const char *name)
{
    size_t len = strlen(name);
    return name_faults_dns_subdomain(len > 1 && name[len - 1] == '-' ? str_cat(str_copy_n(name, len - 2), "a")
                                                                     : name);
}

void check_env_from(const Field *source)
{
    size_t count = 0;
    check_optional_name(source, "prefix", name_faults_env_var);
    STR_EACH (path, str_list_of(STRINGS("configMapRef", "secretRef")))
        if (doc_has(source->value, path)) {
            check_required_name(field_at(source, path), "name", env_source_name_faults);
            count++;
        }
    check_source_count(source->parent, count, "`configMapRef` or `secretRef`");
}

static StrList file_path_faults(const char *path)
{
    StrList faults = path_faults_descending(path);
    if (str_starts(path, "..") && !str_starts(path, "../"))
        str_list_add(&faults, "must not start with '..'");
    return faults;
}

static void check_mode(const Field *field, const char *path)
{
    int64_t mode = doc_int(field->value, path);
    if (mode < 0 || mode > 0777)
        fault_number(field, path, "must be a number between 0 and 0777 (octal), both inclusive");
}

static void check_keyed_file(const Field *file)
{
    check_required(file, "key");
    check_required_name(file, "path", file_path_faults);
    check_mode(file, "mode");
}

/* These are reported at their volume, without "items[N]". */
static void check_downward_files(const Field *source)
{
    DOC_EACH (item, source->value, "items") {
        const Field *file = field_as(source, "", item);
        check_required_name(file, "path", file_path_faults);
        check_mode(file, "mode");
        if (doc_has(item, "fieldRef"))
            check_field_reference(field_at(file, "fieldRef"), FILE_FIELDS);
        else if (doc_has(item, "resourceFieldRef"))
            check_resource_reference(field_at(file, "resourceFieldRef"), true);
        else
            fault_required(file, "", "one of fieldRef and resourceFieldRef is required");
        if (doc_has(item, "fieldRef") && doc_has(item, "resourceFieldRef"))
            fault_value(file, "", doc_of_str("resource"),
                        "fieldRef and resourceFieldRef can not be specified simultaneously");
    }
}

/* The files of one volume so far, to warn where one would hide another. */
typedef struct {
    const Field *source;
    const char *description;
    StrList paths, origins;
} Files;

static void add_file(Files *files, const char *path, const char *origin)
{
    enum {
        COMPARED_MAX = 256
    }; /* each is compared with all before it */
    size_t len = strlen(path);
    while (len && path[len - 1] == '/')
        len--;
    if (!len || files->paths.len >= COMPARED_MAX)
        return;
    for (size_t i = 0; i < files->paths.len; i++) {
        const char *other = files->paths.items[i];
        size_t other_len = strlen(other), common = MIN(len, other_len);
        if (strncmp(path, other, common) == 0 &&
            (len == other_len || (len > common ? path : other)[common] == '/'))
            warn_at(files->source, NULL, "volume %s (%s): overlapping paths: %s%s with %s%s",
                    str_quote(doc_str(files->source->parent->value, "name")), files->description,
                    str_quote(str_copy_n(path, len)), origin, str_quote(other), files->origins.items[i]);
    }
    str_list_add(&files->paths, str_copy_n(path, len));
    str_list_add(&files->origins, origin);
}

static const char *describe_source(const Field *source)
{
    const char *name = str_or(doc_str(source->value, "secretName"), doc_str(source->value, "name"));
    if (str_eq(source->name, "downwardAPI"))
        return "DownwardAPI";
    return str_cat(str_eq(source->name, "secret") ? "Secret " : "ConfigMap ", str_quote(name));
}

static void warn_overlapping_items(const Field *source)
{
    if (doc_len(source->value, "items") < 2)
        return;
    Files files = { source, describe_source(source) };
    DOC_EACH (item, source->value, "items")
        add_file(&files, doc_str(item, "path"), "");
}

void check_keyed_volume(const Field *source)
{
    check_mode(source, "defaultMode");
    check_each(source, "items", check_keyed_file);
    warn_overlapping_items(source);
}

void check_downward_volume(const Field *source)
{
    check_mode(source, "defaultMode");
    check_downward_files(source);
    warn_overlapping_items(source);
}

static void check_token_projection(const Field *token, Files *files)
{
    check_if(token, "expirationSeconds", check_expiration_seconds);
    check_required_name(field_as(files->source, "", token->value), "path", file_path_faults);
    add_file(files, doc_str(token->value, "path"), " (ServiceAccountToken)");
}

static void check_item_projection(const Field *source, Files *files, Seen *paths)
{
    bool downward = str_eq(source->name, "downwardAPI");
    if (downward) {
        check_downward_files(source);
    } else {
        check_required(source, "name");
        check_each(source, "items", check_keyed_file);
    }
    const char *origin = str_cat(" (", describe_source(source), ")");
    DOC_EACH (item, source->value, "items") {
        const char *path = doc_str(item, "path");
        if (*path && !seen_add(paths, path))
            fault_value(files->source, "", doc_of_str(downward ? path : doc_str(source->value, "name")),
                        "conflicting duplicate paths");
        add_file(files, path, origin);
    }
}

void check_projected_volume(const Field *volume)
{
    Files files = { volume, "Projected" };
    Seen paths = { 0 };
    check_mode(volume, "defaultMode");
    FIELD_EACH (projection, volume, "sources") {
        DOC_EACH_MEMBER (member, projection->value, "") {
            const Field *source = field_as(projection, member->key->text, member->value);
            if (str_eq(source->name, "serviceAccountToken"))
                check_token_projection(source, &files);
            else
                check_item_projection(source, &files, &paths);
        }
        if (projection->value->len > 1)
            fault_forbidden(projection, "", "may not specify more than 1 volume type per source");
        if (projection->value->len == 0)
            warn_at(volume, NULL, "volume %s (Projected) has no sources provided",
                    str_quote(doc_str(volume->parent->value, "name")));
    }
}
