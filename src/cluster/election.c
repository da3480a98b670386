/* One fiber takes or renews the Lease, and another leads for as long as the last renewal holds; so a renewal
 * that hangs cannot keep us in the lead. No clocks are compared: a Lease has lapsed when we have seen it
 * unchanged for its duration. The leader gives up sooner than that. */
#include "cluster/election.h"

#include "base/group.h"

#define LEASE_NAME "coracle-controllers"
#define LEASE_SECONDS 8
#define TERM (6 * SECOND)
#define PERIOD SECOND

struct Election {
    Client client;
    char *identity;
    LeadHandler *handler;
    void *data;
    FiberGroup fibers;
    Cond changed;
    Duration lead_until;
    int64_t seen_revision;
    Duration seen_at;
};

static int get_lease(Election *election, const Doc **ret, Error *err)
{
    *ret = object_new(&res_leases, "kube-system", LEASE_NAME);
    if (client_get(&election->client, &res_leases, "kube-system", LEASE_NAME, ret, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    return 0;
}

static int try_to_lead(Election *election, Error *err)
{
    const Doc *lease;
    if (get_lease(election, &lease, err) < 0)
        return -1;
    Duration now = clock_monotonic();
    if (meta_revision(lease) != election->seen_revision) {
        election->seen_revision = meta_revision(lease);
        election->seen_at = now;
    }
    const char *holder = doc_str(lease, "spec.holderIdentity"), *stamp = time_format(clock_now(), 6);
    if (!str_eq(holder, election->identity)) {
        election->lead_until = 0;
        if (*holder && now - election->seen_at < LEASE_SECONDS * SECOND)
            return 0;
        doc_set(
            &lease, "spec",
            doc_build("{holderIdentity:%s, leaseDurationSeconds:%d, acquireTime:%s, leaseTransitions:%ld}",
                      election->identity, LEASE_SECONDS, stamp,
                      doc_int_or(lease, "spec.leaseTransitions", -1) + 1));
    }
    doc_set_str(&lease, "spec.renewTime", stamp);
    if ((meta_revision(lease) ? client_update : client_create)(&election->client, &res_leases, lease, NULL,
                                                               err) < 0)
        return -1;
    election->lead_until = now + TERM;
    return 0;
}

static void campaign(void *data)
{
    Election *election = data;
    do {
        SCRATCH_SCOPE;
        g_auto(Error) err = { 0 };
        if (try_to_lead(election, &err) < 0)
            log_debug("election: %s", err.message);
        cond_broadcast(&election->changed);
    } while (fiber_sleep(PERIOD, NULL) == 0);
}

static void rule(void *data)
{
    Election *election = data;
    for (bool leading = false; leading || !fiber_cancelled();) {
        SCRATCH_SCOPE;
        Duration left = fiber_cancelled() ? 0 : election->lead_until - clock_monotonic();
        if (leading == (left > 0)) {
            cond_wait(&election->changed, leading ? left : FOREVER, NULL);
            continue;
        }
        leading = !leading;
        log_info("this server %s the controllers and the scheduler", leading ? "now runs" : "no longer runs");
        election->handler(leading, election->data);
    }
}

Election *election_start(const Client *client, const char *name, LeadHandler *handler, void *data)
{
    Election *election = g_new(Election, 1);
    *election = (Election){ *client, g_strconcat(name, "_", random_uuid(), NULL), handler, data };
    fiber_group_start(&election->fibers, campaign, election);
    fiber_group_start(&election->fibers, rule, election);
    return election;
}

void election_stop(Election *election)
{
    if (!election)
        return;
    fiber_group_stop(&election->fibers);
    g_auto(Error) err = { 0 };
    const Doc *lease;
    if (election->lead_until > clock_monotonic() && get_lease(election, &lease, &err) == 0 &&
        doc_is(lease, "spec.holderIdentity", election->identity)) {
        doc_remove(&lease, "spec.holderIdentity");
        client_update(&election->client, &res_leases, lease, NULL, &err); /* or else it lapses */
    }
    g_free(election->identity);
    g_free(election);
}
