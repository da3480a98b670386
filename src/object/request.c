#include "object/request.h"

/* Past this many, warnings would only swell the reply's headers. */
#define MAX_WARNINGS 200

const char *verb_name(Verb verb)
{
    static const char *const names[VERB_COUNT] = {
        "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection",
    };
    return names[verb];
}

const char *patch_content_type(PatchType type)
{
    static const char *const types[PATCH_TYPE_COUNT] = {
        [PATCH_MERGE] = "application/merge-patch+json",
        [PATCH_STRATEGIC] = "application/strategic-merge-patch+json",
        [PATCH_JSON] = "application/json-patch+json",
        [PATCH_APPLY] = "application/apply-patch+yaml",
    };
    return types[type];
}

void request_warn(Request *request, const char *format, ...)
{
    const char *warning = STR_FORMAT_ARGS(format);
    if (request->warnings.len < MAX_WARNINGS && !str_list_has(request->warnings, warning))
        str_list_add(&request->warnings, warning);
}

const Doc *user_to_doc(const User *user)
{
    return doc_build("{username:%s, uid:%s, groups:%p, extra:%p}", str_or(user->name, NULL),
                     str_or(user->uid, NULL), user->groups.len ? doc_of_strings(user->groups) : NULL,
                     doc_len(user->extra, "") ? user->extra : NULL);
}

User user_from_doc(const Doc *info)
{
    return (User){ doc_str(info, "username"), doc_str(info, "uid"), doc_strings(info, "groups"),
                   doc_get(info, "extra") };
}
