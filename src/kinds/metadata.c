/* The rules for what every object has: names, labels, annotations, owners, finalizers; and for label
 * selectors and conditions. */
#include "doc/json.h"
#include "kinds/rules.h"

#define ANNOTATIONS_MAX_BYTES (256 * KIB)
#define OWNER_LAYOUT "apiVersion kind name uid controller blockOwnerDeletion"

bool check_text(const Field *field, const char *path, const char *text, NameRule *rule)
{
    StrList faults = rule(text);
    STR_EACH (detail, faults)
        fault(field, path, FAULT_INVALID, doc_of_str(text), detail);
    return !faults.len;
}

bool check_text_briefly(const Field *field, const char *path, const char *text, NameRule *rule,
                        const char *separator)
{
    StrList faults = rule(text);
    if (faults.len)
        fault(field, path, FAULT_INVALID, doc_of_str(text), str_join(faults, separator));
    return !faults.len;
}

void check_keys(const Field *field, const char *path, NameRule *rule)
{
    DOC_EACH_MEMBER (member, field->value, path)
        if (!name_is(rule, member->key->text))
            check_text(field_key(field_at(field, path), member->key->text), "", member->key->text, rule);
}

void check_domain_path(const Field *field, const char *path)
{
    const char *domain, *rest;
    if (!check_required(field, path))
        return;
    if (!str_cut(doc_str(field->value, path), "/", &domain, &rest) || !*domain || !*rest) {
        fault_invalid(field, path, "must be a domain-prefixed path (such as \"acme.io/foo\")");
        return;
    }
    check_text(field, path, domain, name_faults_dns_subdomain);
    if (rest[strspn(rest, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/-._~%!$&'()*+,;=:")])
        fault_value(field, path, doc_of_str(rest), "Invalid path (regex used for validation is '%s')",
                    "[A-Za-z0-9/\\-._~%!$&'()*+,;=:]+");
}

void check_domain(const Field *field, const char *path, size_t min)
{
    const char *text = doc_str(field->value, path);
    if (check_required(field, path) &&
        check_text_briefly(field, path, text, name_faults_dns_subdomain, ",") &&
        str_split(text, ".").len < min)
        fault_invalid(field, path, "should be a domain with at least %s segments separated by dots",
                      min == 2 ? "two" : "three");
}

void check_expiration_seconds(const Field *seconds)
{
    if (doc_int(seconds->value, "") < 600)
        fault_number(seconds, "", "may not specify a duration less than 10 minutes");
    if (doc_int(seconds->value, "") > (int64_t)1 << 32)
        fault_number(seconds, "", "may not specify a duration larger than 2^32 seconds");
}

const Field *annotation_field(const Field *object, const char *key)
{
    return meta_annotation(object->value, key) ? field_key(field_at(object, "metadata.annotations"), key)
                                               : NULL;
}

void check_labels(const Field *labels)
{
    DOC_EACH_MEMBER (label, labels->value, "") {
        check_text(labels, "", label->key->text, name_faults_qualified);
        check_text(labels, "", doc_str(label->value, ""), name_faults_label_value);
    }
}

static StrList annotation_key_faults(const char *key)
{
    return name_faults_qualified(str_lower(key));
}

void check_annotations(const Field *annotations)
{
    size_t size = 0;
    DOC_EACH_MEMBER (annotation, annotations->value, "") {
        check_text(annotations, "", annotation->key->text, annotation_key_faults);
        size += annotation->key->len + annotation->value->len;
    }
    if (size > ANNOTATIONS_MAX_BYTES)
        fault(annotations, "", FAULT_TOO_LONG, NULL,
              strf("may not be more than %zu bytes", ANNOTATIONS_MAX_BYTES));
}

void check_template_metadata(const Field *metadata)
{
    check_if(metadata, "annotations", check_annotations);
    check_if(metadata, "labels", check_labels);
    DOC_EACH_MEMBER (member, metadata->value, "") {
        const char *name = member->key->text;
        if (!str_in(name, "annotations", "labels") && member->value->type != DOC_NULL)
            fault_forbidden(metadata, str_eq(name, "uid") ? "uID" : name, "cannot be set");
    }
}

void check_selector_requirement(const Field *requirement)
{
    const char *op = doc_str(requirement->value, "operator");
    bool takes_values = str_in(op, "In", "NotIn"), has_values = doc_len(requirement->value, "values");
    if (!takes_values && !str_in(op, "Exists", "DoesNotExist"))
        fault_invalid(requirement, "operator", "not a valid selector operator");
    else if (takes_values && !has_values)
        fault_required(requirement, "values", "must be specified when `operator` is 'In' or 'NotIn'");
    else if (!takes_values && has_values)
        fault_forbidden(requirement, "values",
                        "may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
}

void check_label_selector(const Field *selector)
{
    check_if(selector, "matchLabels", check_labels);
    FIELD_EACH (requirement, selector, "matchExpressions") {
        check_selector_requirement(requirement);
        check_name(requirement, "key", name_faults_qualified);
        check_names(requirement, "values", name_faults_label_value);
    }
}

void check_json_annotation(const Field *annotations, const char *key, const char *path, FieldRule *rule)
{
    g_auto(Error) err = { 0 };
    const Doc *value;
    Bytes text = doc_bytes(doc_member(annotations->value, key), "");
    if (!text.len)
        return;
    if (json_parse(text, &value, &err) < 0)
        fault_value(annotations, path, doc_of_str(key), "%s", err.message);
    else
        rule(field_as(annotations, key, value));
}

bool selector_is_usable(const Doc *selector)
{
    Check check = { 0 };
    check_label_selector(field_root(&check, selector, NULL));
    return !check.causes.len;
}

static StrList condition_reason_faults(const char *reason)
{
    StrList faults = { 0 };
    if (!g_ascii_isalpha(*reason) || reason[strspn(reason, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_,:")] ||
        str_ends(reason, ",") || str_ends(reason, ":"))
        str_list_add(
            &faults,
            "a condition reason must start with alphabetic character, optionally followed by a string "
            "of alphanumeric characters or '_,:', and must end with an alphanumeric character or '_' "
            "(e.g. 'my_name',  or 'MY_NAME',  or 'MyName',  or 'ReasonA,ReasonB',  or "
            "'ReasonA:ReasonB', regex used for validation is '[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?')");
    return faults;
}

void check_conditions(const Field *conditions)
{
    Seen types = { 0 };
    FIELD_EACH (condition, conditions, "") {
        check_unique(condition, "type", &types);
        check_name(condition, "type", name_faults_qualified);
        check_enum(condition, "status", STRINGS("False", "True", "Unknown"));
        if (doc_int(condition->value, "observedGeneration") < 0)
            fault_number(condition, "observedGeneration", "must be greater than or equal to zero");
        check_required(condition, "lastTransitionTime");
        check_required_name(condition, "reason", condition_reason_faults);
        check_max_bytes(condition, "reason", KIB);
        check_max_bytes(condition, "message", 32 * KIB);
    }
}

static void check_owners(const Field *owners)
{
    const Doc *controller = NULL;
    DOC_EACH (value, owners->value, "") {
        const Field *owner = field_as(owners, "", value); /* reported without an index */
        const char *api_version = doc_str(value, "apiVersion"), *slash = strchr(api_version, '/');
        if (!*api_version || (slash && (!slash[1] || strchr(slash + 1, '/'))))
            fault_invalid(owner, "apiVersion", "version must not be empty");
        STR_EACH (path, str_list_of(STRINGS("kind", "name", "uid")))
            if (!doc_len(value, path))
                fault_invalid(owner, path, "must not be empty");
        if (str_eq(api_version, "v1") && doc_is(value, "kind", "Event"))
            fault_value(owner, "", shown_struct(value, OWNER_LAYOUT),
                        "/v1, Kind=Event is disallowed from being an owner");
        if (doc_bool(value, "controller") && controller)
            fault_value(
                owners, "", shown_struct(owners->value, OWNER_LAYOUT),
                "Only one reference can have Controller set to true. Found \"true\" in references for "
                "%s/%s and %s/%s",
                doc_str(controller, "kind"), doc_str(controller, "name"), doc_str(value, "kind"),
                doc_str(value, "name"));
        else if (doc_bool(value, "controller"))
            controller = value;
    }
}

static void check_finalizers(const Field *finalizers)
{
    DOC_EACH (finalizer, finalizers->value, "")
        check_text(finalizers, "", doc_str(finalizer, ""), name_faults_qualified);
    if (doc_contains(finalizers->value, "", "orphan") &&
        doc_contains(finalizers->value, "", "foregroundDeletion"))
        fault_invalid(finalizers, "", "finalizer orphan and foregroundDeletion cannot be both set");
}

void check_finalizer_domain(const Field *finalizer)
{
    const char *name = doc_str(finalizer->value, "");
    if (!strchr(name, '/') && !str_in(name, "kubernetes", "orphan", "foregroundDeletion"))
        fault_invalid(finalizer, "", "name is neither a standard finalizer name nor is it fully qualified");
}

static void check_name_prefix(const Field *metadata, NameRule *rule)
{
    /* A suffix will follow, so it may end in a hyphen, and it cannot be "." or "..". */
    const char *prefix = doc_str(metadata->value, "generateName");
    size_t len = strlen(prefix);
    if (rule == name_faults_path_segment)
        prefix = str_cat(prefix, "a");
    else if (len > 1 && prefix[len - 1] == '-')
        prefix = str_cat(str_copy_n(prefix, len - 2), "a");
    STR_EACH (detail, rule(prefix))
        fault_invalid(metadata, "generateName", "%s", detail);
}

void check_metadata(const Field *metadata, bool namespaced, NameRule *name_rule)
{
    if (doc_len(metadata->value, "generateName"))
        check_name_prefix(metadata, name_rule);
    if (doc_len(metadata->value, "name"))
        check_name(metadata, "name", name_rule);
    else
        fault_required(metadata, "name", "name or generateName is required");
    if (namespaced)
        check_required_name(metadata, "namespace", name_faults_dns_label);
    else if (doc_len(metadata->value, "namespace"))
        fault_forbidden(metadata, "namespace", "not allowed on this type");
    check_at_least(metadata, "generation", 0);
    check_if(metadata, "labels", check_labels);
    check_if(metadata, "annotations", check_annotations);
    check_if(metadata, "ownerReferences", check_owners);
    check_if(metadata, "finalizers", check_finalizers);
    FIELD_EACH (entry, metadata, "managedFields") {
        if (!str_in(doc_str(entry->value, "operation"), "Apply", "Update"))
            fault_invalid(entry, "operation", "must be `Apply` or `Update`");
        if (!str_in(doc_str(entry->value, "fieldsType"), "", "FieldsV1"))
            fault_invalid(entry, "fieldsType", "must be `FieldsV1`");
        check_max_bytes(entry, "manager", 128);
        check_max_bytes(entry, "subresource", 256);
    }
}

static void check_no_new_finalizers(const Field *metadata)
{
    Seen known = { 0 };
    StrList added = { 0 };
    DOC_EACH (finalizer, metadata->old, "finalizers")
        seen_add(&known, doc_str(finalizer, ""));
    DOC_EACH (finalizer, metadata->value, "finalizers")
        if (seen_add(&known, doc_str(finalizer, "")))
            str_list_add(&added, str_quote(doc_str(finalizer, "")));
    if (added.len)
        fault_forbidden(metadata, "finalizers",
                        "no new finalizers can be added if the object is being deleted, found new finalizers "
                        "[]string{%s}",
                        str_join(str_list_sorted(added), ", "));
}

void check_metadata_update(const Field *metadata)
{
    if (doc_has(metadata->old, "deletionTimestamp"))
        check_no_new_finalizers(metadata);
    STR_EACH (path, str_list_of(STRINGS("name", "namespace", "uid", "creationTimestamp", "deletionTimestamp",
                                        "deletionGracePeriodSeconds")))
        check_immutable(metadata, path);
}
