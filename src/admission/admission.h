/* Admission: the chain of plugins, webhooks and policies that may change or refuse a request. */
#pragma once

#include "auth/auth.h"
#include "kinds/kind.h"
#include "store/store.h"

typedef enum {
    OPERATION_CREATE,
    OPERATION_UPDATE,
    OPERATION_DELETE,
    OPERATION_CONNECT,
} Operation;

/* One request under review. */
typedef struct {
    Request *request; /* the resource, subresource, namespace, user and dry run; takes warnings */
    Operation operation;
    const char *name;  /* "" while it is still to be generated */
    const Kind *kind;  /* of the resource; for a subresource, `object` may be of another, such as Scale */
    const Doc *object; /* NULL on delete; the options of a connect */
    const Doc *old;    /* NULL on create and connect */
    void *notes;       /* the chain's own, in scratch memory */
} Admission;

typedef struct {
    Store *store;
    Auth *auth;
    const char *const *disabled; /* names of plugins */
    /* Make a request as the server itself, such as the update of a quota's status. */
    int (*call)(void *data, Request *request, const Doc **ret, Error *err);
    void *data;
} AdmissionConfig;

/* Is there a plugin of this name? All are on unless disabled. */
bool admission_has_plugin(const char *name);

typedef struct Admitter Admitter;
Admitter *admitter_new(const AdmissionConfig *config);
void admitter_free(Admitter *admitter);

/* Both may wait. The first may replace admission->object; after a webhook's patch it is decoded and
 * defaulted again. */
int admission_mutate(Admitter *admitter, Admission *admission, Error *err);
int admission_validate(Admitter *admitter, Admission *admission, Error *err);

/* The object was valid before webhooks changed it and is not now: add a warning that names them. */
void admission_blame_webhooks(const Admission *admission);
/* The object as it was before the first webhook changed it; NULL if none did. */
const Doc *admission_before_webhooks(const Admission *admission);
