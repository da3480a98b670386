/* The kind CustomResourceDefinition.
 *
 * Kubernetes validates it in an older form, in which what all versions have in common stands once at the top
 * of the spec. Faults are reported under that form's paths, since clients see those. */
#include "crd/crd.h"
#include "crd/jsonpath.h"
#include "crd/schema_check.h"
#include "kinds/rules.h"

#define APPROVAL "api-approved.kubernetes.io"
#define APPROVAL_HELP "see https://github.com/kubernetes/enhancements/pull/1111"
#define MAX_SELECTABLE_FIELDS 8
#define MAX_WARNING 256
#define VERSION_LAYOUT                                                                            \
    "Name='' Served=false Storage=false Deprecated=false DeprecationWarning Schema Subresources " \
    "AdditionalPrinterColumns SelectableFields"

static const char *storage_version(const Doc *definition)
{
    DOC_EACH (version, definition, "spec.versions")
        if (doc_bool(version, "storage"))
            return doc_str(version, "name");
    return NULL;
}

static void default_names(const Doc **names)
{
    const char *kind = doc_str(*names, "kind");
    if (*kind && !doc_len(*names, "singular"))
        doc_set_str(names, "singular", str_lower(kind));
    if (*kind && !doc_len(*names, "listKind"))
        doc_set_str(names, "listKind", str_cat(kind, "List"));
}

static void prepare(Write *write)
{
    const char *version = storage_version(write->object);
    if (version && !doc_contains(write->object, "status.storedVersions", version))
        doc_append(&write->object, "status.storedVersions", doc_of_str(version));
    const Doc *webhook = doc_get(write->object, "spec.conversion.webhook");
    if (!doc_has(webhook, "clientConfig") && !doc_len(webhook, "conversionReviewVersions"))
        doc_remove(&write->object, "spec.conversion.webhook");
}

const Doc *crd_approval(const Doc *definition)
{
    const char *group = str_cat(".", doc_str(definition, "spec.group"));
    const char *text = str_or(meta_annotation(definition, APPROVAL), ""), *reason, *message;
    UrlParts url;
    if (!str_ends(group, ".k8s.io") && !str_ends(group, ".kubernetes.io"))
        return NULL;
    if (!*text) {
        reason = "MissingAnnotation";
        message = "protected groups must have approval annotation \"" APPROVAL "\", " APPROVAL_HELP;
    } else if (str_starts(text, "unapproved")) {
        reason = "UnapprovedAnnotation";
        message = str_cat("not approved: ", str_quote(text));
    } else if (!format_parse_url(text, &url) && *url.host) {
        reason = "ApprovedAnnotation";
        message = str_cat("approved in ", text);
    } else {
        reason = "InvalidAnnotation";
        message = "protected groups must have approval annotation \"" APPROVAL
                  "\" with either a URL or a reason starting with \"unapproved\", " APPROVAL_HELP;
    }
    return doc_build("{type:'KubernetesAPIApprovalPolicyConformant', status:%s, reason:%s, message:%s}",
                     str_eq(reason, "ApprovedAnnotation") ? "True" : "False", reason, message);
}

static void check_approval(const Field *definition)
{
    const Doc *approval = crd_approval(definition->value);
    const Field *annotation = field_key(field_at(definition, "metadata.annotations"), APPROVAL);
    if (doc_is(approval, "reason", "MissingAnnotation"))
        fault_required(annotation, "", doc_str(approval, "message"));
    if (doc_is(approval, "reason", "InvalidAnnotation"))
        fault_invalid(annotation, "", "%s", doc_str(approval, "message"));
}

static void check_label(const Field *field, const char *path)
{
    check_text_briefly(field, path, doc_str(field->value, path), name_faults_dns1035_label, ",");
}

static void check_resource_names(const Field *names)
{
    STR_EACH (path, str_list_of(STRINGS("plural", "singular")))
        if (doc_len(names->value, path))
            check_label(names, path);
    STR_EACH (path, str_list_of(STRINGS("kind", "listKind")))
        if (doc_len(names->value, path))
            check_kind_name(names, path);
    FIELD_EACH (name, names, "shortNames")
        check_label(name, "");
    if (doc_len(names->value, "kind") && doc_is(names->value, "listKind", doc_str(names->value, "kind")))
        fault_invalid(names, "listKind", "kind and listKind may not be the same");
    FIELD_EACH (name, names, "categories")
        check_label(name, "");
}

/* ---- The parts of a version ---- */

static bool check_simple_path(const Field *field, const char *path)
{
    if (!check_required(field, path))
        return false;
    if (*doc_str(field->value, path) != '.')
        fault_invalid(field, path, "must be a simple json path starting with .");
    return *doc_str(field->value, path) == '.';
}

static void check_scale_path(const Field *scale, const char *path, bool spec, bool status)
{
    const char *text = doc_str(scale->value, path);
    if (check_simple_path(scale, path) && !(spec && str_starts(text, ".spec.")) &&
        !(status && str_starts(text, ".status.")))
        fault_invalid(scale, path, "should be a json path under %s",
                      spec && status ? "either .spec or .status"
                      : spec         ? ".spec"
                                     : ".status");
}

static void check_scale(const Field *scale)
{
    check_scale_path(scale, "specReplicasPath", true, false);
    check_scale_path(scale, "statusReplicasPath", false, true);
    if (doc_len(scale->value, "labelSelectorPath"))
        check_scale_path(scale, "labelSelectorPath", true, true);
}

static void check_column(const Field *column)
{
    static const char types[] = "must be one of boolean,date,integer,number,string";
    check_required(column, "name");
    if (!doc_len(column->value, "type"))
        fault_required(column, "type", types);
    else if (!str_in(doc_str(column->value, "type"), "boolean", "date", "integer", "number", "string"))
        fault_invalid(column, "type", "%s", types);
    if (!str_in(doc_str(column->value, "format"), "", "byte", "date", "date-time", "double", "float", "int32",
                "int64", "password"))
        fault_invalid(column, "format",
                      "must be one of byte,date,date-time,double,float,int32,int64,password");
    check_simple_path(field_as(column, "JSONPath", doc_get(column->value, "jsonPath")), "");
}

static void check_selectable_fields(const Field *fields, const Doc *schema)
{
    Seen seen = { 0 };
    int64_t count = 0;
    FIELD_EACH (field, fields, "") {
        g_auto(Error) err = { 0 };
        FieldPath path;
        if (!check_required(field, "jsonPath"))
            continue;
        if (field_path_parse(doc_str(field->value, "jsonPath"), schema, false, &path, &err) < 0) {
            fault_invalid(field, "jsonPath", "is an invalid path: %s", err.message);
            continue;
        }
        if (str_starts(str_cat(path.spelling, "."), "metadata."))
            fault_invalid(field, "jsonPath", "must not point to fields in metadata");
        if (!str_in(doc_str(path.schema, "type"), "string", "boolean", "integer"))
            fault_invalid(
                field, "jsonPath",
                "must point to a field of type string, boolean or integer. Enum string fields and strings with formats are allowed.");
        count += check_unique(field, "jsonPath", &seen);
    }
    if (count > MAX_SELECTABLE_FIELDS)
        fault(fields, "", FAULT_TOO_MANY, doc_of_int(count),
              strf("must have at most %d items", MAX_SELECTABLE_FIELDS));
}

/* With a status of its own, the root may have nothing that ties the status to the rest. */
static void check_root_with_status(const Field *schema)
{
    static const char allowed[] =
        "Description Type Format Title Maximum ExclusiveMaximum Minimum ExclusiveMinimum MaxLength "
        "MinLength Pattern MaxItems MinItems UniqueItems MultipleOf Required Items Properties "
        "ExternalDocs Example XPreserveUnknownFields XValidations";
    if (doc_len(schema->value, "type") && !doc_is(schema->value, "type", "object")) {
        fault_invalid(
            schema, "type",
            "only \"object\" is allowed as the type at the root of the schema if the status subresource is enabled");
        return;
    }
    DOC_EACH_MEMBER (keyword, schema->value, "")
        if (!str_in(keyword->key->text, X_PRESERVES, X_RULES) &&
            !str_list_has(str_split(str_lower(allowed), " "), str_lower(keyword->key->text))) {
            fault_invalid(
                schema, "",
                "only [%s] fields are allowed at the root of the schema if the status subresource is enabled",
                allowed);
            return;
        }
}

/* `parts` is a version, or the spec with what they all share. */
static void check_parts(const Field *parts, const char *schema_path, const Doc *known_schema,
                        bool with_status)
{
    const Field *schema = field_if(parts, schema_path);
    if (schema && with_status)
        check_root_with_status(schema);
    /* Operators apply their definitions again and again. */
    if (schema && !doc_equal(schema->value, known_schema))
        check_openapi_schema(schema);
    check_if(parts, "subresources.scale", check_scale);
    check_each(parts, "additionalPrinterColumns", check_column);
}

static void check_deprecation(const Field *version)
{
    const char *text = doc_str(version->value, "deprecationWarning");
    if (!doc_has(version->value, "deprecationWarning"))
        return;
    if (!doc_bool(version->value, "deprecated")) {
        fault_invalid(version, "deprecationWarning", "can only be set for deprecated versions");
        return;
    }
    if (!*text || strlen(text) > MAX_WARNING)
        fault_invalid(version, "deprecationWarning", "%s",
                      *text ? "must be <= 256 characters long" : "must not be an empty string");
    const char *at = text;
    while (*at && g_unichar_isprint(g_utf8_get_char(at)))
        at = g_utf8_next_char(at);
    if (*at)
        fault_invalid(
            version, "deprecationWarning",
            "must only contain printable UTF-8 characters; non-printable character found at index %td",
            at - text);
}

/* The spec, with what is the same in every version moved to the top. */
static const Doc *with_common_parts_hoisted(const Doc *spec)
{
    const Doc *first = doc_at(doc_get(spec, "versions"), 0);
    doc_set(&spec, "version", doc_get(first, "name"));
    STR_EACH (part, str_list_of(
                        STRINGS("schema", "subresources", "additionalPrinterColumns", "selectableFields"))) {
        DocList rest = { 0 };
        bool common = true;
        DOC_EACH (version, spec, "versions") {
            common &= doc_same(version, first, part);
            doc_remove(&version, part);
            doc_list_add(&rest, version);
        }
        if (!common)
            continue;
        doc_set(&spec, str_eq(part, "schema") ? "validation" : part, doc_get(first, part));
        doc_set_list(&spec, "versions", rest);
    }
    return spec;
}

static const Doc *former_schema(const Field *spec, const char *version)
{
    return doc_get(doc_find(spec->old, "versions", "name", version), "schema.openAPIV3Schema");
}

static void check_versions(const Field *spec)
{
    const Doc *shared = doc_get(spec->value, "validation.openAPIV3Schema");
    bool all_status = doc_has(spec->value, "subresources.status"), any_status = all_status, unique = true;
    size_t stored = 0;
    Seen names = { 0 };
    FIELD_EACH (version, spec, "versions") {
        const char *name = doc_str(version->value, "name");
        const Doc *own = doc_get(version->value, "schema.openAPIV3Schema");
        bool with_status = all_status || doc_has(version->value, "subresources.status");
        any_status |= with_status;
        stored += doc_bool(version->value, "storage");
        unique &= seen_add(&names, name);
        if (!shared && !own)
            fault_required(version, "schema.openAPIV3Schema", NULL);
        check_label(version, "name");
        check_deprecation(version);
        check_parts(version, "schema.openAPIV3Schema", former_schema(spec, name), with_status);
        check_selectable_fields(field_at(version, "selectableFields"), own ? own : shared);
    }
    const Doc *versions = doc_get(spec->value, "versions");
    if (!unique)
        fault_value(spec, "versions", shown_struct(versions, VERSION_LAYOUT),
                    "must contain unique version names");
    if (stored != 1)
        fault_value(spec, "versions", shown_struct(versions, VERSION_LAYOUT),
                    "must have exactly one version marked as storage version");
    if (doc_len(spec->value, "version"))
        check_label(spec, "version");

    check_parts(spec, "validation.openAPIV3Schema", former_schema(spec, doc_str(spec->value, "version")),
                any_status);
    if (shared)
        check_selectable_fields(field_at(spec, "selectableFields"), shared);
    else
        FIELD_EACH (version, spec, "versions")
            check_selectable_fields(field_at(spec, "selectableFields"),
                                    doc_get(version->value, "schema.openAPIV3Schema"));
}

/* ---- Conversion ---- */

static void check_review_versions(const Field *versions)
{
    Seen seen = { 0 };
    if (!check_required(versions, ""))
        return;
    FIELD_EACH (version, versions, "") {
        if (seen_add(&seen, doc_str(version->value, "")))
            check_name(version, "", name_faults_dns1035_label);
        else
            fault_invalid(version, "", "duplicate version");
    }
    if (!seen_has(&seen, "v1") && !seen_has(&seen, "v1beta1"))
        fault_invalid(versions, "", "must include at least one of v1, v1beta1");
}

static void check_conversion(const Field *conversion)
{
    const Field *config =
        field_as(conversion, "webhookClientConfig", doc_get(conversion->value, "webhook.clientConfig"));
    const Field *versions = field_as(conversion, "conversionReviewVersions",
                                     doc_get(conversion->value, "webhook.conversionReviewVersions"));
    check_required_enum(conversion, "strategy", STRINGS("None", "Webhook"));
    if (!doc_is(conversion->value, "strategy", "Webhook")) {
        check_absent(config, "", "should not be set when strategy is not set to Webhook");
        if (doc_len(versions->value, ""))
            fault_forbidden(versions, "", "should not be set when strategy is not set to Webhook");
        return;
    }
    if (config->value)
        check_webhook_client(config);
    else
        fault_required(config, "", "required when strategy is set to Webhook");
    check_review_versions(versions);
}

/* ---- The whole ---- */

static void check_stored_versions(const Field *definition)
{
    const Field *stored = field_at(definition, "status.storedVersions");
    if (!doc_len(stored->value, "")) {
        fault_value(stored, "", NULL, "must have at least one stored version");
        return;
    }
    Seen seen = { 0 };
    DOC_EACH (version, definition->value, "spec.versions") {
        const char *name = doc_str(version, "name");
        bool listed = seen_add(&seen, name) && doc_contains(stored->value, "", name);
        if (doc_bool(version, "storage") && !listed)
            fault_invalid(stored, "", "must have the storage version %s", name);
    }
    FIELD_EACH (version, stored, "") {
        const char *name = doc_str(version->value, "");
        if (!doc_find(definition->value, "spec.versions", "name", name))
            fault_invalid(
                version, "",
                "missing from spec.versions; %s was previously a storage version, and must remain in "
                "spec.versions until a storage migration ensures no data remains persisted in %s and removes "
                "%s from status.storedVersions",
                name, name, name);
    }
}

static void validate_status(const Field *definition)
{
    check_if(definition, "status.acceptedNames", check_resource_names);
}

static void validate(const Field *definition)
{
    const Field *spec =
        field_as(definition, "spec", with_common_parts_hoisted(doc_get(definition->value, "spec")));
    const char *group = doc_str(spec->value, "group"),
               *name = str_cat(doc_str(spec->value, "names.plural"), ".", group);
    STR_EACH (path, str_list_of(STRINGS("metadata.generateName", "metadata.name")))
        if (!definition->old && doc_len(definition->value, path) && !doc_is(definition->value, path, name))
            fault_invalid(definition, path, "must be spec.names.plural+\".\"+spec.group");
    if (check_required(spec, "group") &&
        check_text_briefly(spec, "group", group, name_faults_dns_subdomain, ",") && !strchr(group, '.'))
        fault_invalid(spec, "group", "should be a domain with at least one dot");
    check_required_enum(spec, "scope", STRINGS("Cluster", "Namespaced"));
    check_versions(spec);
    check_all_required(spec, STRINGS("names.plural", "names.singular", "names.kind", "names.listKind"));
    check_if(spec, "names", check_resource_names);
    check_if(spec, "conversion", check_conversion);
    if (condition_true(definition->old, "Established")) {
        check_immutable(spec, "scope");
        check_immutable(spec, "names.kind");
    }
    check_stored_versions(definition);
    check_approval(definition);
    if (doc_bool(spec->value, "preserveUnknownFields"))
        fault_invalid(spec, "preserveUnknownFields",
                      "cannot set to true, set " X_PRESERVES " to true in spec.versions[*].schema instead");
}

const Kind kind_customresourcedefinitions = {
    .resource = &res_customresourcedefinitions,
    .short_names = STRINGS("crd", "crds"),
    .categories = STRINGS("api-extensions"),
    .flags = KIND_STATUS | KIND_GENERATION | KIND_NEEDS_VERSION | KIND_RETURNS_DELETED | KIND_ANY_FINALIZER,
    .defaults =
        (const Default[]){
            { "spec.names", .apply = default_names },
            { "spec.conversion", .json = "{\"strategy\":\"None\"}" },
            { "spec.conversion.webhook.clientConfig.service",
              .inside = (const Default[]){ { "port", .json = "443" }, { 0 } } },
            { 0 },
        },
    .prepare = prepare,
    .validate = validate,
    .validate_status = validate_status,
    .status_ignores = STRINGS("metadata", "spec"),
    .immutable = STRINGS("spec.group", "spec.names.plural"),
};
