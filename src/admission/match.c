/* Rules and selectors, and the AdmissionRequest that webhooks and CEL expressions read. */
#include "admission/match.h"

#include "kinds/registry.h"
#include "object/selector.h"

static const struct {
    const char *name, *options;
} operations[] = {
    [OPERATION_CREATE] = { "CREATE", "CreateOptions" },
    [OPERATION_UPDATE] = { "UPDATE", "UpdateOptions" },
    [OPERATION_DELETE] = { "DELETE", "DeleteOptions" },
    [OPERATION_CONNECT] = { "CONNECT" },
};

static bool lists(const Doc *rule, const char *path, const char *value)
{
    return doc_contains(rule, path, "*") || doc_contains(rule, path, value);
}

static bool lists_resource(const Doc *rule, const char *plural, const char *subresource)
{
    STR_EACH (pattern, doc_strings(rule, "resources")) {
        const char *before, *after;
        if (!str_cut(pattern, "/", &before, &after))
            after = "";
        if (str_in(before, "*", plural) && (str_eq(after, "*") || str_eq(after, subresource)))
            return true;
    }
    return false;
}

static bool any_rule_matches(const Admission *admission, DocList rules, const Resource *as)
{
    FOR_EACH (rule, rules)
        if (lists(rule, "apiGroups", as->group) && lists(rule, "apiVersions", as->version) &&
            lists(rule, "operations", operations[admission->operation].name) &&
            lists_resource(rule, as->plural, admission->request->subresource) &&
            str_in(doc_str(rule, "scope"), "", "*", as->namespaced ? "Namespaced" : "Cluster") &&
            (!doc_len(rule, "resourceNames") || doc_contains(rule, "resourceNames", admission->name)))
            return true;
    return false;
}

const Kind *match_rules(const Admission *admission, DocList rules, const char *match_policy)
{
    const Kind *own = admission->kind;
    if (any_rule_matches(admission, rules, own->resource))
        return own;
    /* Most rules are about other resources altogether, which spares a walk through the registry. */
    bool may_be_equivalent = false;
    FOR_EACH (rule, rules)
        may_be_equivalent |= lists_resource(rule, own->resource->plural, admission->request->subresource);
    if (!may_be_equivalent || !str_eq(match_policy, "Equivalent"))
        return NULL;

    KindList kinds = registry_list();
    FOR_EACH (rule, rules)
        for (size_t i = 0; i < kinds.len; i++)
            if (resource_equal(kind_storage(kinds.items[i]), kind_storage(own)) &&
                any_rule_matches(admission, (DocList){ &rule, 1 }, kinds.items[i]->resource))
                return kinds.items[i];
    return NULL;
}

static const Doc *namespace_of(Admitter *admitter, const Admission *admission)
{
    if (!admission->kind->resource->namespaced)
        return NULL;
    return store_get(admitter->config.store, &res_namespaces, NULL, admission->request->ns);
}

static bool selects(const Doc *selector, const Doc *object)
{
    return doc_has(object, "metadata") && selector_matches(selector, meta_labels(object));
}

bool match_selectors(Admitter *admitter, const Admission *admission, const Doc *owner)
{
    const Doc *namespaces = doc_get(owner, "namespaceSelector"), *objects = doc_get(owner, "objectSelector");
    if (doc_len(objects, "") && !selects(objects, admission->object) && !selects(objects, admission->old))
        return false;
    if (!doc_len(namespaces, ""))
        return true;
    if (admission->kind->resource == &res_namespaces) {
        bool proposed = admission->object && str_empty(admission->request->subresource);
        return selects(namespaces, proposed ? admission->object : admission->old);
    }
    return !admission->kind->resource->namespaced ||
           selector_matches(namespaces, meta_labels(namespace_of(admitter, admission)));
}

bool admission_configures_admission(const Admission *admission)
{
    return str_eq(admission->kind->resource->group, res_mutatingwebhookconfigurations.group);
}

int admission_convert(const Kind *from, const Kind *to, const Doc **object, Error *err)
{
    if (from == to || !doc_is(*object, "kind", from->resource->kind))
        return 0;
    return kind_to_storage(from, object, err) < 0 ? -1 : kind_from_storage(to, object, err);
}

/* The kind of what is in the body, which for some subresources is not the resource's. */
static const Doc *kind_of(const Doc *object, const Resource *resource)
{
    const char *group = resource->group, *version = resource->version, *kind = resource->kind;
    if (doc_len(object, "kind") && !doc_is(object, "kind", kind)) {
        kind = doc_str(object, "kind");
        api_version_split(doc_str(object, "apiVersion"), &group, &version);
    }
    return doc_build("{group:%s, version:%s, kind:%s}", group, version, kind);
}

static const Doc *resource_of(const Resource *resource)
{
    return doc_build("{group:%s, version:%s, resource:%s}", resource->group, resource->version,
                     resource->plural);
}

static const Doc *options_of(const Admission *admission)
{
    const Request *request = admission->request;
    if (admission->operation == OPERATION_CONNECT)
        return &doc_null;
    const Doc *options =
        admission->operation == OPERATION_DELETE
            ? request->body
            : doc_build("{fieldManager:%s, fieldValidation:%s}", str_or(request->field_manager, NULL),
                        str_or(request->field_validation, NULL));
    doc_overlay(&options, "",
                doc_build("{apiVersion:'meta.k8s.io/v1', kind:%s, dryRun:%p}",
                          operations[admission->operation].options,
                          request->dry_run ? doc_build("['All']") : NULL));
    return options;
}

static const Doc *authorize(void *auth, const Doc *spec)
{
    const Doc *what = doc_get(spec, "resourceAttributes") ?: doc_get(spec, "nonResourceAttributes");
    User user = { doc_str(spec, "user"), doc_str(spec, "uid"), doc_strings(spec, "groups"),
                  doc_get(spec, "extra") };
    Access access = {
        .verb = doc_str(what, "verb"),
        .group = doc_str(what, "group"),
        .version = doc_str(what, "version"),
        .resource = doc_str(what, "resource"),
        .subresource = doc_str(what, "subresource"),
        .ns = doc_str(what, "namespace"),
        .name = doc_str(what, "name"),
        .path = str_or(doc_str(what, "path"), NULL),
    };
    const char *reason = "";
    bool allowed = auth_allows(auth, &user, &access, &reason);
    return doc_build("{allowed:%p, reason:%s}", doc_of_bool(allowed), reason);
}

int admission_review(Admitter *admitter, const Admission *admission, const Kind *kind, CelReview *ret,
                     Error *err)
{
    const Request *request = admission->request;
    const Resource *own = admission->kind->resource;
    const Doc *object = admission->object, *old = admission->old;
    if (admission_convert(admission->kind, kind, &object, err) < 0 ||
        admission_convert(admission->kind, kind, &old, err) < 0)
        return error_internal(err, "%s", err->message);

    const char *subresource = str_or(request->subresource, NULL);
    const char *ns = own == &res_namespaces ? admission->name : request->ns;
    *ret = (CelReview){
        .request = doc_build(
            "{kind:%p, resource:%p, subResource:%s, requestKind:%p, requestResource:%p,"
            "requestSubResource:%s, name:%s, namespace:%s, operation:%s, userInfo:%p, object:%p,"
            "oldObject:%p, dryRun:%p, options:%p}",
            kind_of(object, kind->resource), resource_of(kind->resource), subresource,
            kind_of(admission->object, own), resource_of(own), subresource, str_or(admission->name, NULL),
            str_or(ns, NULL), operations[admission->operation].name, user_to_doc(request->user),
            object ?: &doc_null, old ?: &doc_null, doc_of_bool(request->dry_run), options_of(admission)),
        .object = object,
        .old_object = old,
        .namespace_object = namespace_of(admitter, admission),
        .authorize = authorize,
        .authorize_data = admitter->config.auth,
        .budget = CEL_REQUEST_BUDGET,
    };
    return 0;
}
