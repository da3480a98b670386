/* Validation. A Check gathers faults and carries on, so that one reply shows every mistake.
 *
 * A Field is a place in the object: its value, its value before this update, and a link to the place above.
 * Paths are spelled only when a fault is found, so a valid object pays a pointer bump for each place.
 *
 *     static void check_port(const Field *port)
 *     {
 *         check_range(port, "number", 1, 65535);
 *         check_enum(port, "protocol", STRINGS("TCP", "UDP"));
 *     }
 *     ...
 *     check_each(object, "spec.ports", check_port);
 *
 * Functions take a place and a dotted path from it, which may be "". Those that return a bool say whether
 * all was well. */
#pragma once

#include "kinds/kind.h"

typedef enum {
    FAULT_REQUIRED,
    FAULT_INVALID,
    FAULT_TYPE_INVALID,
    FAULT_NOT_SUPPORTED,
    FAULT_FORBIDDEN,
    FAULT_DUPLICATE,
    FAULT_NOT_FOUND,
    FAULT_TOO_LONG,
    FAULT_TOO_MANY,
    FAULT_INTERNAL,
} Fault;

typedef struct {
    const Write *write; /* NULL outside kind_validate() */
    DocList causes;     /* {reason, message, field}, as in a Status */
    StrList warnings;   /* for the request, if there are no causes */
    bool quiet;         /* gather no warnings */
} Check;

struct Field {
    Check *check;
    const Doc *value, *old; /* NULL if absent; items have no `old` */
    const Field *parent;
    const char *name; /* a dotted path from the parent, a map's key, or NULL for an item */
    size_t index;     /* of an item; FIELD_KEY for a map's key */
};
#define FIELD_KEY SIZE_MAX

/* ---- Places, in scratch memory ---- */

const Field *field_root(Check *check, const Doc *object, const Doc *old);
const Field *field_at(const Field *field, const char *path);
/* NULL where the value is absent. */
const Field *field_if(const Field *field, const char *path);
/* NULL past the end. */
const Field *field_item(const Field *array, size_t index);
/* Spelled "map[key]". */
const Field *field_key(const Field *map, const char *key);
/* A place spelled as `path` from `field` that holds `value`, for where Kubernetes reports a value under
 * another name than its own. */
const Field *field_as(const Field *field, const char *path, const Doc *value);
const char *field_path(const Field *field, const char *path);
/* The place of the whole object. */
const Field *field_top(const Field *field);
/* Is the write an update? */
bool field_updating(const Field *field);

#define FIELD_EACH(item, field, path)                                                                      \
    for (const Field *item##_array = field_if((field), (path)), *item = field_item(item##_array, 0); item; \
         item = field_item(item##_array, item->index + 1))

/* ---- Faults ---- */

/* The general form. `value` is shown if it is not NULL and this sort of fault shows one. */
void fault(const Field *field, const char *path, Fault type, const Doc *value, const char *detail);
/* The same, at a path that is already spelled. */
void check_add(Check *check, const char *path, Fault type, const Doc *value, const char *detail);

void fault_required(const Field *field, const char *path, const char *detail);
void fault_forbidden(const Field *field, const char *path, const char *format, ...) PRINTF(3, 4);
/* These show the value at the path; an absent one is shown as "", or by fault_number() as 0. */
void fault_invalid(const Field *field, const char *path, const char *format, ...) PRINTF(3, 4);
void fault_number(const Field *field, const char *path, const char *format, ...) PRINTF(3, 4);
void fault_duplicate(const Field *field, const char *path);
void fault_unsupported(const Field *field, const char *path, const char *const *choices);
/* FAULT_INVALID with some other value; NULL is shown as null. */
void fault_value(const Field *field, const char *path, const Doc *value, const char *format, ...)
    PRINTF(4, 5);
/* A value that a message shows as exactly this text, such as JSON with its members in Go's order. */
const Doc *shown_as(const char *text);
/* JSON as Go prints a struct, or a list of them. `layout` names the members in order, each with its zero
 * value unless that is null, or its own layout: "Type='' Rolling{Surge=0} selector". A member whose name is
 * in lower case is left out when absent. */
const char *json_as_struct(const Doc *value, const char *layout);
#define shown_struct(value, layout) shown_as(json_as_struct((value), (layout)))
#define SELECTOR_LAYOUT "matchLabels matchExpressions{key operator values}"

/* A warning, after "PATH: " unless `path` is NULL. */
void warn_at(const Field *field, const char *path, const char *format, ...) PRINTF(3, 4);

/* If there are faults, fail with REASON_INVALID and their causes: `KIND.GROUP "NAME" is invalid: ...`. */
int check_finish(const Check *check, const char *group, const char *kind, const char *name, Error *err);
/* Fail so with one fault. */
int error_invalid(Error *err, const char *group, const char *kind, const char *name, const char *path,
                  Fault type, const Doc *value, const char *detail);

/* ---- Common rules. An absent string is "", and an absent number 0, unless a rule says otherwise. ---- */

/* Apply `rule` if the value is present, or to each of its items. */
void check_if(const Field *field, const char *path, FieldRule *rule);
void check_each(const Field *field, const char *path, FieldRule *rule);

/* Present, and not an empty string, array or object. */
bool check_required(const Field *field, const char *path);
void check_all_required(const Field *field, const char *const *paths);
bool check_name(const Field *field, const char *path, NameRule *rule);
/* Empty passes; or empty is FAULT_REQUIRED. */
bool check_optional_name(const Field *field, const char *path, NameRule *rule);
bool check_required_name(const Field *field, const char *path, NameRule *rule);
/* Each item of an array of strings. */
void check_names(const Field *field, const char *path, NameRule *rule);
bool check_enum(const Field *field, const char *path, const char *const *choices);
/* Absent passes; or empty is FAULT_REQUIRED. */
bool check_optional_enum(const Field *field, const char *path, const char *const *choices);
bool check_required_enum(const Field *field, const char *path, const char *const *choices);
/* Absent passes these four. */
void check_not_negative(const Field *field, const char *const *paths);
bool check_at_least(const Field *field, const char *path, int64_t min);
bool check_positive(const Field *field, const char *path);
bool check_range(const Field *field, const char *path, int64_t min, int64_t max);
bool check_max_bytes(const Field *field, const char *path, size_t max);
bool check_max_items(const Field *field, const char *path, size_t max);
/* Forbid a value that is present. */
void check_absent(const Field *field, const char *path, const char *detail);
/* On an update, it is as it was. */
bool check_immutable(const Field *field, const char *path);
/* Equal, taking "1Gi" for "1073741824" in resource lists, and an empty list for none. */
bool doc_alike(const Doc *a, const Doc *b);
/* Is this an update that changes it? */
bool field_changed(const Field *field, const char *path);

/* Strings seen so far. Zeroed, it is empty; small ones cost no allocation. */
typedef struct {
    const char *few[8];
    size_t len;
    GHashTable *many;
} Seen;

bool seen_has(const Seen *seen, const char *text);
/* Returns false if it was there already. */
bool seen_add(Seen *seen, const char *text);
/* FAULT_DUPLICATE if the string at `path` has been seen. */
bool check_unique(const Field *field, const char *path, Seen *seen);

/* ---- Metadata ---- */

FieldRule check_labels, check_annotations, check_label_selector, check_selector_requirement;
/* What an update may not do to an ObjectMeta. */
FieldRule check_metadata_update;
/* Finalizers without a domain must be Kubernetes' own. */
FieldRule check_finalizer_domain;
/* An array of metav1.Condition. */
FieldRule check_conditions;
/* A WebhookClientConfig, for admission or conversion. */
FieldRule check_webhook_client;
/* The addresses and IP families in a Service's spec. */
FieldRule check_cluster_ips;
/* An ObjectMeta, without the rules for updates. */
void check_metadata(const Field *metadata, bool namespaced, NameRule *name_rule);
