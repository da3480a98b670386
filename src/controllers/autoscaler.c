/* HorizontalPodAutoscalers. Metrics have no events, so this is the one controller that runs at intervals, and
 * only while there is an autoscaler. Its note is a list of {at, proposed, change}: the recent past, over
 * which proposals are steadied and the rate of change is limited. */
#include "controllers/autoscaler.h"

#include "controllers/scale.h"

#define PERIOD (15 * SECOND)
#define MEMORY HOUR /* the longest window that a behaviour may have */
#define DEFAULT_DOWN_WINDOW 300

typedef struct {
    Reconcile *rc;
    const Doc *autoscaler; /* its status is edited here */
    DocList past;
    int64_t current;
} Scaling;

static void say(Scaling *s, const char *type, bool truth, const char *reason, const char *message)
{
    condition_set(&s->autoscaler, condition_new(type, truth ? "True" : "False", reason, message));
}

static void complain(Scaling *s, const char *type, const char *reason, const char *what, const Error *err)
{
    event_warning(s->rc->client, s->autoscaler, reason, "%s", err->message);
    say(s, type, false, reason, str_cat(what, ": ", err->message));
}

static bool within(const Doc *entry, int64_t seconds)
{
    return doc_int(entry, "at") > clock_now() - seconds * SECOND;
}

/* The largest that any metric calls for. While one cannot be read, the others may only scale up. */
static bool propose(Scaling *s, const Doc *scale, Proposal *best)
{
    DocList statuses = { 0 };
    bool failed = false;
    DOC_EACH (metric, s->autoscaler, "spec.metrics") {
        g_auto(Error) err = { 0 };
        Proposal proposal = { .status = doc_build("{type:''}") };
        if (autoscaler_propose(s->rc->client, s->autoscaler, metric, scale, &proposal, &err) < 0) {
            complain(s, "ScalingActive", strf("FailedGet%sMetric", doc_str(metric, "type")),
                     "the HPA was unable to compute the replica count", &err);
            failed = true;
        } else if (!best->name || proposal.replicas > best->replicas) {
            *best = proposal;
        }
        doc_list_add(&statuses, proposal.status);
    }
    doc_set_list(&s->autoscaler, "status.currentMetrics", statuses);
    if (!best->name || (failed && best->replicas < s->current))
        return false;
    say(s, "ScalingActive", true, "ValidMetricFound",
        str_cat("the HPA was able to successfully calculate a replica count from ", best->name));
    return true;
}

static int64_t steadied(Scaling *s, int64_t proposed)
{
    const Doc *behavior = doc_get(s->autoscaler, "spec.behavior");
    int64_t lowest = proposed, highest = proposed;
    FOR_EACH (entry, s->past) {
        if (doc_has(entry, "proposed") &&
            within(entry, doc_int(behavior, "scaleUp.stabilizationWindowSeconds")))
            lowest = MIN(lowest, doc_int(entry, "proposed"));
        if (within(entry, doc_int_or(behavior, "scaleDown.stabilizationWindowSeconds", DEFAULT_DOWN_WINDOW)))
            highest = MAX(highest, doc_int(entry, "proposed"));
    }
    doc_list_add(&s->past, doc_build("{at:%ld, proposed:%ld}", clock_now(), proposed));
    int64_t result = CLAMP(s->current, lowest, highest);
    if (result == proposed)
        say(s, "AbleToScale", true, "ReadyForNewScale", "recommended size matches current size");
    else if (result > proposed)
        say(s, "AbleToScale", true, "ScaleDownStabilized",
            "recent recommendations were higher than current one, applying the highest recent recommendation");
    else
        say(s, "AbleToScale", true, "ScaleUpStabilized",
            "recent recommendations were lower than current one, applying the lowest recent recommendation");
    return result;
}

/* The most replicas that may be added now, or removed. */
static int64_t allowed_step(const Scaling *s, bool up)
{
    const Doc *rules = doc_get(s->autoscaler, up ? "spec.behavior.scaleUp" : "spec.behavior.scaleDown");
    if (!rules)
        return up ? MAX(2 * s->current, 4) - s->current : s->current;
    if (doc_is(rules, "selectPolicy", "Disabled"))
        return 0;
    int64_t chosen = 0;
    DOC_EACH (policy, rules, "policies") {
        int64_t moved = 0, step = doc_int(policy, "value");
        FOR_EACH (entry, s->past)
            moved += within(entry, doc_int(policy, "periodSeconds")) ? doc_int(entry, "change") : 0;
        if (doc_is(policy, "type", "Percent"))
            step = ((s->current - moved) * step + 99) / 100;
        step -= up ? moved : -moved;
        chosen = !policy_index                          ? step
                 : doc_is(rules, "selectPolicy", "Min") ? MIN(chosen, step)
                                                        : MAX(chosen, step);
    }
    return MAX(chosen, 0);
}

static int64_t limited(Scaling *s, int64_t wanted, int64_t least, int64_t most)
{
    int64_t ceiling = MIN(most, s->current + allowed_step(s, true)),
            bottom = MAX(least, s->current - allowed_step(s, false));
    if (wanted > ceiling && ceiling == most)
        say(s, "ScalingLimited", true, "TooManyReplicas",
            "the desired replica count is more than the maximum replica count");
    else if (wanted > ceiling)
        say(s, "ScalingLimited", true, "ScaleUpLimit",
            "the desired replica count is increasing faster than the maximum scale rate");
    else if (wanted < bottom && bottom == least)
        say(s, "ScalingLimited", true, "TooFewReplicas",
            "the desired replica count is less than the minimum replica count");
    else if (wanted < bottom)
        say(s, "ScalingLimited", true, "ScaleDownLimit",
            "the desired replica count is decreasing faster than the maximum scale rate");
    else
        say(s, "ScalingLimited", false, "DesiredWithinRange",
            "the desired count is within the acceptable range");
    return CLAMP(wanted, bottom, ceiling);
}

/* Returns the size that the target should have, and why. */
static int64_t choose(Scaling *s, const Doc *scale, const char **ret_why)
{
    int64_t least = doc_int_or(s->autoscaler, "spec.minReplicas", 1),
            most = doc_int(s->autoscaler, "spec.maxReplicas");
    Proposal best = { 0 };
    if (!s->current) {
        say(s, "ScalingActive", false, "ScalingDisabled",
            "scaling is disabled since the replica count of the target is zero");
    } else if (s->current > most || s->current < least) {
        *ret_why = s->current > most ? "Current number of replicas above Spec.MaxReplicas"
                                     : "Current number of replicas below Spec.MinReplicas";
        return CLAMP(s->current, least, most);
    } else if (!doc_len(scale, "status.selector")) {
        say(s, "ScalingActive", false, "InvalidSelector", "the HPA target's scale is missing a selector");
    } else if (propose(s, scale, &best)) {
        *ret_why =
            best.replicas > s->current ? str_cat(best.name, " above target") : "All metrics below target";
        return limited(s, steadied(s, best.replicas), least, most);
    }
    return s->current;
}

static void autoscale(Scaling *s)
{
    g_auto(Error) err = { 0 };
    const Client *client = s->rc->client;
    const char *ns = meta_namespace(s->autoscaler), *why = "";
    const Resource *resource;
    const Doc *scale;
    if (scale_get(client, ns, doc_get(s->autoscaler, "spec.scaleTargetRef"), &resource, &scale, &err) < 0) {
        complain(s, "AbleToScale", "FailedGetScale",
                 "the HPA controller was unable to get the target's current scale", &err);
        return;
    }
    say(s, "AbleToScale", true, "SucceededGetScale",
        "the HPA controller was able to get the target's current scale");
    s->current = doc_int(scale, "spec.replicas");
    if (!s->past.len) /* so that a restart does not scale down at once */
        doc_list_add(&s->past, doc_build("{at:%ld, proposed:%ld}", clock_now(), s->current));
    int64_t desired = choose(s, scale, &why);
    doc_overlay(&s->autoscaler, "status",
                doc_build("{currentReplicas:%ld, desiredReplicas:%ld}", s->current, desired));
    if (desired == s->current)
        return;

    doc_set_int(&scale, "spec.replicas", desired);
    if (client_call(client, &(Request){ VERB_UPDATE, resource, "scale", ns, meta_name(scale), scale }, NULL,
                    &err) < 0) {
        complain(s, "AbleToScale", "FailedUpdateScale",
                 "the HPA controller was unable to update the target scale", &err);
        return;
    }
    say(s, "AbleToScale", true, "SucceededRescale",
        strf("the HPA controller was able to update the target scale to %" PRId64, desired));
    event_normal(client, s->autoscaler, "SuccessfulRescale", "New size: %" PRId64 "; reason: %s", desired,
                 why);
    doc_set(&s->autoscaler, "status.lastScaleTime", doc_of_time(clock_now()));
    doc_list_add(&s->past, doc_build("{at:%ld, change:%ld}", clock_now(), desired - s->current));
}

static int autoscaler_reconcile(Reconcile *rc, const Doc *autoscaler, Error *err)
{
    Scaling s = { rc, autoscaler };
    DOC_EACH (entry, reconcile_note(rc), "")
        if (within(entry, MEMORY / SECOND))
            doc_list_add(&s.past, entry);
    autoscale(&s);
    reconcile_set_note(rc, doc_of_list(s.past));
    reconcile_at(rc, clock_now() + PERIOD);
    return client_update_status(rc->client, &res_horizontalpodautoscalers, autoscaler, s.autoscaler, err);
}

static void autoscaler_changed(Controller *c, const Doc *old, const Doc *autoscaler)
{
    if (changed_at(old, autoscaler, "spec"))
        watch_same_key(c, old, autoscaler);
}

const ControllerType controller_autoscaler = {
    .name = "horizontal-pod-autoscaler",
    .resource = &res_horizontalpodautoscalers,
    .changed = autoscaler_changed,
    .watches = WATCHES({ &res_pods }),
    .reconcile = autoscaler_reconcile,
};
