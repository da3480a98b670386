/* A pod's volumes. Each becomes a directory or a mount at a place that follows from its name, so that
 * setting up again finds what is there. */
#include "base/fs.h"
#include "node/internal.h"
#include "object/pod.h"
#include "object/quantity.h"
#include "object/volume.h"
#include "runtime/mount.h"

#include <fts.h>

static bool is_on_disk(const Doc *volume)
{
    return doc_has(volume, "emptyDir") && !*doc_str(volume, "emptyDir.medium");
}

static const char *volume_path(const Pod *pod, const Doc *volume)
{
    const char *relative = str_cat("volumes/", doc_str(volume, "name"));
    return is_on_disk(volume) ? pod_disk_path(pod, relative) : pod_run_path(pod, relative);
}

/* The containers' volumeMounts of it. */
static DocList uses_of(const Pod *pod, const Doc *volume)
{
    DocList uses = { 0 };
    CONTAINER_EACH(container, pod)
    {
        DOC_EACH (mount, container->spec, "volumeMounts") {
            if (doc_same(mount, volume, "name"))
                doc_list_add(&uses, mount);
        }
    }
    return uses;
}

/* ---- fsGroup ---- */

typedef struct {
    const char *path;
    gid_t group;
} Handover;

static mode_t group_mode(mode_t mode)
{
    return (mode & 07777) | 0660 | (S_ISDIR(mode) ? S_ISGID | 0110 : 0);
}

/* Another pod may be changing the tree, so each file is reached from the top and changed by descriptor. */
static int hand_over_tree(void *data, Error *err)
{
    const Handover *job = data;
    AUTO_FD int top = open(job->path, O_PATH | O_CLOEXEC);
    FTS *walk = fts_open((char *[]){ (char *)job->path, NULL },
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV | FTS_NOSTAT, NULL);
    if (!walk)
        return error_errno(err, "apply fsGroup");
    for (FTSENT *entry; (entry = fts_read(walk));) {
        SCRATCH_SCOPE;
        struct stat info;
        if (entry->fts_info == FTS_DP)
            continue;
        AUTO_FD int fd = open_in_root(top, str_cat(".", entry->fts_path + strlen(job->path)),
                                      O_PATH | O_NOFOLLOW, 0, NULL);
        if (fd >= 0 && fstat(fd, &info) == 0 && !S_ISLNK(info.st_mode) &&
            fchownat(fd, "", (uid_t)-1, job->group, AT_EMPTY_PATH) == 0)
            chmod(path_of_fd(fd), group_mode(info.st_mode));
    }
    fts_close(walk);
    return 0;
}

static int apply_fs_group(const Pod *pod, const char *path, Error *err)
{
    const Doc *context = doc_get(pod->object, "spec.securityContext");
    Handover job = { path, (gid_t)doc_int(context, "fsGroup") };
    struct stat top;
    if (!doc_has(context, "fsGroup"))
        return 0;
    if (doc_is(context, "fsGroupChangePolicy", "OnRootMismatch") && stat(path, &top) == 0 &&
        top.st_gid == job.group && (top.st_mode & 07777) == group_mode(top.st_mode))
        return 0;
    return fiber_offload(hand_over_tree, &job, err);
}

/* ---- By type. Each returns 1 when the volume is there. ---- */

static int set_up_empty_dir(Pod *pod, const Doc *volume, const char *path, Error *err)
{
    const char *medium = doc_str(volume, "emptyDir.medium");
    if (!str_in(medium, "", "Memory"))
        return error_set(err, REASON_INVALID, "this node does not support the medium %s", str_quote(medium));
    if (!*medium && file_exists(AT_FDCWD, path))
        return 1;
    int64_t size = quantity_units(quantity_of(doc_get(volume, "emptyDir.sizeLimit")));
    if ((*medium ? mount_tmpfs(path, 01777, size, err) : dir_make_exact(path, 0777, err)) < 0)
        return -1;
    return apply_fs_group(pod, path, err) < 0 ? -1 : 1;
}

static int bind_host_path(Pod *pod, const char *source, const char *type, mode_t mode, const char *path,
                          Error *err)
{
    AUTO_FD int fd = host_open(pod->node, source, type, mode, err);
    return fd < 0 || mount_bind(fd, path, err) < 0 ? -1 : 1;
}

static int set_up_host_path(Pod *pod, const Doc *holder, const char *path, Error *err)
{
    return bind_host_path(pod, doc_str(holder, "hostPath.path"), doc_str(holder, "hostPath.type"), 0755, path,
                          err);
}

static int unsupported(const Doc *holder, Error *err)
{
    DOC_EACH_MEMBER (member, holder, "") {
        if (member->value->type == DOC_OBJECT &&
            !str_in(member->key->text, "capacity", "claimRef", "nodeAffinity"))
            return error_set(err, REASON_INVALID, "this node does not support %s volumes", member->key->text);
    }
    return error_set(err, REASON_INVALID, "it has no source");
}

static int find_persistent(Pod *pod, const Doc *volume, const Doc **ret, Error *err)
{
    const Doc *claim;
    if (pod_source(pod, &res_persistentvolumeclaims, pod_volume_claim(pod->object, volume), &claim, err) < 0)
        return -1;
    if (doc_has(volume, "ephemeral") && !doc_is(meta_controller(claim), "uid", pod->uid))
        return error_set(err, REASON_CONFLICT, "PVC %s was not created for pod %s (pod is not owner)",
                         meta_key(claim), meta_key(pod->object));
    if (!doc_is(claim, "status.phase", "Bound"))
        return error_set(err, REASON_CONFLICT, "PVC %s is not bound", meta_key(claim));
    if (client_get(pod->node->client, &res_persistentvolumes, NULL, doc_str(claim, "spec.volumeName"), ret,
                   err) < 0)
        return -1;
    if (!volume_names_claim(*ret, claim))
        return error_set(err, REASON_CONFLICT, "volume %s belongs to another claim",
                         str_quote(meta_name(*ret)));
    if (node_object(pod->node) && !volume_reaches_node(*ret, node_object(pod->node)))
        return error_set(err, REASON_CONFLICT, "the node affinity of volume %s does not match this node",
                         str_quote(meta_name(*ret)));
    if (doc_is(*ret, "spec.volumeMode", "Block") || doc_len(*ret, "spec.mountOptions"))
        return error_set(err, REASON_INVALID, "this node supports neither block volumes nor mountOptions");
    return 0;
}

static int set_up_claim(Pod *pod, const Doc *volume, const char *path, Error *err)
{
    const Doc *persistent;
    if (find_persistent(pod, volume, &persistent, err) < 0)
        return -1;
    if (doc_has(persistent, "spec.hostPath"))
        return set_up_host_path(pod, doc_get(persistent, "spec"), path, err);
    if (!doc_has(persistent, "spec.local"))
        return unsupported(doc_get(persistent, "spec"), err);
    const char *type = volume_is_provisioned(persistent) ? "DirectoryOrCreate" : "Directory";
    if (bind_host_path(pod, doc_str(persistent, "spec.local.path"), type, 0777, path, err) < 0)
        return -1;
    provisioned_changed(pod->node);
    return !doc_bool(volume, "persistentVolumeClaim.readOnly") && apply_fs_group(pod, path, err) < 0 ? -1 : 1;
}

static int set_up_image(Pod *pod, const Doc *volume, const char *path, Error *err)
{
    const char *name = doc_str(volume, "name"), *reference = doc_str(volume, "image.reference");
    const char *field_path = strf("spec.volumes{%s}", name);
    Image image;
    if (image_ensure(pod, field_path, reference, doc_str(volume, "image.pullPolicy"), &image))
        return 0;
    image_announce(pod, field_path, reference);
    const char *changes = pod_disk_path(pod, str_cat("changes/_", name));
    return tree_remove(AT_FDCWD, changes, err) < 0 || mount_layers(image.layers, changes, path, err) < 0 ? -1
                                                                                                         : 1;
}

static int set_up(Pod *pod, const Doc *volume, const char *path, Error *err)
{
    if (volume_is_projected(volume))
        return projection_update(pod, volume, path, err) < 0 ? -1 : 1;
    if (is_mount_point(path))
        return 1;
    if (doc_has(volume, "emptyDir"))
        return set_up_empty_dir(pod, volume, path, err);
    if (doc_has(volume, "hostPath"))
        return set_up_host_path(pod, volume, path, err);
    if (doc_has(volume, "image"))
        return set_up_image(pod, volume, path, err);
    return pod_volume_claim(pod->object, volume) ? set_up_claim(pod, volume, path, err)
                                                 : unsupported(volume, err);
}

/* Mounts pass only through what is itself a shared mount. */
static int allow_propagation(DocList uses, const char *path, Error *err)
{
    FOR_EACH (use, uses) {
        if (str_in(doc_str(use, "mountPropagation"), "", "None"))
            continue;
        AUTO_FD int self = open(path, O_PATH | O_CLOEXEC);
        return !is_mount_point(path) && mount_bind(self, path, err) < 0 ? -1 : mount_make_shared(path, err);
    }
    return 0;
}

/* One that fails does not keep the others from being refreshed. */
int volumes_ensure(Pod *pod, Error *err)
{
    int outcome = 1;
    DOC_EACH (volume, pod->object, "spec.volumes") {
        g_auto(Error) failure = { 0 };
        DocList uses = uses_of(pod, volume);
        const char *path = volume_path(pod, volume);
        int result = uses.len ? set_up(pod, volume, path, &failure) : 1;
        if (result > 0 && allow_propagation(uses, path, &failure) < 0)
            result = -1;
        if (result < 0 && outcome >= 0)
            error_set(err, failure.reason, "MountVolume.SetUp failed for volume %s : %s",
                      str_quote(doc_str(volume, "name")), failure.message);
        outcome = MIN(outcome, result);
    }
    return outcome;
}

/* The pod can replace any part of the path with a link at any time, so it is resolved once, by the kernel,
 * and what was found is pinned where the pod cannot reach. */
static int pin_sub_path(const char *volume, const char *sub_path, const char *pin, Error *err)
{
    struct stat info;
    AUTO_FD int top = open(volume, O_PATH | O_CLOEXEC);
    if (top < 0 || fstat(top, &info) < 0)
        return error_errno(err, "open the volume");
    AUTO_FD int found = open_below(top, sub_path, true, info.st_mode & 07777, err);
    return found < 0 ? -1 : mount_bind(found, pin, err);
}

int volume_mount(const Pod *pod, const Doc *mount, const Doc *variables, const char *spare, const Doc **ret,
                 Error *err)
{
    const Doc *volume = doc_find(pod->object, "spec.volumes", "name", doc_str(mount, "name"));
    const char *source = volume_path(pod, volume), *expression = doc_str(mount, "subPathExpr");
    const char *sub_path = *expression ? expand_variables(expression, variables) : doc_str(mount, "subPath");
    DOC_EACH_MEMBER (variable, *expression ? variables : NULL, "") {
        if (!variable->value->len && strstr(expression, str_cat("$(", variable->key->text, ")")))
            return error_set(err, REASON_INVALID, "missing value for %s", variable->key->text);
    }
    if (*expression && strstr(sub_path, "$(") && !strstr(expression, "$$("))
        return error_set(err, REASON_INVALID, "missing value in %s", str_quote(sub_path));
    if (str_list_has(str_split(sub_path, "/"), ".."))
        return error_set(err, REASON_INVALID, "%s must not contain '..'", str_quote(sub_path));
    if (*sub_path && pin_sub_path(source, sub_path, spare, err) < 0)
        return -1;

    bool read_only = doc_bool(mount, "readOnly") || doc_bool(volume, "persistentVolumeClaim.readOnly") ||
                     volume_is_projected(volume) || doc_has(volume, "image");
    bool recursive = str_in(doc_str(mount, "recursiveReadOnly"), "Enabled", "IfPossible");
    const char *propagation = doc_is(mount, "mountPropagation", "Bidirectional")     ? "rshared"
                              : doc_is(mount, "mountPropagation", "HostToContainer") ? "rslave"
                                                                                     : "rprivate";
    *ret = spec_bind(*sub_path ? spare : source, doc_str(mount, "mountPath"),
                     recursive   ? "rro"
                     : read_only ? "ro"
                                 : "rw",
                     propagation);
    return 0;
}
