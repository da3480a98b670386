/* Volumes whose files come from the API: ConfigMaps, Secrets, the pod's own fields and tokens. They are on
 * tmpfs, and change in one step, in the layout that programs which watch them expect:
 *
 *     NAME -> ..data/NAME        ..data -> ..VERSION        ..VERSION/NAME
 *
 * VERSION is a hash of the content, so an update that changes nothing touches nothing. */
#include "base/fs.h"
#include "doc/json.h"
#include "node/internal.h"
#include "runtime/mount.h"

#include <stdio.h>

#define TOKEN_MAX_AGE (24 * HOUR)

/* The files on their way: path -> {content, mode, owner}. */
typedef struct {
    Pod *pod;
    int64_t default_mode;
    MemberList files;
} Projection;

static const char *const *const projected_types = STRINGS("configMap", "secret", "downwardAPI", "projected");

static const Doc *projection_settings(const Doc *volume)
{
    for (const char *const *type = projected_types; *type; type++) {
        if (doc_has(volume, *type))
            return doc_get(volume, *type);
    }
    return NULL;
}

bool volume_is_projected(const Doc *volume)
{
    return projection_settings(volume) != NULL;
}

static void add_file(Projection *projection, const char *path, const Doc *content, const Doc *item,
                     const Doc *owner)
{
    const char *clean = scratch_defer(g_free, g_canonicalize_filename(str_cat("./", path), "/"));
    member_list_add(&projection->files, clean + 1,
                    doc_build("{content:%p, mode:%ld, owner:%p}", content,
                              doc_int_or(item, "mode", projection->default_mode), owner));
}

static int add_object(Projection *projection, const Resource *resource, const Doc *source, Error *err)
{
    const Doc *object;
    bool optional = doc_bool(source, "optional");
    if (pod_source(projection->pod, resource, str_or(doc_str(source, "secretName"), doc_str(source, "name")),
                   &object, err) < 0)
        return optional ? error_ignore(err, REASON_NOT_FOUND) : -1;
    const Doc *data = source_data(object, true);
    DOC_EACH_MEMBER (entry, doc_len(source, "items") ? NULL : data, "")
        add_file(projection, entry->key->text, entry->value, NULL, NULL);
    DOC_EACH (item, source, "items") {
        const char *key = doc_str(item, "key");
        if (doc_member(data, key))
            add_file(projection, doc_str(item, "path"), doc_member(data, key), item, NULL);
        else if (!optional)
            return error_set(err, REASON_NOT_FOUND,
                             resource == &res_secrets ? "references non-existent secret key: %s"
                                                      : "configmap references non-existent config key: %s",
                             key);
    }
    return 0;
}

/* ---- Tokens ---- */

static int request_token(Pod *pod, const Doc *source, const Doc **ret, Error *err)
{
    const char *audience = doc_str(source, "audience");
    const Doc *account = object_new(&res_serviceaccounts, meta_namespace(pod->object),
                                    str_or(doc_str(pod->object, "spec.serviceAccountName"), "default"));
    const Doc *reply,
        *request = doc_build(
            "{apiVersion:'authentication.k8s.io/v1', kind:'TokenRequest', spec:{audiences:[%s], expirationSeconds:%p,"
            " boundObjectRef:{apiVersion:'v1', kind:'Pod', name:%s, uid:%s}}}",
            str_or(audience, NULL), doc_get(source, "expirationSeconds"), meta_name(pod->object), pod->uid);
    if (client_post(pod->node->client, &res_serviceaccounts, account, "token", request, &reply, err) < 0)
        return error_wrap(err, "failed to fetch token");
    Time now = clock_now();
    Duration life = doc_time(reply, "status.expirationTimestamp") - now;
    *ret = doc_build("{token:%s, refresh:%ld}", doc_str(reply, "status.token"),
                     now + CLAMP(life / 5 * 4, MINUTE, TOKEN_MAX_AGE));
    return 0;
}

/* The user of all its containers, if they have one and the same. */
static const Doc *sole_user(const Pod *pod)
{
    const Doc *user = security_field(pod->containers->pdata[0], "runAsUser");
    CONTAINER_EACH(container, pod)
    {
        if (container->role != ROLE_EPHEMERAL && !doc_equal(user, security_field(container, "runAsUser")))
            return NULL;
    }
    return user;
}

static int add_token(Projection *projection, const Doc *source, Error *err)
{
    Pod *pod = projection->pod;
    const Doc *tokens = doc_hold(pod->tokens), *entry = doc_member(tokens, json_text(source)),
              *owner = sole_user(pod);
    if (doc_int(entry, "refresh") <= clock_now()) {
        if (request_token(pod, source, &entry, err) < 0)
            return -1;
        doc_set_member(&tokens, "", json_text(source), entry);
        doc_assign(&pod->tokens, tokens);
    }
    bool private = owner || doc_has(pod->object, "spec.securityContext.fsGroup");
    add_file(projection, doc_str(source, "path"), doc_get(entry, "token"),
             private ? doc_build("{mode:%d}", 0600) : NULL, owner);
    return 0;
}

Time projection_next_refresh(const Pod *pod)
{
    Time first = 0;
    DOC_EACH_MEMBER (entry, pod->tokens, "")
        first = MIN(first ? first : FOREVER, doc_int(entry->value, "refresh"));
    return first;
}

/* `source` is a volume, or one of a projected volume's sources: they have the same members. */
static int add_source(Projection *projection, const Doc *source, Error *err)
{
    if (doc_has(source, "configMap"))
        return add_object(projection, &res_configmaps, doc_get(source, "configMap"), err);
    if (doc_has(source, "secret"))
        return add_object(projection, &res_secrets, doc_get(source, "secret"), err);
    if (doc_has(source, "serviceAccountToken"))
        return add_token(projection, doc_get(source, "serviceAccountToken"), err);
    if (doc_has(source, "clusterTrustBundle") || doc_has(source, "podCertificate"))
        return error_set(err, REASON_INVALID,
                         "this node projects neither trust bundles nor pod certificates");
    DOC_EACH (item, source, "downwardAPI.items")
        add_file(projection, doc_str(item, "path"), doc_of_str(downward_value(projection->pod, item, "")),
                 item, NULL);
    DOC_EACH (inner, source, "projected.sources") {
        if (add_source(projection, inner, err) < 0)
            return -1;
    }
    return 0;
}

/* ---- Writing. Containers have the volume read-only, so what is in it is ours. ---- */

static int make_directory(const char *path, mode_t mode, const Doc *group, Error *err)
{
    if (dir_make_exact(path, group ? mode | S_ISGID : mode, err) < 0)
        return -1;
    return group && chown(path, (uid_t)-1, (gid_t)doc_int(group, "")) < 0 ? error_errno(err, "apply fsGroup")
                                                                          : 0;
}

static int write_file(const char *dir, const char *name, const Doc *file, const Doc *group, Error *err)
{
    const char *path = str_cat(dir, "/", name);
    AUTO_FD int top = dir_open(AT_FDCWD, dir, err);
    AUTO_FD int parent =
        top < 0 ? -1 : open_below(top, str_cat("./", path_parent(name)), true, group ? 02755 : 0755, err);
    if (parent < 0 || file_write(AT_FDCWD, path, doc_bytes(file, "content"), 0600, err) < 0)
        return -1;
    if ((doc_has(file, "owner") && chown(path, (uid_t)doc_int(file, "owner"), (gid_t)-1) < 0) ||
        chmod(path, (mode_t)doc_int(file, "mode") | (group ? 0440 : 0)) < 0)
        return error_errno(err, "set the owner and mode of %s", name);
    return 0;
}

/* Point the visible names at the new version, and remove what is left of the old. */
static int publish(const char *volume, const char *version, Error *err)
{
    StrList names = { 0 }, present = { 0 };
    AUTO_FD int dir = dir_open(AT_FDCWD, volume, err);
    if (dir < 0 || dir_list(dir, version, &names, err) < 0 || dir_list(dir, ".", &present, err) < 0)
        return -1;
    unlinkat(dir, "..data_tmp", 0);
    if (symlinkat(version, dir, "..data_tmp") < 0 || renameat(dir, "..data_tmp", dir, "..data") < 0)
        return error_errno(err, "switch to the new files");
    STR_EACH (name, names) {
        if (symlinkat(str_cat("..data/", name), dir, name) < 0 && errno != EEXIST)
            return error_errno(err, "link %s", name);
    }
    STR_EACH (name, present) {
        struct stat info;
        bool dangles = fstatat(dir, name, &info, 0) < 0 && errno == ENOENT;
        bool outdated = str_starts(name, "..") && !str_in(name, "..data", version);
        if ((dangles || outdated) && tree_remove(dir, name, err) < 0)
            return -1;
    }
    return 0;
}

int projection_update(Pod *pod, const Doc *volume, const char *dir, Error *err)
{
    Projection projection = { pod, doc_int_or(projection_settings(volume), "defaultMode", 0644) };
    if (add_source(&projection, volume, err) < 0)
        return -1;
    const Doc *files = doc_of_members(projection.files),
              *group = doc_get(pod->object, "spec.securityContext.fsGroup");
    const char *version = strf("..%016" PRIx64, doc_stable_hash(files)),
               *staging = str_cat(dir, "/", version);
    g_autofree char *current = g_file_read_link(str_cat(dir, "/..data"), NULL);
    if (str_eq(current, version))
        return 0;

    if (make_directory(dir, doc_has(volume, "configMap") ? 0777 : 01777, group, err) < 0 ||
        tree_remove(AT_FDCWD, staging, err) < 0 || make_directory(staging, 0755, group, err) < 0)
        return -1;
    DOC_EACH_MEMBER (file, files, "") {
        if (write_file(staging, file->key->text, file->value, group, err) < 0)
            return -1;
    }
    return publish(dir, version, err);
}
