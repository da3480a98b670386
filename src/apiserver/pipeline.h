/* The steps that the verbs share. */
#pragma once

#include "apiserver/server.h"
#include "object/meta.h"
#include "object/status.h"
#include "patch/patch.h"

/* What sets a few resources apart when they are written or deleted. Each may be NULL. */
typedef struct {
    const Resource *resource;
    /* Before validation: claim what the object needs from a pool that all share. */
    int (*claim)(Call *call, const Doc *old, const Doc **object, Error *err);
    /* After validation: refuse what this user, or this namespace, may not ask for. */
    int (*permit)(Call *call, const Doc *old, const Doc *object, Error *err);
    /* After any write, failed or not: give back what `object` has claimed and the store's version has not. */
    void (*release)(Call *call, const Doc *object);
    /* How many seconds it gets to end by itself; `asked` is the request's, or NULL. */
    int64_t (*grace)(const Doc *object, const Doc *asked);
    void (*begin_deletion)(const Doc **object);
    /* Does something besides its finalizers keep it? */
    bool (*lingers)(const Doc *object);
} Lifecycle;

const Lifecycle *lifecycle_of(const Kind *kind);
int permit_policy(Call *call, const Doc *old, const Doc *policy, Error *err);
int permit_policy_binding(Call *call, const Doc *old, const Doc *binding, Error *err);
int permit_device_claim(Call *call, const Doc *old, const Doc *claim, Error *err);
int service_claim(Call *call, const Doc *old, const Doc **object, Error *err);
void service_release(Call *call, const Doc *object);
/* The address of the `kubernetes` Service. */
const char *service_first_address(ApiServer *server);

/* An object as the store has it, and in the version of the call. Both are NULL if there is none. */
typedef struct {
    const Doc *stored, *live;
} Current;

int call_read(Call *call, Current *ret, Error *err);
/* Replace `current` with `object`, in the version of the call; NULL deletes. In a dry run, or if nothing
 * changes, nothing is written. Returns STORE_RACED, with no error, if another write came first. */
#define STORE_RACED 1
int call_store(Call *call, Current current, const Doc *object, const Doc **ret, Error *err);
/* Is an object that is being deleted now free to go? */
bool deletion_complete(const Kind *kind, const Doc *object);

Admission call_admission(Call *call, Operation operation, const Doc *object, const Doc *old);
int call_mutate(Call *call, Admission *admission, Error *err);
int call_validate(Call *call, Admission *admission, Error *err);

/* Refuse an object that is too large to store. */
int check_object_size(const Doc *object, Error *err);

/* The same as call_decode(), for the result of a patch to `old`. */
int call_decode_patched(Call *call, const Doc **object, const Doc *old, Error *err);
/* And for the result of an apply, whose fields have been checked. */
int call_decode_applied(Call *call, const Doc **object, const Doc *old, Error *err);
/* Set the namespace from the path, and check it and the name against the body's. */
int call_check_names(const Call *call, const Doc **object, Error *err);
FieldWriter call_writer(const Call *call);
/* What a PUT or a patch other than an apply makes of `shown`, decoded. */
int call_edit(Call *call, const Doc *shown, const Doc **ret, Error *err);

/* Turn a proposed change to `live` into the object to store: check its version, prepare it, validate it.
 * `admission` is for blaming webhooks. */
int call_check_update(Call *call, const Admission *admission, const Doc *live, const Doc **object,
                      Error *err);
Action call_scale;

/* Which objects a list or a watch is about. */
typedef struct {
    const Kind *kind;
    const Doc *ns, *labels, *fields; /* NULL where they rule nothing out */
} Filter;

int filter_parse(const Call *call, Filter *ret, Error *err);
/* `object` is in its stored form. */
bool filter_matches(const Filter *filter, const Doc *object);
/* The revision that the request names, or 0; fails if it is malformed or, with `reached`, yet to come. */
int call_revision(const Call *call, bool reached, int64_t *ret, Error *err);
/* Fail as an invalid ListOptions, CreateOptions, ... does. */
int error_bad_option(Error *err, const char *options, const char *name, const char *detail);
