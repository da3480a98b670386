/* resource.k8s.io: device classes, the slices that list devices, and claims on them. */
#include "cel/cel.h"
#include "doc/json.h"
#include "kinds/rules.h"

enum {
    LIST_MAX = 32,
    TEXT_MAX = 10 * KIB,
};

/* A list of at most `max` items, no two alike at `key` unless that is NULL. */
static void check_list(const Field *field, const char *path, size_t max, const char *key, FieldRule *rule)
{
    Seen keys = { 0 };
    check_max_items(field, path, max);
    FIELD_EACH (item, field, path) {
        rule(item);
        if (key)
            check_unique(item, key, &keys);
    }
}

static void check_pool_name(const Field *field, const char *path)
{
    check_required(field, path);
    check_max_bytes(field, path, 253);
    STR_EACH (part, str_split(doc_str(field->value, path), "/"))
        check_text(field, path, part, name_faults_dns_subdomain);
}

/* "NAME" or "DOMAIN/NAME" */
static void check_attribute_name(const Field *field, const char *text)
{
    const char *domain, *name = text;
    if (strchr(text, '/') != strrchr(text, '/'))
        return;
    bool qualified = strchr(text, '/') && str_cut(text, "/", &domain, &name);
    if (qualified && *domain)
        check_csi_driver_name(field_as(field, "", doc_of_str(domain)));
    else if (qualified)
        fault_required(field, "", "the domain must not be empty");
    if (!*name) {
        fault_required(field, "", qualified ? "the name must not be empty" : "name required");
        return;
    }
    check_max_bytes(field_as(field, "", doc_of_str(name)), "", 32);
    check_text(field, "", name, name_faults_c_identifier);
}

static void check_selector(const Field *selector)
{
    g_auto(Error) err = { 0 };
    const char *text = doc_str(selector->value, "cel.expression");
    if (check_required(selector, "cel") && check_max_bytes(selector, "cel.expression", TEXT_MAX) &&
        cel_check_device_selector(text, &err) < 0)
        fault(selector, "cel.expression", err.reason == REASON_TOO_LARGE ? FAULT_FORBIDDEN : FAULT_INVALID,
              doc_of_str(text), err.message);
}

static void check_raw_object(const Field *raw)
{
    if (!raw->value)
        fault_required(raw, "", NULL);
    else if (check_max_bytes(field_as(raw, "", doc_of_str(json_text(raw->value))), "", TEXT_MAX) &&
             raw->value->type != DOC_OBJECT)
        fault_value(raw, "", doc_of_str("<value omitted>"), "must be a valid JSON object");
}

/* ---- Claims ---- */

static void check_request_name(const Field *reference)
{
    const Doc *object = field_top(reference)->value;
    const Doc *devices = doc_get(object, doc_has(object, "spec.spec") ? "spec.spec.devices" : "spec.devices");
    const char *name, *part;
    bool of_part = str_cut(doc_str(reference->value, ""), "/", &name, &part);
    const Doc *request = doc_find(devices, "requests", "name", name);
    if (!of_part || !strchr(part, '/')) {
        check_text(reference, "", name, name_faults_dns_label);
        if (of_part)
            check_text(reference, "", part, name_faults_dns_label);
    }
    if (!request || (of_part && !doc_find(request, "firstAvailable", "name", part)))
        fault_invalid(
            reference, "",
            "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'");
}

static void check_config(const Field *config)
{
    check_list(config, "requests", LIST_MAX, "", check_request_name);
    if (!check_required(config, "opaque"))
        return;
    check_csi_driver_name(field_at(config, "opaque.driver"));
    check_raw_object(field_at(config, "opaque.parameters"));
}

static void check_toleration(const Field *toleration)
{
    check_optional_name(toleration, "key", name_faults_qualified);
    if (doc_is(toleration->value, "operator", "Equal"))
        check_name(toleration, "value", name_faults_label_value);
    else if (check_required_enum(toleration, "operator", STRINGS("Equal", "Exists")) &&
             doc_has(toleration->value, "value"))
        fault_invalid(toleration, "value", "must be empty for operator `Exists`");
    check_optional_enum(toleration, "effect", STRINGS("NoExecute", "NoSchedule"));
}

static void check_exact_request(const Field *request)
{
    check_required_name(request, "deviceClassName", name_faults_dns_subdomain);
    check_list(request, "selectors", LIST_MAX, NULL, check_selector);
    check_each(request, "tolerations", check_toleration);
    if (doc_is(request->value, "allocationMode", "ExactCount"))
        check_positive(request, "count");
    else if (check_enum(request, "allocationMode", STRINGS("All", "ExactCount")) &&
             doc_has(request->value, "count"))
        fault_number(request, "count", "must not be specified when allocationMode is 'All'");
}

static void check_alternative(const Field *request)
{
    check_name(request, "name", name_faults_dns_label);
    check_exact_request(request);
}

static void check_request(const Field *request)
{
    const char *one = "exactly one of `exactly` or `firstAvailable` is required";
    bool exact = doc_has(request->value, "exactly"), several = doc_has(request->value, "firstAvailable");
    check_name(request, "name", name_faults_dns_label);
    check_list(request, "firstAvailable", 8, "name", check_alternative);
    check_if(request, "exactly", check_exact_request);
    if (exact && several)
        fault_value(request, "", NULL, "%s, but multiple fields are set", one);
    if (!exact && !several)
        fault_required(request, "", one);
}

static void check_constraint(const Field *constraint)
{
    const Field *attribute = field_if(
        constraint, doc_has(constraint->value, "matchAttribute") ? "matchAttribute" : "distinctAttribute");
    check_list(constraint, "requests", LIST_MAX, "", check_request_name);
    if (!attribute) {
        fault_required(constraint, "matchAttribute", NULL);
        return;
    }
    check_attribute_name(attribute, doc_str(attribute->value, ""));
    if (attribute->value->len && !strchr(doc_str(attribute->value, ""), '/'))
        fault_invalid(attribute, "", "must include a domain");
}

static void check_device_claim(const Field *devices)
{
    check_list(devices, "requests", LIST_MAX, "name", check_request);
    check_list(devices, "constraints", LIST_MAX, NULL, check_constraint);
    check_list(devices, "config", LIST_MAX, NULL, check_config);
}

static void default_count(const Doc **request)
{
    if (doc_is(*request, "allocationMode", "ExactCount") && !doc_has(*request, "count"))
        doc_set_int(request, "count", 1);
}

static const Default exact_defaults[] = {
    { "allocationMode", "ExactCount" },
    { "tolerations", .inside = DEFAULTS({ "operator", "Equal" }) },
    { "", .apply = default_count },
    { 0 },
};
static const Default request_defaults[] = { { "exactly", .inside = exact_defaults },
                                            { "firstAvailable", .inside = exact_defaults },
                                            { 0 } };
static const Default disabled_in_request[] = {
    { "exactly.capacity", .drop = true },
    { "firstAvailable", .inside = DEFAULTS({ "capacity", .drop = true }) },
    { 0 },
};
static const Default disabled_in_result[] = {
    { "shareID", .drop = true },
    { "consumedCapacity", .drop = true },
    { "bindingConditions", .drop = true },
    { "bindingFailureConditions", .drop = true },
    { 0 },
};

static void claim_validate(const Field *claim)
{
    check_if(claim, "spec.devices", check_device_claim);
}

static const char *device_id(const Doc *device)
{
    return str_cat(doc_str(device, "driver"), "/", doc_str(device, "pool"), "/", doc_str(device, "device"));
}

static Seen allocated_devices(const Doc *claim)
{
    Seen ids = { 0 };
    DOC_EACH (result, claim, "status.allocation.devices.results")
        seen_add(&ids, device_id(result));
    return ids;
}

/* The status of a device goes when the device does. */
static void claim_prepare_status(Write *write)
{
    Seen before = allocated_devices(write->old), now = allocated_devices(write->object);
    DocList kept = { 0 };
    DOC_EACH (device, write->object, "status.devices")
        if (seen_has(&now, device_id(device)) || !seen_has(&before, device_id(device)))
            doc_list_add(&kept, device);
    doc_set_list(&write->object, "status.devices", kept);
}

static void check_device_id(const Field *device)
{
    check_csi_driver_name(field_at(device, "driver"));
    check_pool_name(device, "pool");
    check_name(device, "device", name_faults_dns_label);
}

static void check_result(const Field *result)
{
    check_request_name(field_at(result, "request"));
    check_device_id(result);
}

static void check_allocated_config(const Field *config)
{
    check_required_enum(config, "source", STRINGS("FromClaim", "FromClass"));
    check_config(config);
}

static void check_consumer(const Field *consumer)
{
    check_all_required(consumer, STRINGS("resource", "name", "uid"));
    const Field *claim = field_top(consumer);
    if (meta_deleting(claim->value) &&
        !doc_find(claim->old, "status.reservedFor", "uid", doc_str(consumer->value, "uid")))
        fault_forbidden(
            consumer->parent, "",
            "new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set");
}

static void claim_validate_status(const Field *claim)
{
    const Field *status = field_at(claim, "status"), *allocation = field_if(status, "allocation");
    Seen allocated = allocated_devices(claim->value), reported = { 0 };
    check_list(status, "reservedFor", 256, "uid", check_consumer);
    FIELD_EACH (device, status, "devices") {
        const Doc *id = doc_of_str(device_id(device->value));
        check_device_id(device);
        if (!seen_has(&allocated, id->text))
            fault_value(device, "", id, "must be an allocated device in the claim");
        check_unique(field_as(device, "deviceID", id), "", &reported);
        check_max_items(device, "conditions", 8);
        check_if(device, "conditions", check_conditions);
        check_if(device, "data", check_raw_object);
        check_max_bytes(device, "networkData.interfaceName", 256);
        check_max_bytes(device, "networkData.hardwareAddress", 128);
        check_max_items(device, "networkData.ips", 16);
        FIELD_EACH (ip, device, "networkData.ips")
            if (!cidr_parse(doc_str(ip->value, ""), &(Address){ 0 }))
                fault_invalid(ip, "",
                              "must be a valid address in CIDR form, (e.g. 10.9.8.7/24 or 2001:db8::1/64)");
    }
    if (!allocation) {
        check_absent(status, "reservedFor", "may not be specified when `allocated` is not set");
    } else if (allocation->old) {
        check_immutable(allocation, "");
    } else {
        check_list(allocation, "devices.results", LIST_MAX, NULL, check_result);
        check_list(allocation, "devices.config", (size_t)2 * LIST_MAX, NULL, check_allocated_config);
        check_if(allocation, "nodeSelector", check_node_selector);
    }
}

static const Doc *cell_state(const Doc *claim)
{
    if (!doc_has(claim, "status.allocation"))
        return doc_of_str(meta_deleting(claim) ? "deleted" : "pending");
    return doc_of_str(str_cat(meta_deleting(claim) ? "deleted," : "", "allocated",
                              doc_has(claim, "status.reservedFor") ? ",reserved" : ""));
}

const Kind kind_resourceclaims = {
    .resource = &res_resourceclaims,
    .flags = KIND_STATUS | KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "spec.devices.requests", .inside = request_defaults }),
    .disabled = DEFAULTS({ "spec.devices.requests", .inside = disabled_in_request },
                         { "status.allocation.allocationTimestamp", .drop = true },
                         { "status.allocation.devices.results", .inside = disabled_in_result },
                         { "status.devices", .inside = disabled_in_result }),
    .prepare_status = claim_prepare_status,
    .status_ignores = STRINGS("metadata", "spec"),
    .validate = claim_validate,
    .validate_status = claim_validate_status,
    .immutable = STRINGS("spec"),
    .columns = COLUMNS(COLUMN_NAME, { "State", .cell = cell_state }, COLUMN_AGE),
};

static void template_validate(const Field *template)
{
    check_if(template, "spec.metadata", check_template_metadata);
    check_if(template, "spec.spec.devices", check_device_claim);
}

const Kind kind_resourceclaimtemplates = {
    .resource = &res_resourceclaimtemplates,
    .flags = KIND_RETURNS_DELETED,
    .defaults = DEFAULTS({ "spec.spec.devices.requests", .inside = request_defaults }),
    .disabled = DEFAULTS({ "spec.spec.devices.requests", .inside = disabled_in_request }),
    .validate = template_validate,
    .immutable = STRINGS("spec"),
    .columns = COLUMNS(COLUMN_NAME, COLUMN_AGE),
};

/* ---- Classes and slices ---- */

static void class_validate(const Field *class)
{
    check_list(class, "spec.selectors", LIST_MAX, NULL, check_selector);
    check_list(class, "spec.config", LIST_MAX, NULL, check_config);
}

const Kind kind_deviceclasses = {
    .resource = &res_deviceclasses,
    .flags = KIND_GENERATION | KIND_RETURNS_DELETED,
    .disabled = DEFAULTS({ "spec.extendedResourceName", .drop = true }),
    .validate = class_validate,
    .columns = COLUMNS(COLUMN_NAME, COLUMN_AGE),
};

static bool is_semantic_version(const char *text)
{
#define NUMBER "(0|[1-9][0-9]*)"
#define IDENTIFIER "(0|[1-9][0-9]*|[0-9]*[a-zA-Z-][0-9a-zA-Z-]*)"
    return strlen(text) <= KIB &&
           g_regex_match_simple("^" NUMBER "\\." NUMBER "\\." NUMBER "(-" IDENTIFIER "(\\." IDENTIFIER
                                ")*)?(\\+[0-9a-zA-Z-]+(\\.[0-9a-zA-Z-]+)*)?\\z",
                                text, 0, 0);
}

static void check_attribute(const Field *attribute)
{
    check_attribute_name(attribute, attribute->name);
    check_max_bytes(attribute, "string", 64);
    check_max_bytes(attribute, "version", 64);
    if (doc_has(attribute->value, "version") && !is_semantic_version(doc_str(attribute->value, "version")))
        fault_invalid(attribute, "version", "must be a string compatible with semver.org spec 2.0.0");
    if (doc_len(attribute->value, "") != 1)
        fault(attribute, "", doc_len(attribute->value, "") ? FAULT_INVALID : FAULT_REQUIRED, attribute->value,
              "exactly one value must be specified");
}

static void check_device(const Field *device)
{
    size_t count = doc_len(device->value, "attributes") + doc_len(device->value, "capacity");
    check_name(device, "name", name_faults_dns_label);
    if (count > LIST_MAX)
        fault_value(device, "", doc_of_int((int64_t)count),
                    "the total number of attributes and capacities must not exceed %d", LIST_MAX);
    DOC_EACH_MEMBER (member, device->value, "attributes")
        check_attribute(field_key(field_at(device, "attributes"), member->key->text));
    DOC_EACH_MEMBER (member, device->value, "capacity")
        check_attribute_name(field_key(field_at(device, "capacity"), member->key->text), member->key->text);
}

static void check_slice_nodes(const Field *spec)
{
    const char *one =
        "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required";
    StrList given = { 0 };
    STR_EACH (path, str_list_of(STRINGS("nodeName", "nodeSelector", "allNodes")))
        if (doc_len(spec->value, path) || doc_bool(spec->value, path))
            str_list_add(&given, path);
    if (doc_has(spec->value, "nodeName") && !doc_len(spec->value, "nodeName"))
        fault_invalid(spec, "nodeName", "must be either unset or set to a non-empty string");
    check_optional_name(spec, "nodeName", name_faults_dns_subdomain);
    check_if(spec, "nodeSelector", check_node_selector);
    if (doc_has(spec->value, "nodeSelector") && doc_len(spec->value, "nodeSelector.nodeSelectorTerms") != 1)
        fault_invalid(spec, "nodeSelector.nodeSelectorTerms", "must have exactly one node selector term");
    if (!doc_bool_or(spec->value, "allNodes", true))
        fault_invalid(spec, "allNodes", "must be either unset or set to true");
    if (!given.len)
        fault_required(spec, "", one);
    if (given.len > 1)
        fault_value(spec, "", doc_of_str(str_cat("{`", str_join(given, "`, `"), "`}")),
                    "%s, but multiple fields are set", one);
}

static void slice_validate(const Field *slice)
{
    const Field *spec = field_at(slice, "spec");
    check_csi_driver_name(field_at(spec, "driver"));
    check_pool_name(spec, "pool.name");
    check_positive(spec, "pool.resourceSliceCount");
    if (doc_int(spec->value, "pool.generation") < 0)
        fault_number(spec, "pool.generation", "must be greater than or equal to zero");
    check_slice_nodes(spec);
    check_list(spec, "devices", 128, "name", check_device);
}

/* Without its alpha features a device is a name, attributes and plain capacities. */
static void drop_disabled_device_features(const Doc **device)
{
    MemberList capacity = { 0 };
    DOC_EACH_MEMBER (member, *device, "capacity")
        member_list_add_doc(&capacity, member->key, doc_build("{value:%p}", doc_get(member->value, "value")));
    *device = doc_build("{name:%p, attributes:%p, capacity:%p}", doc_get(*device, "name"),
                        doc_get(*device, "attributes"), capacity.len ? doc_of_members(capacity) : NULL);
}

const Kind kind_resourceslices = {
    .resource = &res_resourceslices,
    .flags = KIND_GENERATION | KIND_RETURNS_DELETED,
    .disabled =
        DEFAULTS({ "spec.sharedCounters", .drop = true }, { "spec.perDeviceNodeSelection", .drop = true },
                 { "spec.devices", .apply = drop_disabled_device_features }),
    .validate = slice_validate,
    .immutable = STRINGS("spec.pool.name", "spec.driver", "spec.nodeName"),
    .fields = SELECTABLE({ "spec.nodeName" }, { "spec.driver" }),
    .columns = COLUMNS(COLUMN_NAME, { "Node", "spec.nodeName" }, { "Driver", "spec.driver" },
                       { "Pool", "spec.pool.name" }, COLUMN_AGE),
};
