/* Fills a ClusterRole that has an aggregationRule with the rules of the roles that it selects. */
#include "controllers/controller.h"
#include "doc/json.h"
#include "object/selector.h"

static StrList index_aggregating(const Doc *role)
{
    static const char *const yes[] = { "yes", NULL };
    return str_list_of(doc_has(role, "aggregationRule") ? yes : NULL);
}

static int aggregation_reconcile(Reconcile *rc, const Doc *role, Error *err)
{
    if (!doc_has(role, "aggregationRule"))
        return 0;
    g_autoptr(GHashTable) seen = str_table_new(NULL);
    DocList rules = { 0 }, all = cached_list(rc->client, &res_clusterroles, NULL);
    DOC_EACH (selector, role, "aggregationRule.clusterRoleSelectors")
        FOR_EACH (source, all) {
            if (str_eq(meta_name(source), rc->key) || !selector_matches(selector, meta_labels(source)))
                continue;
            DOC_EACH (rule, source, "rules")
                if (g_hash_table_add(seen, g_strdup(json_text(rule))))
                    doc_list_add(&rules, rule);
        }
    if (doc_equal(doc_of_list(rules), doc_of_list(doc_items(role, "rules"))))
        return 0;
    /* With the uid, the apply cannot bring back a role that has just been deleted. */
    const Doc *body = object_new(&res_clusterroles, NULL, rc->key);
    doc_take(&body, role, "metadata.uid");
    doc_set(&body, "rules", doc_of_list(rules));
    Request request = { VERB_PATCH,
                        &res_clusterroles,
                        .name = rc->key,
                        .body = body,
                        .patch_type = PATCH_APPLY,
                        .force = true,
                        .field_manager = "clusterrole-aggregation-controller" };
    return client_call(rc->client, &request, NULL, err);
}

static void role_changed(Controller *c, const Doc *old, const Doc *role)
{
    if (doc_has(role, "aggregationRule"))
        controller_add(c, role);
    FOR_EACH (aggregate,
              informer_lookup(informer_for(&c->client, &res_clusterroles), index_aggregating, "yes"))
        DOC_EACH (selector, aggregate, "aggregationRule.clusterRoleSelectors")
            if ((old && selector_matches(selector, meta_labels(old))) ||
                (role && selector_matches(selector, meta_labels(role))))
                controller_add(c, aggregate);
}

const ControllerType controller_role_aggregation = {
    .name = "clusterrole-aggregation-controller",
    .resource = &res_clusterroles,
    .changed = role_changed,
    .reconcile = aggregation_reconcile,
};
