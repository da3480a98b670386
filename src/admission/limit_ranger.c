/* LimitRanger: gives containers their namespace's default requests and limits, and holds pods and claims
 * to its bounds. */
#include "admission/plugin.h"
#include "object/pod.h"
#include "object/quantity.h"

enum {
    MAX_FAULTS = 100
};

static const struct {
    const char *path, *noun;
} container_lists[] = {
    { "spec.containers", "container" },
    { "spec.initContainers", "init container" },
};

static bool sets_pod_resources(const Admission *admission)
{
    return admission_is(admission, OPERATION_CREATE, &res_pods, NULL) ||
           admission_is(admission, OPERATION_UPDATE, &res_pods, "resize");
}

static DocList ranges_for(Admitter *admitter, const Admission *admission)
{
    /* What is on its way out must stay free to lose its finalizers. */
    if (meta_deleting(admission->old))
        return (DocList){ 0 };
    return store_list(admitter->config.store, &res_limitranges, admission->request->ns);
}

/* `side` is "request" or "limit". */
static void fill(const Doc **container, const char *noun, const char *side, const Doc *defaults,
                 StrList *notes)
{
    const char *path = strf("resources.%ss", side);
    StrList names = { 0 };
    DOC_EACH_MEMBER (value, defaults, "")
        if (!doc_member(doc_get(*container, path), value->key->text)) {
            doc_set_member(container, path, value->key->text, value->value);
            str_list_add(&names, value->key->text);
        }
    if (names.len)
        str_list_add(notes,
                     strf("%s %s for %s %s", str_join(names, ", "), side, noun, doc_str(*container, "name")));
}

static void apply_defaults(const Doc **pod, const Doc *range)
{
    const Doc *requests = NULL, *limits = NULL;
    DOC_EACH (item, range, "spec.limits")
        if (doc_is(item, "type", "Container")) {
            doc_overlay(&requests, "", doc_get(item, "defaultRequest"));
            doc_overlay(&limits, "", doc_get(item, "default"));
        }
    StrList notes = { 0 };
    for (size_t i = 0; i < COUNT(container_lists); i++) {
        DocList filled = { 0 };
        DOC_EACH (container, *pod, container_lists[i].path) {
            fill(&container, container_lists[i].noun, "request", requests, &notes);
            fill(&container, container_lists[i].noun, "limit", limits, &notes);
            doc_list_add(&filled, container);
        }
        if (filled.len)
            doc_set_list(pod, container_lists[i].path, filled);
    }
    if (notes.len)
        meta_set_annotation(pod, "kubernetes.io/limit-ranger",
                            str_cat("LimitRanger plugin set: ", str_join(notes, "; ")));
}

int limit_ranger_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    if (sets_pod_resources(admission))
        FOR_EACH (range, ranges_for(admitter, admission))
            apply_defaults(&admission->object, range);
    return 0;
}

/* One bound on one resource. */
typedef struct {
    const char *type, *resource;
    const Doc *bound, *request, *limit;
} Comparison;

static const char *canonical(const Doc *value)
{
    return quantity_format(quantity_of(value));
}

/* `sign` is the side of the bound that is wrong; the value `needed` must be there, and is checked first. */
static const char *check_bound(const Comparison *c, const char *word, int sign, const char *needed)
{
    const char *other = str_eq(needed, "limit") ? "request" : "limit";
    const char *rule = strf("%s %s usage per %s is %s", word, c->resource, c->type, canonical(c->bound));
    STR_EACH (side, str_list_of(STRINGS(needed, other))) {
        const Doc *value = str_eq(side, "limit") ? c->limit : c->request;
        if (!value && side == needed)
            return strf("%s.  No %s is specified", rule, side);
        if (value && quantity_compare(quantity_of(value), quantity_of(c->bound)) * sign > 0)
            return strf("%s, but %s is %s", rule, side, canonical(value));
    }
    return NULL;
}

static const char *check_minimum(const Comparison *c)
{
    return check_bound(c, "minimum", -1, "request");
}

static const char *check_maximum(const Comparison *c)
{
    return check_bound(c, "maximum", 1, str_eq(c->type, "PersistentVolumeClaim") ? "request" : "limit");
}

static const char *check_ratio(const Comparison *c)
{
    const char *rule =
        strf("%s max limit to request ratio per %s is %s", c->resource, c->type, canonical(c->bound));
    double request = (double)quantity_of(c->request).nanos, limit = (double)quantity_of(c->limit).nanos;
    if (request == 0)
        return strf("%s, but no request is specified or request is 0", rule);
    if (limit == 0)
        return strf("%s, but no limit is specified or limit is 0", rule);
    if (limit / request * 1000 > (double)quantity_millis(quantity_of(c->bound)))
        return strf("%s, but provided ratio is %f", rule, limit / request);
    return NULL;
}

static void check_resources(const Doc *item, const Doc *resources, StrList *faults)
{
    static const struct {
        const char *field;
        const char *(*check)(const Comparison *c);
    } bounds[] = { { "min", check_minimum },
                   { "max", check_maximum },
                   { "maxLimitRequestRatio", check_ratio } };

    for (size_t i = 0; i < COUNT(bounds); i++)
        DOC_EACH_MEMBER (bound, item, bounds[i].field) {
            const char *name = bound->key->text;
            const char *fault = bounds[i].check(&(Comparison){
                doc_str(item, "type"), name, bound->value, doc_member(doc_get(resources, "requests"), name),
                doc_member(doc_get(resources, "limits"), name) });
            if (fault && faults->len < MAX_FAULTS && !str_list_has(*faults, fault))
                str_list_add(faults, fault);
        }
}

static void check_pod(const Doc *item, const Doc *pod, StrList *faults)
{
    if (doc_is(item, "type", "Container"))
        for (size_t i = 0; i < COUNT(container_lists); i++)
            DOC_EACH (container, pod, container_lists[i].path)
                check_resources(item, doc_get(container, "resources"), faults);
    if (doc_is(item, "type", "Pod")) {
        doc_remove(&pod, "spec.overhead");
        check_resources(item, doc_build("{requests:%p, limits:%p}", pod_requests(pod), pod_limits(pod)),
                        faults);
    }
}

static void check_claim(const Doc *item, const Doc *claim, StrList *faults)
{
    doc_remove(&item, "maxLimitRequestRatio");
    if (doc_is(item, "type", "PersistentVolumeClaim"))
        check_resources(item, doc_build("{requests:%p}", doc_get(claim, "spec.resources.requests")), faults);
}

int limit_ranger_validate(Admitter *admitter, Admission *admission, Error *err)
{
    bool claim = admission_is(admission, OPERATION_CREATE, &res_persistentvolumeclaims, NULL) ||
                 admission_is(admission, OPERATION_UPDATE, &res_persistentvolumeclaims, NULL);
    if (!claim && !sets_pod_resources(admission))
        return 0;
    FOR_EACH (range, ranges_for(admitter, admission)) {
        StrList faults = { 0 };
        DOC_EACH (item, range, "spec.limits")
            (claim ? check_claim : check_pod)(item, admission->object, &faults);
        if (faults.len)
            return admission_forbid(admission, err, faults.len > 1 ? "[%s]" : "%s", str_join(faults, ", "));
    }
    return 0;
}
