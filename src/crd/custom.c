/* Makes Kinds of a definition's versions, and gives them their rules. */
#include "crd/custom.h"

#include "doc/json.h"
#include "object/meta.h"

const Shape *version_shape(const Version *version)
{
    if (!version->shapes)
        ((Version *)version)->shapes = shape_set_new();
    return shape_of_root(version->shapes, doc_get(version->spec, "schema.openAPIV3Schema"));
}

static const Schema *make_schema(const Kind *kind)
{
    return &version_shape(kind->data)->schema;
}

static void apply_defaults(const Kind *kind, const Doc **object)
{
    *object = shape_defaulted(version_shape(kind->data), *object);
}

/* A new object has just lost its status, but reads as having the default one. */
static void prepare(Write *write)
{
    if (!write->old && write->kind->flags & KIND_STATUS)
        apply_defaults(write->kind, &write->object);
}

static const char *go_type(const Doc *value)
{
    static const char *const names[] = {
        "<nil>", "bool", "int64", "float64", "string", "[]interface {}", "map[string]interface {}"
    };
    return names[value->type];
}

/* As Go prints a value by default: [a b], map[k:v]. */
static const char *go_text(const Doc *value)
{
    StrList parts = { 0 };
    DOC_EACH (item, value, "")
        str_list_add(&parts, go_text(item));
    DOC_EACH_MEMBER (member, value, "")
        str_list_add(&parts, str_cat(member->key->text, ":", go_text(member->value)));
    if (value->type >= DOC_ARRAY)
        return strf("%s[%s]", value->type == DOC_OBJECT ? "map" : "", str_join(parts, " "));
    return value->type == DOC_STRING  ? value->text
           : value->type == DOC_FLOAT ? format_float(value->real)
           : value->type == DOC_NULL  ? "<nil>"
                                      : json_text(value);
}

/* Is the value at one of /scale's paths absent or of this type, with only objects on the way to it? */
static bool check_scale_type(const Field *object, const char *path, DocType type)
{
    const Doc *value = object->value;
    size_t end = 0;
    for (; path[end] && doc_type(value) == DOC_OBJECT; end += path[end] == '.') {
        size_t len = strcspn(path + end, ".");
        value = doc_member_n(value, path + end, len);
        end += len;
    }
    if (!value || value->type == (path[end] ? DOC_NULL : type))
        return true;
    const Doc *zero = type == DOC_INT ? doc_of_int(0) : doc_of_str("");
    check_add(object->check, str_cat(".", path), FAULT_INVALID, zero,
              strf(".%.*s accessor error: %s is of the type %s, expected %s",
                   (int)(end + strcspn(path + end, ".")), path, go_text(value), go_type(value),
                   path[end] ? "map[string]interface{}" : go_type(zero)));
    return false;
}

static void check_replicas(const Field *object, const char *path)
{
    int64_t count = doc_int(object->value, path);
    if (check_scale_type(object, path, DOC_INT) && (count < 0 || count > INT32_MAX))
        check_add(object->check, str_cat(".", path), FAULT_INVALID, doc_of_int(count),
                  count < 0 ? "should be a non-negative integer"
                            : "should be less than or equal to 2147483647");
}

static void check_scale(const Field *object, const ScalePaths *scale, bool whole)
{
    if (whole)
        check_replicas(object, scale->spec_replicas);
    check_replicas(object, scale->status_replicas);
    if (scale->selector)
        check_scale_type(object, scale->selector, DOC_STRING);
}

/* Rules count on types, required fields and limits being as the schema says. */
static void check_rules_if_sound(const Shape *shape, const Field *object)
{
    if (!(shape->has & HAS_RULES))
        return;
    FOR_EACH (cause, object->check->causes)
        if (str_in(doc_str(cause, "reason"), "FieldValueNotSupported", "FieldValueRequired",
                   "FieldValueTooLong", "FieldValueTooMany", "FieldValueTypeInvalid")) {
            fault_value(object, "", NULL,
                        "some validation rules were not checked because the object was invalid; correct the "
                        "existing errors to complete validation");
            return;
        }
    check_rules(shape, object);
}

static void validate(const Field *written)
{
    const Write *write = written->check->write;
    const Kind *kind = write->kind;
    const Shape *shape = version_shape(kind->data);
    bool whole = !str_eq(write->request->subresource, "status");
    Field object = *written;
    if (!object.old && kind->flags & KIND_STATUS)
        doc_remove(&object.value, "status");

    if (!doc_is(object.value, "kind", kind->resource->kind)) {
        object.check->causes.len = 0;
        fault_invalid(&object, "kind", "must be %s", kind->resource->kind);
    } else if (whole) {
        check_values(shape, &object);
    } else if (doc_has(object.value, "status")) {
        check_values(shape_member(shape, doc_of_str("status")), field_at(&object, "status"));
    }
    if (kind->scale)
        check_scale(&object, kind->scale, whole);
    if (whole)
        check_embedded_resources(shape, &object);
    check_unique_items(shape, &object);
    check_rules_if_sound(shape, &object);
}

static void warn_of_finalizers(const Write *write)
{
    STR_EACH (name, doc_strings(write->object, "metadata.finalizers"))
        if (!strchr(name, '/') && !str_in(name, "orphan", "foregroundDeletion", "kubernetes") &&
            !meta_has_finalizer(write->old, name))
            request_warn(
                write->request,
                "metadata.finalizers: %s: prefer a domain-qualified finalizer name %sto avoid accidental "
                "conflicts with other finalizer writers",
                str_quote(name), strchr(name, '.') ? "including a path (/) " : "");
}

/* ---- Making and keeping ---- */

static void retain(const Kind *kind)
{
    g_ref_count_inc(&((Version *)kind->data)->all->refs);
}

static void release(const Kind *kind)
{
    custom_kinds_unref(((Version *)kind->data)->all);
}

static void *own(CustomKinds *all, void *memory)
{
    g_ptr_array_add(all->owned, memory);
    return memory;
}

static const char *const *own_strings(CustomKinds *all, StrList list)
{
    return own(all, g_memdup2(str_list_terminated(list), (list.len + 1) * sizeof(char *)));
}

static const char *deprecation(const CustomKinds *all, const Version *version)
{
    if (doc_has(version->spec, "deprecationWarning"))
        return doc_str(version->spec, "deprecationWarning");
    const char *best = version->resource.version, *kind = doc_str(all->spec, "names.kind");
    DOC_EACH (other, all->spec, "versions")
        if (doc_bool(other, "served") && !doc_bool(other, "deprecated") &&
            api_version_compare(doc_str(other, "name"), best) < 0)
            best = doc_str(other, "name");
    return strf(
        "%s %s is deprecated%s", version->api_version, kind,
        best == version->resource.version ? "" : strf("; use %s/%s %s", version->resource.group, best, kind));
}

/* A path such as ".spec.replicas", without its dot; NULL if there is none. */
static const char *dotted(const Doc *doc, const char *path)
{
    return str_after(doc_str(doc, path), ".");
}

static void version_init(CustomKinds *all, Version *version, const Doc *spec, bool converts)
{
    const Doc *scale = doc_get(spec, "subresources.scale");
    SelectableField *fields = own(all, g_new0(SelectableField, doc_len(spec, "selectableFields") + 1));
    DOC_EACH (field, spec, "selectableFields")
        fields[field_index].name = dotted(field, "jsonPath");

    *version = (Version){
        .all = all,
        .spec = spec,
        .resource = { doc_str(all->spec, "group"), doc_str(spec, "name"), doc_str(all->spec, "names.plural"),
                      doc_str(all->names, "kind"), doc_is(all->spec, "scope", "Namespaced") },
        .scale = { dotted(scale, "specReplicasPath"), dotted(scale, "statusReplicasPath"),
                   dotted(scale, "labelSelectorPath") },
    };
    version->api_version = own(all, g_strdup(resource_api_version(&version->resource)));
    version->kind = (Kind){
        .resource = &version->resource,
        .singular = doc_str(all->names, "singular"),
        .list_kind = doc_str(all->names, "listKind"),
        .short_names = own_strings(all, doc_strings(all->names, "shortNames")),
        .categories = own_strings(all, doc_strings(all->names, "categories")),
        .flags = KIND_CUSTOM | KIND_GENERATION | KIND_NEEDS_VERSION |
                 (doc_has(spec, "subresources.status") ? KIND_STATUS : 0),
        .scale = scale ? &version->scale : NULL,
        .deprecation = doc_bool(spec, "deprecated") ? own(all, g_strdup(deprecation(all, version))) : NULL,
        .prepare = prepare,
        .validate = validate,
        .validate_status = validate,
        .warn = warn_of_finalizers,
        .fields = fields,
        .make_schema = make_schema,
        .apply_defaults = apply_defaults,
        .make_columns = custom_columns,
        .make_cells = custom_cells,
        .to_storage = converts ? custom_to_storage : NULL,
        .from_storage = converts ? custom_from_storage : NULL,
        .data = version,
        .retain = retain,
        .release = release,
    };
}

CustomKinds *custom_kinds_new(const Doc *definition, const Doc *names, bool fresh, WebhookCaller *caller)
{
    size_t count = doc_len(definition, "spec.versions");
    CustomKinds *all = g_malloc0(sizeof(CustomKinds) + count * sizeof(Version));
    *all = (CustomKinds){ .spec = doc_keep(doc_get(definition, "spec")),
                          .names = doc_keep(names),
                          .revision = meta_revision(definition),
                          .caller = caller,
                          .owned = g_ptr_array_new_with_free_func(g_free),
                          .count = count };
    g_ref_count_init(&all->refs);
    DOC_EACH (spec, all->spec, "versions") {
        version_init(all, &all->versions[spec_index], spec, count > 1 || !fresh);
        if (doc_bool(spec, "storage"))
            all->storage = &all->versions[spec_index];
    }
    return all;
}

void custom_kinds_unref(CustomKinds *kinds)
{
    if (!kinds || !g_ref_count_dec(&kinds->refs))
        return;
    for (size_t i = 0; i < kinds->count; i++)
        shape_set_free(kinds->versions[i].shapes);
    g_ptr_array_unref(kinds->owned);
    doc_unref(kinds->spec);
    doc_unref(kinds->names);
    g_free(kinds);
}

KindList custom_kinds_served(const CustomKinds *kinds)
{
    KindList list = { scratch_new(const Kind *, kinds ? kinds->count : 0) };
    for (size_t i = 0; kinds && i < kinds->count; i++)
        if (doc_bool(kinds->versions[i].spec, "served"))
            list.items[list.len++] = &kinds->versions[i].kind;
    return list;
}

const Kind *custom_kinds_storage(CustomKinds *kinds)
{
    g_ref_count_inc(&kinds->refs);
    scratch_defer((GDestroyNotify)custom_kinds_unref, kinds);
    return &kinds->storage->kind;
}
