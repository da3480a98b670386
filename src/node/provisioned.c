/* The directories of the built-in provisioner's volumes. The node lists them in its status, and the volume
 * controller keeps a deleted volume until it is off that list, so a node that was down still learns of it. A
 * directory whose volume is simply absent was retained, and is left alone. */
#include "base/fs.h"
#include "node/internal.h"
#include "object/volume.h"

typedef struct {
    int dir;
    const char *name;
} Removal;

bool volume_is_provisioned(const Doc *persistent)
{
    return doc_is(persistent, "spec.local.path", str_cat(LOCAL_VOLUMES, meta_name(persistent)));
}

static bool is_doomed(const Doc *volume)
{
    return meta_deleting(volume) && !doc_is(volume, "status.phase", "Bound") &&
           doc_is(volume, "spec.persistentVolumeReclaimPolicy", "Delete");
}

static int remove_directory(void *data, Error *err)
{
    const Removal *job = data;
    return tree_remove(job->dir, job->name, err);
}

static int reconcile(Reconcile *rc, Error *err)
{
    const Node *node = rc->data;
    StrList names = { 0 }, kept = { 0 };
    AUTO_FD int root = dir_open(AT_FDCWD, node_path(node, "root"), NULL);
    AUTO_FD int dir = root < 0 ? -1 : open_in_root(root, LOCAL_VOLUMES, O_RDONLY | O_DIRECTORY, 0, NULL);
    if (dir >= 0 && dir_list(dir, ".", &names, err) < 0)
        return -1;
    int result = 0;
    STR_EACH (name, str_list_sorted(names)) {
        const Doc *volume = cached_get(rc->client, &res_persistentvolumes, NULL, name);
        if (!volume || !volume_is_provisioned(volume))
            continue;
        bool doomed = is_doomed(volume);
        if (doomed && fiber_offload(remove_directory, &(Removal){ dir, name }, result ? NULL : err) == 0)
            continue;
        result = doomed ? -1 : result;
        str_list_add(&kept, str_cat(LOCAL_PROVISIONER "/", name));
    }

    const Doc *old = doc_hold(node_object(node)), *object = old;
    if (!old)
        return result;
    doc_set(&object, "status.volumesInUse", kept.len ? doc_of_strings(kept) : NULL);
    return client_update_status(rc->client, &res_nodes, old, object, result ? NULL : err) < 0 ? -1 : result;
}

void provisioned_changed(Node *node)
{
    queue_add(node->volumes, node->config.name);
}

static void on_volume(const Doc *old, const Doc *volume, void *node)
{
    if (!old || !volume || is_doomed(volume))
        provisioned_changed(node);
}

void provisioned_start(Node *node)
{
    node->volumes = queue_new(node->client, 1, reconcile, node);
    informer_subscribe(informer_for(node->client, &res_persistentvolumes), on_volume, node);
}

void provisioned_stop(Node *node)
{
    informer_unsubscribe(informer_for(node->client, &res_persistentvolumes), on_volume, node);
    queue_free(TAKE(node->volumes));
}
