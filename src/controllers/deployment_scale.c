/* How many replicas each of a Deployment's sets should have: during a rolling update, and when the
 * Deployment is scaled in the middle of one. */
#include "controllers/deployment.h"

#include <math.h>

static int64_t size_of(const Doc *set)
{
    return doc_int(set, "spec.replicas");
}

static bool is_active(const Doc *set)
{
    return size_of(set) > 0;
}

int64_t rollout_total(const Rollout *r, const char *path)
{
    int64_t total = 0;
    FOR_EACH (set, r->sets)
        total += doc_int(set, path);
    return total;
}

static int64_t annotation_up_to(const Doc *object, const char *key, int64_t most)
{
    int64_t value;
    return str_to_int(str_or(meta_annotation(object, key), ""), &value) ? CLAMP(value, 0, most) : 0;
}

int64_t annotation_int(const Doc *object, const char *key)
{
    return annotation_up_to(object, key, UINT32_MAX);
}

int64_t deployment_revision(const Doc *object)
{
    return annotation_up_to(object, ANNOTATION_REVISION, INT64_MAX - 1);
}

int64_t rollout_allowed_size(const Rollout *r, int64_t size)
{
    int64_t room = r->replicas + r->max_surge - rollout_total(r, "spec.replicas");
    return MIN(r->replicas, size + MAX(room, 0));
}

void rollout_note_size(const Rollout *r, const Doc **set)
{
    meta_set_annotation(set, ANNOTATION_DESIRED, str_from_int(r->replicas));
    meta_set_annotation(set, ANNOTATION_MAX, str_from_int(r->replicas + r->max_surge));
}

int rollout_scale_set(Rollout *r, const Doc **set, int64_t size, Error *err)
{
    const Doc *scaled = *set;
    int64_t before = size_of(scaled);
    doc_set_int(&scaled, "spec.replicas", size);
    if (size || before)
        rollout_note_size(r, &scaled);
    if (doc_equal(scaled, *set))
        return 0;
    if (client_update(r->rc->client, &res_replicasets, scaled, set, err) < 0)
        return -1;
    if (size != before)
        event_normal(r->rc->client, r->deployment, "ScalingReplicaSet",
                     "Scaled %s replica set %s from %" PRId64 " to %" PRId64, size > before ? "up" : "down",
                     meta_name(scaled), before, size);
    return 0;
}

int rollout_empty_old_sets(Rollout *r, Error *err)
{
    for (const Doc **set = r->sets.items; set < r->sets.items + r->sets.len; set++)
        if (set != r->current && rollout_scale_set(r, set, 0, err) < 0)
            return -1;
    return 0;
}

bool rollout_was_resized(const Rollout *r)
{
    FOR_EACH (set, r->sets)
        if (is_active(set) && meta_annotation(set, ANNOTATION_DESIRED) &&
            annotation_int(set, ANNOTATION_DESIRED) != r->replicas)
            return true;
    return false;
}

/* The largest first; of equals, the newer when growing and the older when shrinking. */
static int compare_for_resize(const void *left, const void *right, void *growing)
{
    const Doc *a = **(const Doc **const *)left, *b = **(const Doc **const *)right;
    if (size_of(a) != size_of(b))
        return size_of(a) > size_of(b) ? -1 : 1;
    return *(bool *)growing ? compare_age(b, a) : compare_age(a, b);
}

/* Each active set keeps its share of the whole, so that scaling neither hastens nor undoes a rollout. */
static int resize_in_proportion(Rollout *r, Error *err)
{
    int64_t allowed = r->replicas ? r->replicas + r->max_surge : 0;
    int64_t left = allowed - rollout_total(r, "spec.replicas");
    bool growing = left > 0;

    const Doc ***active = scratch_new(const Doc **, r->sets.len);
    size_t count = 0;
    for (size_t i = 0; i < r->sets.len; i++)
        if (is_active(r->sets.items[i]))
            active[count++] = &r->sets.items[i];
    qsort_r(active, count, sizeof *active, compare_for_resize, &growing);

    int64_t *sizes = scratch_new(int64_t, count);
    for (size_t i = 0; i < count; i++) {
        int64_t size = size_of(*active[i]), whole = annotation_int(*active[i], ANNOTATION_MAX);
        whole = whole ? whole : doc_int(r->deployment, "status.replicas");
        int64_t change = whole && left ? llround((double)size * (double)allowed / (double)whole) - size : 0;
        change = growing ? MIN(change, left) : MAX(change, left);
        sizes[i] = size + change;
        left -= change;
    }
    sizes[0] = MAX(sizes[0] + left, 0); /* what rounding left over */

    for (size_t i = 0; i < count; i++)
        if (rollout_scale_set(r, active[i], sizes[i], err) < 0)
            return -1;
    return 0;
}

int rollout_resize(Rollout *r, Error *err)
{
    if (!r->sets.len)
        return 0;
    if (count_if(r->sets, is_active) <= 1) {
        const Doc **only = r->current ? r->current : &r->sets.items[r->sets.len - 1];
        FOR_EACH (set, r->sets)
            if (is_active(set))
                only = &r->sets.items[set_index];
        return rollout_scale_set(r, only, r->replicas, err);
    }
    const Doc *current = r->current ? *r->current : NULL;
    bool saturated = current && size_of(current) == r->replicas &&
                     annotation_int(current, ANNOTATION_DESIRED) == r->replicas &&
                     doc_int(current, "status.availableReplicas") == r->replicas;
    return saturated ? rollout_empty_old_sets(r, err) : resize_in_proportion(r, err);
}

/* A set that was just scaled down still reports the pods that it is about to delete. */
static int64_t available_in(const Doc *set)
{
    return MIN(doc_int(set, "status.availableReplicas"), size_of(set));
}

int rollout_roll(Rollout *r, Error *err)
{
    int64_t size = size_of(*r->current), allowed = rollout_allowed_size(r, size);
    if (allowed != size)
        return rollout_scale_set(r, r->current, allowed, err);

    /* Old replicas that are unavailable go first, as they cost nothing; but only as far as the new set is
     * proving itself, or a bad template would replace every one of them. */
    int64_t needed = r->replicas - r->max_unavailable, spare = -needed;
    int64_t removable = rollout_total(r, "spec.replicas") - needed - (size - available_in(*r->current));
    if (removable <= 0)
        return 0;
    FOR_EACH (set, r->sets)
        spare += available_in(set);

    for (const Doc **set = r->sets.items; set < r->sets.items + r->sets.len; set++) {
        if (set == r->current || !is_active(*set))
            continue;
        int64_t unavailable = MIN(size_of(*set) - available_in(*set), removable);
        int64_t available = CLAMP(spare, 0, size_of(*set) - unavailable);
        removable -= unavailable;
        spare -= available;
        if (rollout_scale_set(r, set, size_of(*set) - unavailable - available, err) < 0)
            return -1;
    }
    return 0;
}
