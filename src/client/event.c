/* Recording Events. Three things keep them few, as upstream: a repeat only raises the count of the first;
 * past ten messages for one reason they merge into one Event; and each source has a budget for each object.
 * The memory for all three is one table that forgets what was used longest ago. */
#include "client/connection.h"
#include "client/queue.h"

#define MAX_NOTES 4096
#define NOTE_LIFETIME HOUR
#define WRITERS 32

#define BURST 25
#define REFILL (5 * MINUTE)
#define MAX_SIMILAR 10
#define SIMILAR_WINDOW (10 * MINUTE)

typedef struct {
    char *id;
    Duration used;
    GList link;

    Duration budget_full_at; /* of a source and an object */
    size_t similar;          /* of a reason: how many messages it has had */
    Doc *event;              /* of a message */
    const char *manager;
    bool stored, unsent;
} Note;

struct Recorder {
    Queue *queue;
    GHashTable *notes;
    GQueue by_use;
};

static void note_free(void *note)
{
    doc_unref(((Note *)note)->event);
    g_free(note);
}

static Note *note_for(Recorder *recorder, const char *id)
{
    Note *note = g_hash_table_lookup(recorder->notes, id);
    if (note) {
        g_queue_unlink(&recorder->by_use, &note->link);
    } else {
        note = g_new(Note, 1);
        *note = (Note){ g_strdup(id), .link = { note } };
        g_hash_table_insert(recorder->notes, note->id, note);
    }
    g_queue_push_tail_link(&recorder->by_use, &note->link);
    return note;
}

static void forget_old_notes(Recorder *recorder, Duration now)
{
    for (Note *note; (note = g_queue_peek_head(&recorder->by_use));) {
        size_t limit = note->unsent ? 8 * MAX_NOTES : MAX_NOTES;
        if (recorder->by_use.length <= limit && now - note->used < NOTE_LIFETIME)
            return;
        g_queue_unlink(&recorder->by_use, &note->link);
        g_hash_table_remove(recorder->notes, note->id);
    }
}

static int send_event(const Client *client, const Doc *event, bool stored, Error *err)
{
    const Doc *patch = doc_build("{count:%p, lastTimestamp:%p, message:%p}", doc_get(event, "count"),
                                 doc_get(event, "lastTimestamp"), doc_get(event, "message"));
    Request request = { VERB_PATCH, &res_events, .ns = meta_namespace(event), .name = meta_name(event),
                        .body = patch };
    if (stored && client_call(client, &request, NULL, err) == 0)
        return 0;
    return stored && error_ignore(err, REASON_NOT_FOUND) < 0
               ? -1
               : client_create(client, &res_events, event, NULL, err);
}

static int write_event(Reconcile *rc, Error *err)
{
    Note *note = g_hash_table_lookup(((Recorder *)rc->data)->notes, rc->key);
    if (!note || !note->event)
        return 0;
    Client client = { rc->client->connection, note->manager };
    bool stored = note->stored;
    note->stored = true;
    note->unsent = false;
    if (send_event(&client, doc_hold(note->event), stored, err) == 0)
        return 0;
    /* A refusal, as in a namespace that is going, would only come again. */
    bool passing = err->reason == REASON_INTERNAL || err->reason >= REASON_TOO_MANY_REQUESTS;
    return passing ? -1 : 0;
}

static Recorder *recorder_of(Connection *connection)
{
    if (!connection->recorder) {
        Recorder *recorder = connection->recorder = g_new0(Recorder, 1);
        recorder->notes = str_table_new(note_free);
        recorder->queue =
            queue_new(&(Client){ connection, .component = "events" }, WRITERS, write_event, recorder);
    }
    return connection->recorder;
}

void recorder_free(Recorder *recorder)
{
    if (!recorder)
        return;
    queue_free(recorder->queue);
    g_hash_table_unref(recorder->notes);
    g_free(recorder);
}

static const Doc *event_new(const Client *client, const Doc *reference, const char *type, const char *reason)
{
    /* The time in the name keeps Events in order, so no two may share one. */
    static Time last;
    last = MAX(clock_now(), last + 1);
    const char *name = strf("%.236s", doc_str(reference, "name"));
    name = strf("%s%s.%" PRIx64, name, str_ends(name, "-") || str_ends(name, ".") ? "0" : "", (uint64_t)last);
    return doc_build(
        "{apiVersion:'v1', firstTimestamp:%p, involvedObject:%p, kind:'Event', metadata:{name:%s, namespace:%s},"
        " reason:%s, reportingComponent:%s, reportingInstance:%s, source:{component:%s, host:%s}, type:%s}",
        doc_of_time(last), reference, name, str_or(doc_str(reference, "namespace"), "default"), reason,
        client->component, client->host, client->component, client->host, type);
}

static bool spend_budget(Note *budget, Duration now)
{
    budget->used = now;
    if (budget->budget_full_at - now > (BURST - 1) * REFILL)
        return false;
    budget->budget_full_at = MAX(budget->budget_full_at, now) + REFILL;
    return true;
}

/* Count a message under its reason. Has that had so many that they are to merge? */
static bool too_many_similar(Note *reason, bool new_message, Duration now)
{
    if (now - reason->used > SIMILAR_WINDOW)
        reason->similar = 0;
    reason->used = now;
    reason->similar += new_message;
    return reason->similar >= MAX_SIMILAR && new_message;
}

/* A short stand-in for a long key. */
static const char *digest(const char *text)
{
    return strf("%" PRIx64, hash_bytes(text, strlen(text)));
}

void event_record(const Client *client, const Doc *object, const char *field_path, const char *type,
                  const char *reason, const char *message)
{
    SCRATCH_SCOPE;
    Recorder *recorder = recorder_of(client->connection);
    Duration now = clock_monotonic();
    forget_old_notes(recorder, now);
    const char *source_id = digest(
        strf("%s %s %s %s %s", client->component, client->host, meta_key(object), meta_uid(object), type));
    const char *reason_id = str_cat(source_id, " ", reason);
    const char *id = str_cat(reason_id, " ", digest(str_cat(str_or(field_path, ""), " ", message)));
    if (too_many_similar(note_for(recorder, reason_id), !g_hash_table_contains(recorder->notes, id), now)) {
        id = reason_id;
        message = str_cat("(combined from similar events): ", message);
    }

    Note *note = note_for(recorder, id);
    const Doc *event = note->event;
    if (!event) {
        const Doc *reference = object_reference(object);
        doc_set_str(&reference, "fieldPath", str_or(field_path, NULL));
        event = event_new(client, reference, type, reason);
    }
    doc_overlay(&event, "",
                doc_build("{count:%ld, lastTimestamp:%p, message:%s}", doc_int(event, "count") + 1,
                          doc_of_time(clock_now()), message));
    doc_assign(&note->event, event);
    note->used = now;
    note->manager = g_intern_string(client->manager);
    if (spend_budget(note_for(recorder, source_id), now)) {
        note->unsent = true;
        queue_add(recorder->queue, id);
    }
}

void event_normal(const Client *client, const Doc *object, const char *reason, const char *format, ...)
{
    event_record(client, object, NULL, "Normal", reason, STR_FORMAT_ARGS(format));
}

void event_warning(const Client *client, const Doc *object, const char *reason, const char *format, ...)
{
    event_record(client, object, NULL, "Warning", reason, STR_FORMAT_ARGS(format));
}
