/* Admission webhooks. Mutating ones run in turn, in the order of their configurations' names, each seeing
 * what the last left; validating ones run all at once. A webhook's refusal is final. Failing to get a proper
 * answer from it is up to its failurePolicy. */
#include "admission/match.h"
#include "doc/json.h"
#include "patch/patch.h"
#include "schema/schema.h"

enum {
    MAX_BLAMED_PATHS = 8
};

typedef struct {
    const Doc *webhook;
    bool ran;
    bool outdated; /* the object has changed since it ran */
} Turn;

/* What the mutating phase remembers, as admission->notes. */
typedef struct {
    Turn *turns;
    size_t count;
    DocList changes;   /* {webhook, before, after} */
    const Doc *result; /* the object at the end of the first pass */
} Mutations;

/* One webhook that is to be called, and with what. */
typedef struct {
    const Doc *webhook;
    const Kind *kind;
    CelReview review;
} Invocation;

static DocList webhooks_for(Admitter *admitter, const Admission *admission, const Resource *configurations)
{
    DocList webhooks = { 0 };
    if (!admission_configures_admission(admission))
        FOR_EACH (configuration, store_list(admitter->config.store, configurations, NULL))
            doc_list_extend(&webhooks, doc_items(configuration, "webhooks"));
    return webhooks;
}

static bool fails_open(const Doc *webhook)
{
    return doc_is(webhook, "failurePolicy", "Ignore");
}

/* Returns 1 if the webhook wants this request, and 0 if not. */
static int select_webhook(Admitter *admitter, const Admission *admission, const Doc *webhook, Invocation *ret,
                          Error *err)
{
    *ret = (Invocation){ webhook, match_rules(admission, doc_items(webhook, "rules"),
                                              doc_str(webhook, "matchPolicy")) };
    if (!ret->kind || !match_selectors(admitter, admission, webhook))
        return 0;
    if (admission_review(admitter, admission, ret->kind, &ret->review, err) < 0)
        return -1;
    if (!doc_len(webhook, "matchConditions"))
        return 1;
    g_auto(Error) failure = { 0 };
    int matched = cel_conditions_match(doc_get(webhook, "matchConditions"), &ret->review, &failure);
    if (matched >= 0)
        return matched;
    return fails_open(webhook)
               ? 0
               : error_forbidden(err, admission->kind->resource, admission->name, "%s", failure.message);
}

static const char *review_version(const Doc *webhook)
{
    STR_EACH (version, doc_strings(webhook, "admissionReviewVersions"))
        if (str_in(version, "v1", "v1beta1"))
            return version;
    return "v1";
}

/* What is wrong with the reply, or NULL. Version v1beta1 demanded only that there be a response. */
static const char *reply_fault(const Doc *review, const Doc *reply, bool mutating)
{
    const Doc *response = doc_get(reply, "response");
    if (doc_type(response) != DOC_OBJECT)
        return "webhook response was absent";
    if (!doc_is(review, "apiVersion", "admission.k8s.io/v1"))
        return NULL;
    if (!doc_is(response, "uid", doc_str(review, "request.uid")))
        return strf("expected response.uid=%s, got %s", str_quote(doc_str(review, "request.uid")),
                    str_quote(doc_str(response, "uid")));
    if (!doc_same(review, reply, "apiVersion") || !doc_same(review, reply, "kind"))
        return strf("expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview, got %s, Kind=%s",
                    str_or(doc_str(reply, "apiVersion"), "/"), doc_str(reply, "kind"));
    bool patch = doc_len(response, "patch"), type = doc_has(response, "patchType");
    if (!mutating && (patch || type))
        return strf("validating webhook may not return response.%s", patch ? "patch" : "patchType");
    if (patch != type)
        return patch ? "webhook returned response.patch but not response.patchType"
                     : "webhook returned response.patchType but not response.patch";
    return patch && !doc_is(response, "patchType", "JSONPatch")
               ? strf("unsupported patch type %s", str_quote(doc_str(response, "patchType")))
               : NULL;
}

/* Gives the response, with its patch decoded. */
static int exchange(Admitter *admitter, const Invocation *invocation, bool mutating, const Doc **ret,
                    Error *err)
{
    const Doc *webhook = invocation->webhook, *request = invocation->review.request, *reply, *patch = NULL;
    doc_set_str(&request, "uid", random_uuid());
    const Doc *review = doc_build("{apiVersion:%s, kind:'AdmissionReview', request:%p}",
                                  str_cat("admission.k8s.io/", review_version(webhook)), request);
    if (webhook_call(admitter->caller, doc_get(webhook, "clientConfig"), review,
                     duration_seconds(doc_int(webhook, "timeoutSeconds")), &reply, err) < 0)
        return error_wrap(err, "failed to call webhook");
    const char *fault = reply_fault(review, reply, mutating);
    if (fault)
        return error_set(err, REASON_INTERNAL, "received invalid webhook response: %s", fault);

    const Doc *response = doc_get(reply, "response");
    Bytes text;
    if (mutating && doc_bool(response, "allowed") && doc_len(response, "patch") &&
        (!base64_decode(doc_str(response, "patch"), &text) || json_parse(text, &patch, NULL) < 0 ||
         (doc_type(patch) != DOC_ARRAY && doc_type(patch) != DOC_NULL)))
        return error_set(err, REASON_INTERNAL,
                         "received undecodable patch in webhook response: not a JSON Patch in base64");
    doc_set(&response, "patch", patch);
    *ret = response;
    return 0;
}

static int refusal(const char *name, const Doc *given, Error *err)
{
    const char *why = str_or(doc_str(given, "message"), doc_str(given, "reason"));
    const char *message = strf("admission webhook %s denied the request%s%s", str_quote(name),
                               *why ? ": " : " without explanation", why);
    int64_t code =
        doc_int(given, "code") >= 400 && doc_int(given, "code") < 600 ? doc_int(given, "code") : 400;
    error_set(err, REASON_FORBIDDEN, "%s", message);
    return error_with_status(err,
                             doc_build("{code:%ld, reason:%s, details:%p}", code, doc_str(given, "reason"),
                                       doc_len(given, "details") ? doc_get(given, "details") : NULL));
}

/* Gives the webhook's patch, or NULL. */
static int consult(Admitter *admitter, Admission *admission, const Invocation *invocation, bool mutating,
                   const Doc **ret_patch, Error *err)
{
    const char *name = doc_str(invocation->webhook, "name");
    const Doc *response = NULL;
    g_auto(Error) failure = { 0 };
    *ret_patch = NULL;
    if (exchange(admitter, invocation, mutating, &response, &failure) < 0) {
        if (!fails_open(invocation->webhook) || failure.reason == REASON_CANCELLED)
            return error_internal(err, "failed calling webhook %s: %s", str_quote(name), failure.message);
        log_warn("ignoring the failure of webhook %s: %s", name, failure.message);
        return 0;
    }
    STR_EACH (warning, doc_strings(response, "warnings"))
        request_warn(admission->request, "%s", warning);
    if (!doc_bool(response, "allowed"))
        return refusal(name, doc_get(response, "status"), err);
    *ret_patch = doc_get(response, "patch");
    return 0;
}

/* The patched object is decoded and defaulted, as a client's would be. */
static int apply_patch(Admission *admission, const Invocation *invocation, const Doc *patch, Error *err)
{
    const Doc *before = invocation->review.object, *object;
    const char *name = str_quote(doc_str(invocation->webhook, "name"));
    if (!before)
        return error_internal(
            err,
            "admission webhook %s attempted to modify the object, which is not supported for this operation",
            name);
    bool own_kind = doc_is(before, "kind", invocation->kind->resource->kind);
    const Schema *schema = own_kind ? kind_schema(invocation->kind)
                                    : schema_find(doc_str(before, "apiVersion"), doc_str(before, "kind"));
    if (patch_json(before, patch, &object, err) < 0)
        return error_internal(err, "%s", err->message);
    if (doc_too_deep(object) || !doc_same(before, object, "apiVersion") || !doc_same(before, object, "kind"))
        return error_internal(
            err, "admission webhook %s changed the type of the object, or nested it too deeply", name);
    if (schema && schema_decode(schema, &object, NULL, NULL, err) < 0)
        return error_internal(err, "%s", err->message);
    if (own_kind)
        kind_default(invocation->kind, &object);
    if (admission_convert(invocation->kind, admission->kind, &object, err) < 0)
        return error_internal(err, "%s", err->message);
    admission->object = object;
    return 0;
}

static void outdate_turns(Mutations *mutations)
{
    for (size_t i = 0; i < mutations->count; i++)
        mutations->turns[i].outdated = mutations->turns[i].ran;
}

static int take_turn(Admitter *admitter, Admission *admission, Turn *turn, Error *err)
{
    Mutations *mutations = admission->notes;
    const Doc *before = admission->object, *patch;
    Invocation invocation;
    int wanted = select_webhook(admitter, admission, turn->webhook, &invocation, err);
    if (wanted <= 0)
        return wanted;
    if (consult(admitter, admission, &invocation, true, &patch, err) < 0 ||
        (doc_len(patch, "") && apply_patch(admission, &invocation, patch, err) < 0))
        return -1;
    if (!doc_equal(before, admission->object)) {
        doc_list_add(&mutations->changes,
                     doc_build("{webhook:%s, before:%p, after:%p}", doc_str(turn->webhook, "name"), before,
                               admission->object));
        outdate_turns(mutations);
    }
    turn->ran = true;
    return 0;
}

int webhooks_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    Mutations *mutations = admission->notes;
    bool again = mutations;
    if (!again) {
        DocList webhooks = webhooks_for(admitter, admission, &res_mutatingwebhookconfigurations);
        if (!webhooks.len)
            return 0;
        admission->notes = mutations = scratch_new(Mutations, 1);
        *mutations = (Mutations){ scratch_new(Turn, webhooks.len), webhooks.len };
        FOR_EACH (webhook, webhooks)
            mutations->turns[webhook_index].webhook = webhook;
    } else if (!doc_equal(mutations->result, admission->object)) {
        outdate_turns(mutations); /* a built-in plugin changed it */
    }

    for (Turn *turn = mutations->turns; turn < mutations->turns + mutations->count; turn++) {
        bool due = !again || (turn->outdated && doc_is(turn->webhook, "reinvocationPolicy", "IfNeeded"));
        if (due && take_turn(admitter, admission, turn, err) < 0)
            return -1;
    }
    mutations->result = admission->object;
    return 0;
}

bool webhooks_want_second_pass(const Admission *admission)
{
    return admission_before_webhooks(admission);
}

typedef struct {
    Admitter *admitter;
    Admission *admission;
    Invocation *invocations;
} Validation;

static int validate_one(size_t index, void *data, Error *err)
{
    const Validation *v = data;
    const Doc *patch;
    return consult(v->admitter, v->admission, &v->invocations[index], false, &patch, err);
}

int webhooks_validate(Admitter *admitter, Admission *admission, Error *err)
{
    DocList webhooks = webhooks_for(admitter, admission, &res_validatingwebhookconfigurations);
    Validation validation = { admitter, admission, scratch_new(Invocation, webhooks.len) };
    size_t count = 0;
    FOR_EACH (webhook, webhooks) {
        int wanted = select_webhook(admitter, admission, webhook, &validation.invocations[count], err);
        if (wanted < 0)
            return -1;
        count += (size_t)wanted;
    }
    return count ? fiber_parallel(count, validate_one, &validation, err) : 0;
}

/* ---- Saying who made an object invalid ---- */

const Doc *admission_before_webhooks(const Admission *admission)
{
    const Mutations *mutations = admission->notes;
    return mutations && mutations->changes.len ? doc_get(mutations->changes.items[0], "before") : NULL;
}

static void list_changes(const char *path, const Doc *before, const Doc *after, StrList *changes)
{
    if (changes->len > MAX_BLAMED_PATHS || doc_equal(before, after))
        return;
    if (doc_type(before) == DOC_OBJECT && doc_type(after) == DOC_OBJECT) {
        const Doc *either = before;
        doc_overlay(&either, "", after);
        DOC_EACH_MEMBER (member, either, "") {
            const char *key = member->key->text;
            list_changes(*path ? str_cat(path, ".", key) : key, doc_member(before, key),
                         doc_member(after, key), changes);
        }
    } else if (doc_type(before) == DOC_ARRAY && doc_type(after) == DOC_ARRAY) {
        for (size_t i = 0; i < MAX(before->len, after->len); i++)
            list_changes(strf("%s[%zu]", path, i), doc_at(before, i), doc_at(after, i), changes);
    } else {
        str_list_add(changes, str_cat(!after ? "removed " : !before ? "added " : "changed ", path));
    }
}

void admission_blame_webhooks(const Admission *admission)
{
    const Mutations *mutations = admission->notes;
    FOR_EACH (change, mutations->changes) {
        StrList changes = { 0 };
        list_changes("", doc_get(change, "before"), doc_get(change, "after"), &changes);
        if (changes.len > MAX_BLAMED_PATHS)
            changes.items[MAX_BLAMED_PATHS] = "and more";
        request_warn(admission->request,
                     "the object was valid until webhooks changed it: mutating webhook %s %s",
                     str_quote(doc_str(change, "webhook")), str_join(changes, ", "));
    }
}
