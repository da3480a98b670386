/* What all Kubernetes objects have: metadata, keys, owners and conditions. */
#pragma once

#include "doc/doc.h"
#include "object/resource.h"

/* Like doc_str(), these give "" for what is absent. */
const char *meta_name(const Doc *object);
const char *meta_namespace(const Doc *object);
const char *meta_uid(const Doc *object);
int64_t meta_revision(const Doc *object); /* the resourceVersion as a number, or 0 */
bool meta_deleting(const Doc *object);
const Doc *meta_labels(const Doc *object);

/* NULL if absent. Setting NULL removes. */
const char *meta_label(const Doc *object, const char *key);
const char *meta_annotation(const Doc *object, const char *key);
void meta_set_label(const Doc **object, const char *key, const char *value);
void meta_set_annotation(const Doc **object, const char *key, const char *value);

bool meta_has_finalizer(const Doc *object, const char *finalizer);
void meta_set_finalizer(const Doc **object, const char *finalizer, bool present);

/* A key is "NAMESPACE/NAME", or "NAME" where there is no namespace. */
const char *key_of(const char *ns, const char *name);
const char *meta_key(const Doc *object);
const char *key_namespace(const char *key);
const char *key_name(const char *key);

/* An object with only its type and these names. `ns` and `name` may be NULL. */
const Doc *object_new(const Resource *resource, const char *ns, const char *name);
/* An ObjectReference to it, as Events and Endpoints hold. */
const Doc *object_reference(const Doc *object);
/* An OwnerReference that makes `owner` the controller. */
const Doc *owner_reference(const Doc *owner);
/* The OwnerReference of its controller, or NULL. */
const Doc *meta_controller(const Doc *object);

/* `len` random characters from the alphabet of generated names. */
const char *random_suffix(size_t len);

/* The condition of this type in status.conditions, or NULL. */
const Doc *condition_find(const Doc *object, const char *type);
bool condition_true(const Doc *object, const char *type);
/* Add or replace a condition in status.conditions. Its lastTransitionTime, unless it has one, is that of
 * the condition it replaces if the status is the same, and otherwise now. */
void condition_set(const Doc **object, const Doc *condition);
void condition_remove(const Doc **object, const char *type);
