/* One call on the API, however it travels: the server parses HTTP into it, and our own clients fill it in. */
#pragma once

#include "doc/doc.h"
#include "object/resource.h"

typedef struct {
    const char *name, *uid;
    StrList groups;
    const Doc *extra; /* an object of string arrays, or NULL */
} User;

typedef enum {
    VERB_GET,
    VERB_LIST,
    VERB_WATCH,
    VERB_CREATE,
    VERB_UPDATE,
    VERB_PATCH,
    VERB_DELETE,
    VERB_DELETE_COLLECTION,
    VERB_COUNT,
} Verb;

typedef enum {
    PATCH_MERGE,
    PATCH_STRATEGIC,
    PATCH_JSON,
    PATCH_APPLY,
    PATCH_TYPE_COUNT,
} PatchType;

/* A string that was not given is NULL or "". */
typedef struct {
    Verb verb;
    const Resource *resource;
    const char *subresource, *ns, *name;
    const Doc *body; /* the object, the patch, or DeleteOptions */
    PatchType patch_type;

    bool dry_run, force;
    const char *field_manager;
    const char *field_validation; /* Ignore, Warn (the default) or Strict */

    const char *label_selector, *field_selector;
    const char *resource_version, *resource_version_match, *continue_token;
    int64_t limit;

    /* The rest is the server's. */
    const User *user;
    const char *user_agent;
    const Doc *sent;          /* the body before it was decoded */
    StrList duplicate_fields; /* found while parsing the body */
    StrList warnings;         /* for Warning headers */
    bool created;             /* an update or a patch made the object */
} Request;

/* As RBAC names it: "get", "deletecollection". */
const char *verb_name(Verb verb);
const char *patch_content_type(PatchType type);
/* Add a warning, unless the request already has it. */
void request_warn(Request *request, const char *format, ...) PRINTF(2, 3);

/* As the UserInfo of reviews: {username, uid, groups, extra}. */
const Doc *user_to_doc(const User *user);
/* The other way. Its strings are borrowed from `info`. */
User user_from_doc(const Doc *info);
