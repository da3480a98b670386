/* JSON merge patch (RFC 7386). As in Kubernetes, null members go even from the objects in an array. */
#include "patch/patch.h"
#include "patch/tree.h"

const Doc *patch_merge(const Doc *object, const Doc *patch)
{
    if (!patch)
        return object;
    if (patch->type != DOC_OBJECT)
        return doc_equal(object, patch) ? object : without_nulls(patch);
    MemberList members = { 0 };
    for (Zip z = zip_of(object, patch); zip_next(&z);)
        if (!z.right || z.right->type != DOC_NULL)
            member_list_add_doc(&members, z.key, patch_merge(z.left, z.right));
    return object_like(object, members);
}

const Doc *patch_merge_between(const Doc *from, const Doc *to)
{
    MemberList members = { 0 };
    for (Zip z = zip_of(from, to); zip_next(&z);) {
        if (z.left == z.right)
            continue;
        if (doc_type(z.left) == DOC_OBJECT && doc_type(z.right) == DOC_OBJECT) {
            const Doc *inner = patch_merge_between(z.left, z.right);
            if (inner->len)
                member_list_add_doc(&members, z.key, inner);
        } else if (!z.left || !z.right || !doc_equal(z.left, z.right)) {
            member_list_add_doc(&members, z.key, z.right ? z.right : &doc_null);
        }
    }
    return doc_of_members(members);
}
