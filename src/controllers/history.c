/* A revision is recognised by its content, so going back to an old template renumbers the old revision. */
#include "controllers/history.h"

#define MAX_COLLISIONS 16 /* in one run */

static int compare_revisions(const Doc *a, const Doc *b)
{
    int64_t left = doc_int(a, "revision"), right = doc_int(b, "revision");
    return left != right ? (left > right) - (left < right) : compare_age(a, b);
}

const Doc *revision_template(const Doc *revision)
{
    const Doc *template = doc_get(revision, "data.spec.template");
    doc_remove(&template, "$patch");
    return template;
}

static int create_revision(Reconcile *rc, const Doc **owner, const char *hash_label, int64_t number,
                           const Doc **ret, Error *err)
{
    const Doc *template = doc_get(*owner, "spec.template"), *patch = template;
    doc_set_str(&patch, "$patch", "replace");
    for (int tries = 0; tries < MAX_COLLISIONS; tries++) {
        int64_t collisions = doc_int(*owner, "status.collisionCount");
        const char *hash = template_hash(template, collisions), *ns = meta_namespace(*owner);
        const char *name = hashed_name(meta_name(*owner), hash);
        const Doc *revision = object_new(&res_controllerrevisions, ns, name);
        doc_overlay(&revision, "metadata",
                    doc_build("{labels:%p, annotations:%p, ownerReferences:[%p]}", meta_labels(template),
                              doc_get(*owner, "metadata.annotations"), owner_reference(*owner)));
        meta_set_label(&revision, hash_label, hash);
        doc_overlay(&revision, "", doc_build("{revision:%ld, data:{spec:{template:%p}}}", number, patch));
        if (client_create(rc->client, &res_controllerrevisions, revision, ret, err) == 0)
            return 0;
        if (error_ignore(err, REASON_ALREADY_EXISTS) < 0 ||
            client_get(rc->client, &res_controllerrevisions, ns, name, ret, err) < 0)
            return -1;
        if (doc_equal(revision_template(*ret), template))
            return 0;
        doc_set_int(owner, "status.collisionCount", collisions + 1);
    }
    return error_set(err, REASON_ALREADY_EXISTS, "no name is free for a new revision");
}

int history_sync(Reconcile *rc, const Doc **owner, const char *hash_label, History *ret, Error *err)
{
    History history = { 0 };
    if (claim_objects(rc, *owner, &res_controllerrevisions, NULL, &history.all, err) < 0)
        return -1;
    history.all = doc_list_sorted(history.all, compare_revisions);
    int64_t highest = 0;
    FOR_EACH (revision, history.all) {
        highest = doc_int(revision, "revision");
        if (doc_equal(revision_template(revision), doc_get(*owner, "spec.template")))
            history.latest = revision;
    }
    if (!history.latest && create_revision(rc, owner, hash_label, highest + 1, &history.latest, err) < 0)
        return error_wrap(err, "record revision");
    if (doc_int(history.latest, "revision") < highest) {
        doc_set_int(&history.latest, "revision", highest + 1);
        if (client_update(rc->client, &res_controllerrevisions, history.latest, NULL, err) < 0)
            return -1;
    }
    *ret = history;
    return 0;
}

int history_trim(Reconcile *rc, const Doc *owner, const History *history, DocList pods, const char *spared,
                 Error *err)
{
    int64_t limit = MAX(doc_int_or(owner, "spec.revisionHistoryLimit", INT32_MAX), 0);
    if ((int64_t)history->all.len <= limit)
        return 0;
    g_autoptr(GHashTable) live = str_table_new(NULL);
    FOR_EACH (pod, pods)
        g_hash_table_add(live, g_strdup(str_or(meta_label(pod, LABEL_REVISION), "")));
    DocList idle = { 0 };
    FOR_EACH (revision, history->all) {
        /* A StatefulSet's pods carry the name, and a DaemonSet's the hash. */
        const char *name = meta_name(revision), *mark = str_or(meta_label(revision, LABEL_REVISION), name);
        if (!str_eq(name, meta_name(history->latest)) && !str_eq(name, spared) &&
            !g_hash_table_contains(live, mark))
            doc_list_add(&idle, revision);
    }
    for (int64_t i = 0; i < (int64_t)idle.len - limit; i++)
        if (client_delete(rc->client, &res_controllerrevisions, idle.items[i], NULL, err) < 0)
            return -1;
    return 0;
}
