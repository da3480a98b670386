/* What the built-in kinds share among themselves. */
#pragma once

#include "kinds/check.h"
#include "object/meta.h"
#include "object/quantity.h"

#define RESOURCE(name, group, version, plural, kind, namespaced) extern const Kind kind_##name;
#include "object/resources.def"
#undef RESOURCE

#define SELECTABLE(...) ((const SelectableField[]){ __VA_ARGS__, { 0 } })
#define SUBRESOURCES(...) ((const Subresource[]){ __VA_ARGS__, { 0 } })

/* ---- kind.c ---- */

void defaults_apply(const Default *rows, const Doc **doc);
/* Give *doc what `old` has at each path. Of "metadata", the record of this write is kept. */
void restore_paths(const Doc **doc, const Doc *old, const char *const *paths);
/* Is *doc like `old` but for these paths? */
bool alike_except(const Doc *doc, const Doc *old, const char *const *paths);

/* ---- columns.c: cells, given the value at the column's path ---- */

typedef const Doc *Cell(const Doc *value);
Cell cell_age, cell_count, cell_number, cell_joined, cell_labels, cell_selector;
Cell cell_container_names, cell_container_images; /* of a pod's spec */
Cell cell_load_balancer;                          /* of an object's status.loadBalancer */
/* The strings at `path` in each item of an array. */
StrList strings_at(const Doc *array, const char *path);
/* "a,b,c + 2 more...", given the first few of `total`. */
const Doc *cell_first_few(StrList first, size_t total, size_t max, const char *separator);

// clang-format off
#define COLUMNS(...) ((const Column[]){ __VA_ARGS__, { 0 } })
#define COLUMN_NAME { "Name", "metadata.name", .format = "name" }
#define COLUMN_AGE { "Age", "metadata.creationTimestamp", cell_age }
#define COLUMNS_OF_POD(spec) \
    { "Containers", spec, cell_container_names, .wide = true }, \
    { "Images", spec, cell_container_images, .wide = true }
// clang-format on

/* ---- address.c ---- */

/* An IPv4 address is held as its IPv6 mapping, and `prefix` counts in the same bits. */
typedef struct {
    uint8_t bytes[16];
    int prefix;
    bool v4;
} Address;

/* As lenient as Kubernetes is with its older fields: numbers may have leading zeros. */
bool address_parse(const char *text, Address *ret);
bool cidr_parse(const char *text, Address *ret);
const char *address_format(Address address);
/* The network that it is in. */
const char *cidr_format(Address cidr);
bool cidr_contains(Address cidr, Address address);
/* Is there at most one of each family among these addresses or networks? */
bool one_of_each_family(StrList addresses);

/* These warn of spellings that are not canonical. */
bool check_ip(const Field *field, const char *path);
bool check_cidr(const Field *field, const char *path);
/* For newer fields, which take only the canonical spelling. */
NameRule strict_ip_faults, strict_cidr_faults;
/* An address at which a pod could be reached. */
void check_routable(const Field *field, const char *path);
void check_port_number(const Field *field, const char *path);
void check_port_or_name(const Field *field, const char *path);
void check_protocol(const Field *field);
/* An item of status.loadBalancer.ingress. */
FieldRule check_ingress_point;

/* ---- metadata.c ---- */

/* The keys of a map, each reported at its own place. */
void check_keys(const Field *field, const char *path, NameRule *rule);
/* `text`, reported at `path` whatever is there. */
bool check_text(const Field *field, const char *path, const char *text, NameRule *rule);
/* The same with all faults in one message. */
bool check_text_briefly(const Field *field, const char *path, const char *text, NameRule *rule,
                        const char *separator);
/* "example.com/name" */
void check_domain_path(const Field *field, const char *path);
/* The metadata of an object still to be made: only labels and annotations. */
FieldRule check_template_metadata;
/* At least `min` (2 or 3) DNS labels. */
void check_domain(const Field *field, const char *path, size_t min);
/* Of a token. */
FieldRule check_expiration_seconds;
/* NULL if absent. */
const Field *annotation_field(const Field *object, const char *key);
/* Apply `rule` to the JSON in an annotation, if there is any. Bad syntax is reported at `path`. */
void check_json_annotation(const Field *annotations, const char *key, const char *path, FieldRule *rule);
/* Could this LabelSelector be evaluated? */
bool selector_is_usable(const Doc *selector);

/* ---- resource_list.c ---- */

/* Rounds a resource list up to thousandths. */
DocEdit default_resource_list;
extern const Default resource_requirements_defaults[];
/* Give the list at `to` what it lacks of `from`. */
void resources_fill(const Doc **doc, const char *to, const Doc *from);

bool resource_is_native(const char *name);
bool resource_can_overcommit(const char *name);
bool resource_is_quota_standard(const char *name);
NameRule resource_name_faults, container_resource_faults, quota_resource_faults;
bool check_quantity_positive(const Field *field);
void check_resource_amount(const Field *amount, const char *name);
/* Names and amounts. */
void check_resource_list(const Field *field, const char *path, NameRule *rule);
/* Limits and requests. */
void check_requirements(const Field *requirements, NameRule *rule);
void warn_fractional_bytes(const Field *field, const char *list, const char *name);

/* ---- placement.c ---- */

FieldRule check_affinity, check_node_selector, check_tolerations, check_taints, check_spread_constraints;
/* Why a node label should no longer be used, or NULL. */
const char *node_label_deprecation(const char *key);
/* Fold matchLabelKeys into the selectors of a new pod. */
DocEdit merge_label_keys;

/* ---- volume_source.c ---- */

extern const Default volume_source_defaults[];
/* The one source among the members of a pod's volume, or of a PersistentVolume's spec. */
void check_volume_source(const Field *holder, bool persistent);
bool volume_takes_mount_options(const Doc *spec);
NameRule path_faults_backstep, path_faults_descending;
FieldRule check_csi_driver_name;

/* ---- downward.c ---- */

FieldRule check_env_var, check_env_from, check_projected_volume, check_downward_volume, check_keyed_volume;

/* ---- claim.c ---- */

extern const Default claim_spec_defaults[];
FieldRule check_claim_spec;
/* In a VolumeAttachment a PersistentVolume's spec stands `inlined`, with fewer fields. */
extern const Default persistent_volume_spec_defaults[];
void check_persistent_volume_spec(const Field *spec, bool inlined);

/* ---- pod_defaults.c, pod_spec.c ---- */

extern const Default pod_template_defaults[], pod_defaults[];
DocEdit drop_disabled_pod_features; /* of a spec */
/* A Pod, or a PodTemplateSpec. */
void check_pod(const Field *pod, bool is_template);
FieldRule check_pod_annotations, check_pod_template;
/* For the name of something that names its pods. */
FieldRule warn_workload_name;

/* ---- webhook.c ---- */

FieldRule check_match_options, check_service_reference;
extern const Default match_defaults[];
/* `uses` is as for cel_compile_admission(). */
void check_match_conditions(const Field *holder, unsigned uses);
/* A list in which "*" must stand alone. */
bool check_wildcard_alone(const Field *field, const char *path, const char *others);

/* ---- workload.c ---- */

/* A count or a percentage. Returns its number. */
int64_t check_count_or_percent(const Field *field, const char *path);
void check_at_most_all(const Field *field, const char *path);
/* Do the labels of spec.template fit spec.selector? */
FieldRule check_template_selected;
