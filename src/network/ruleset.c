/* Tracks which units are wanted and which are in the kernel, and runs `nft` on the difference. */
#include "network/ruleset.h"

#include "base/fs.h"
#include "base/process.h"
#include "network/conntrack.h"
#include "network/netns.h"

#include <sys/mman.h>

/* Without root, `nft` cannot enlarge its socket's buffer, so a batch has to stay small. */
#define BATCH_BYTES (48 * KIB)
#define NFT_TIMEOUT MINUTE

typedef struct {
    GPtrArray *owners; /* of Owner, the one that has it first */
    Doc *installed;
} Unit;

typedef struct {
    Doc *units;
} Owner;

struct Ruleset {
    int netns;
    char *program, *fixed;
    bool inherited, installed;
    GHashTable *owners, *units, *changed; /* by name; the last is a set */
};

static void unit_free(void *data)
{
    Unit *unit = data;
    g_ptr_array_unref(unit->owners);
    doc_unref(unit->installed);
    g_free(unit);
}

static void owner_free(void *data)
{
    doc_unref(((Owner *)data)->units);
    g_free(data);
}

int ruleset_new(int netns, const char *fixed, bool inherited, Ruleset **ret, Error *err)
{
    const char *program = NULL;
    if (program_find("nft", "nftables", &program, err) < 0)
        return -1;
    *ret = g_new(Ruleset, 1);
    **ret = (Ruleset){
        .netns = netns,
        .program = g_strdup(program),
        .fixed = g_strdup(fixed),
        .inherited = inherited,
        .owners = str_table_new(owner_free),
        .units = str_table_new(unit_free),
        .changed = str_table_new(NULL),
    };
    return 0;
}

void ruleset_free(Ruleset *ruleset)
{
    if (!ruleset)
        return;
    g_hash_table_unref(ruleset->changed);
    g_hash_table_unref(ruleset->units);
    g_hash_table_unref(ruleset->owners);
    g_free(ruleset->fixed);
    g_free(ruleset->program);
    g_free(ruleset);
}

/* The unit of this name, marked as changed. */
static Unit *touch(Ruleset *ruleset, const char *name)
{
    Unit *unit = g_hash_table_lookup(ruleset->units, name);
    if (!unit) {
        unit = g_new0(Unit, 1);
        unit->owners = g_ptr_array_new();
        g_hash_table_insert(ruleset->units, g_strdup(name), unit);
    }
    g_hash_table_add(ruleset->changed, g_strdup(name));
    return unit;
}

bool ruleset_want(Ruleset *ruleset, const char *name, const Doc *units)
{
    Owner *owner = g_hash_table_lookup(ruleset->owners, name);
    if (!owner) {
        owner = g_new0(Owner, 1);
        g_hash_table_insert(ruleset->owners, g_strdup(name), owner);
    }
    DOC_EACH_MEMBER (old, owner->units, "")
        if (!doc_member(units, old->key->text))
            g_ptr_array_remove(touch(ruleset, old->key->text)->owners, owner);
    DOC_EACH_MEMBER (wanted, units, "") {
        const Doc *old = doc_member(owner->units, wanted->key->text);
        if (!old)
            g_ptr_array_add(touch(ruleset, wanted->key->text)->owners, owner);
        else if (!doc_equal(old, wanted->value))
            touch(ruleset, wanted->key->text);
    }
    doc_assign(&owner->units, units);
    if (!doc_len(units, ""))
        g_hash_table_remove(ruleset->owners, name);
    return g_hash_table_size(ruleset->changed) > 0;
}

static int run_nft(Ruleset *ruleset, Bytes script, Error *err)
{
    AUTO_FD int input = memfd_create("rules", MFD_CLOEXEC);
    AUTO_FD int output = memfd_create("nft", MFD_CLOEXEC);
    if (input < 0 || output < 0 || fd_write_all(input, script, NULL) < 0 || lseek(input, 0, SEEK_SET) < 0)
        return error_errno(err, "write rules for nft");
    log_debug("nft: %s", script.data);

    if (netns_enter(ruleset->netns, err) < 0)
        return -1;
    ProcessSpec spec = { STRINGS(ruleset->program, "-f", "/dev/stdin"), .fds = (int[]){ input, -1, output },
                         .fd_count = 3 };
    AUTO_FD int process = process_start(&spec, NULL, err);
    netns_leave();
    if (process < 0)
        return -1;
    int status = process_wait(process, NFT_TIMEOUT, err);
    if (status < 0)
        process_kill(process);
    if (status <= 0)
        return status;
    char said[512] = "";
    ssize_t len = pread(output, said, sizeof(said) - 1, 0);
    return error_set(err, REASON_INTERNAL,
                     "nft failed, so the kernel may lack nf_tables, nft_nat or nft_reject: %s",
                     len > 0 ? str_trim(said) : "it gave no reason");
}

/* What one commit is to do. Each step is whole, so a batch may end after any. */
typedef struct {
    StrList first, middle, last;
    MemberList udp;
} Plan;

/* Listing flows takes the kernel milliseconds, so we ask only if some may be stale: a backend has gone, or
 * the frontend is new and until now let packets pass. */
static bool strands_flows(const Doc *old, const Doc *wanted)
{
    if (!old)
        return !doc_bool(wanted, "udp.guarded");
    g_autoptr(GHashTable) kept = str_table_new(NULL);
    STR_EACH (backend, doc_strings(wanted, "udp.backends"))
        g_hash_table_add(kept, g_strdup(backend));
    STR_EACH (backend, doc_strings(old, "udp.backends"))
        if (!g_hash_table_contains(kept, backend))
            return true;
    return false;
}

static void plan_unit(Ruleset *ruleset, const char *name, Plan *plan)
{
    Unit *unit = g_hash_table_lookup(ruleset->units, name);
    const Doc *old = doc_hold(unit->installed);
    const Doc *wanted = unit->owners->len ? doc_member(((Owner *)unit->owners->pdata[0])->units, name) : NULL;
    const Doc *either = doc_hold(wanted ? wanted : old);
    if (old != wanted) {
        StrList *steps = !doc_bool(either, "shared") ? &plan->middle : wanted ? &plan->first : &plan->last;
        str_list_add(steps, str_cat(doc_str(old, "remove"), doc_str(wanted, "add")));
        if (doc_has(either, "udp") && ruleset->inherited &&
            (!ruleset->installed || strands_flows(old, wanted)))
            member_list_add(&plan->udp, doc_str(either, "udp.frontend"),
                            doc_of_list(doc_items(wanted, "udp.backends")));
    }
    doc_assign(&unit->installed, wanted);
    if (!wanted)
        g_hash_table_remove(ruleset->units, name);
}

static Plan make_plan(Ruleset *ruleset)
{
    Plan plan = { 0 };
    GHashTableIter each;
    void *name, *unit;
    if (!ruleset->installed) {
        if (ruleset->inherited)
            str_list_add(&plan.first, "add table " TABLE "\ndelete table " TABLE "\n");
        str_list_add(&plan.first, ruleset->fixed);
        for (g_hash_table_iter_init(&each, ruleset->units); g_hash_table_iter_next(&each, &name, &unit);) {
            doc_assign(&((Unit *)unit)->installed, NULL);
            g_hash_table_add(ruleset->changed, g_strdup(name));
        }
    }
    for (g_hash_table_iter_init(&each, ruleset->changed); g_hash_table_iter_next(&each, &name, NULL);)
        plan_unit(ruleset, name, &plan);
    g_hash_table_remove_all(ruleset->changed);
    return plan;
}

int ruleset_commit(Ruleset *ruleset, Error *err)
{
    Plan plan = make_plan(ruleset);
    StrList steps = plan.first;
    STR_EACH (step, plan.middle)
        str_list_add(&steps, step);
    STR_EACH (step, plan.last)
        str_list_add(&steps, step);

    ruleset->inherited = true;
    ruleset->installed = false;
    GString *batch = scratch_buffer();
    for (size_t i = 0; i < steps.len; i++) {
        g_string_append(batch, steps.items[i]);
        if (batch->len < BATCH_BYTES && i + 1 < steps.len)
            continue;
        if (run_nft(ruleset, bytes_in(batch), err) < 0)
            return -1;
        g_string_truncate(batch, 0);
    }
    ruleset->installed = true;

    g_auto(Error) failure = { 0 };
    StaleFlows stale = { ruleset->netns, doc_of_members(plan.udp) };
    if (plan.udp.len && fiber_offload(conntrack_forget, &stale, &failure) < 0)
        log_warn("UDP clients may keep an old backend: %s", failure.message);
    return 0;
}
