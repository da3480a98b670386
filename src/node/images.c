/* Getting a pod its images: the pull policy, pulls in the background, and their back-off. */
#include "doc/json.h"
#include "node/internal.h"

#define BACKOFF_FIRST (10 * SECOND)
#define BACKOFF_LONGEST (5 * MINUTE)
/* How long a failure shows as ErrImagePull before it shows as ImagePullBackOff. */
#define FAILURE_SHOWN (2 * SECOND)
/* Nothing tells us of an `image load`, so a pod that lacks its image looks again this often. */
#define LOOK_AGAIN (5 * SECOND)

/* One container's or volume's request for an image. */
typedef struct {
    Pod *pod;
    char *field_path, *reference;
    bool always;
    Task task;
    Backoff backoff;
    char *failure;     /* of the last pull */
    char *news;        /* the message of the Pulled Event */
    bool pulled, said; /* `said`: the Events of the present wait have been recorded */
} Pull;

ImageStore pod_images(const Pod *pod)
{
    ImageStore store = pod->node->config.images;
    store.holder = pod->uid;
    return store;
}

static void pull_free(void *data)
{
    Pull *pull = data;
    g_free(pull->field_path);
    g_free(pull->reference);
    g_free(pull->failure);
    g_free(pull->news);
    g_free(pull);
}

static const char *pull_key(const char *field_path, const char *reference)
{
    return str_cat(field_path, " ", reference);
}

static Pull *pull_for(Pod *pod, const char *field_path, const char *reference)
{
    if (!pod->pulls)
        pod->pulls = str_table_new(pull_free);
    Pull *pull = g_hash_table_lookup(pod->pulls, pull_key(field_path, reference));
    if (!pull) {
        pull = g_new(Pull, 1);
        *pull = (Pull){ .pod = pod, .field_path = g_strdup(field_path), .reference = g_strdup(reference) };
        g_hash_table_insert(pod->pulls, g_strdup(pull_key(field_path, reference)), pull);
    }
    return pull;
}

static void pull_event(const Pull *pull, const char *type, const char *reason, const char *message)
{
    event_record(pull->pod->node->client, pull->pod->object, pull->field_path, type, reason, message);
}

static void set_text(char **slot, const char *text)
{
    g_free(*slot);
    *slot = g_strdup(text);
}

static DocList credentials(Pod *pod)
{
    DocList found = { 0 };
    StrList missing = { 0 };
    DOC_EACH (reference, doc_hold(pod->object), "spec.imagePullSecrets") {
        const char *name = doc_str(reference, "name");
        const Doc *secret, *config;
        if (!*name)
            continue;
        if (pod_source(pod, &res_secrets, name, &secret, NULL) < 0) {
            str_list_add(&missing, name);
            continue;
        }
        const char *key =
            doc_is(secret, "type", "kubernetes.io/dockercfg") ? ".dockercfg" : ".dockerconfigjson";
        if (json_parse(doc_bytes(doc_member(source_data(secret, true), key), ""), &config, NULL) == 0)
            doc_list_add(&found, config);
    }
    if (missing.len)
        event_warning(
            pod->node->client, pod->object, "FailedToRetrieveImagePullSecret",
            "Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.",
            str_join(missing, ", "));
    return found;
}

/* Pods that want one image take turns, so that it is fetched once. */
static int fetch(Pull *pull, Image *ret, Duration *ret_began, Error *err)
{
    Node *node = pull->pod->node;
    if (node->config.offline)
        return error_set(err, REASON_UNAVAILABLE,
                         "the cluster is offline; give it the image with `coracle image load`");
    PullOptions options = { .credentials = credentials(pull->pod) };
    while (g_hash_table_contains(node->pulling, pull->reference)) {
        if (cond_wait(&node->changed, FOREVER, err) < 0)
            return -1;
    }
    g_hash_table_add(node->pulling, g_strdup(pull->reference));
    *ret_began = clock_monotonic();
    ImageStore store = pod_images(pull->pod);
    bool present = !pull->always && image_find(&store, pull->reference, ret, NULL) == 0;
    int result = present ? 0 : image_pull(&store, pull->reference, &options, ret, err);
    g_hash_table_remove(node->pulling, pull->reference);
    return result;
}

static const char *milliseconds_since(Duration start)
{
    return duration_format((clock_monotonic() - start) / MILLISECOND * MILLISECOND);
}

static void run_pull(void *data)
{
    Pull *pull = data;
    g_auto(Error) err = { 0 };
    const char *quoted = str_quote(pull->reference);
    Duration asked = clock_monotonic(), began = asked;
    Image image;
    pull_event(pull, "Normal", "Pulling", str_cat("Pulling image ", quoted));
    pull->pulled = fetch(pull, &image, &began, &err) == 0;
    if (pull->pulled) {
        set_text(&pull->news,
                 strf("Successfully pulled image %s in %s (%s including waiting). Image size: %" PRId64
                      " bytes.",
                      quoted, milliseconds_since(began), milliseconds_since(asked), image.size));
    } else if (!fiber_cancelled()) {
        pull_event(pull, "Warning", "Failed", strf("Failed to pull image %s: %s", quoted, err.message));
        pull_event(pull, "Warning", "Failed", "Error: ErrImagePull");
        set_text(&pull->failure, err.message);
        backoff_extend(&pull->backoff, BACKOFF_FIRST, BACKOFF_LONGEST);
        pull->said = false;
    }
}

/* Wait for `reason`, which is reported with an Event of this type and name the first time. */
static const Doc *refuse(Pull *pull, const char *reason, const char *type, const char *event,
                         const char *message, const char *detail)
{
    if (!pull->said) {
        pull_event(pull, type, event, message);
        pull_event(pull, "Warning", "Failed", str_cat("Error: ", reason));
    }
    pull->said = true;
    return doc_build("{reason:%s, message:%s}", reason, str_cat(message, detail));
}

static const Doc *await_pull(Pull *pull)
{
    Duration flips = pull->backoff.until - pull->backoff.delay + FAILURE_SHOWN;
    if (!pull->task.fiber && !backoff_holds(&pull->backoff, pull->pod))
        task_start(&pull->task, pull->pod, run_pull, pull);
    if (!pull->failure)
        return &doc_empty_object;
    if (clock_monotonic() < flips) {
        pod_wake_at(pull->pod, flips);
        return doc_build("{reason:'ErrImagePull', message:%s}", pull->failure);
    }
    return refuse(pull, "ImagePullBackOff", "Normal", "BackOff",
                  str_cat("Back-off pulling image ", str_quote(pull->reference)),
                  str_cat(": ErrImagePull: ", pull->failure));
}

const Doc *image_ensure(Pod *pod, const char *field_path, const char *reference, const char *policy,
                        Image *ret)
{
    g_auto(Error) err = { 0 };
    const NodeConfig *config = &pod->node->config;
    const char *quoted = str_quote(reference);
    ImageStore store = pod_images(pod);
    bool found = image_find(&store, reference, ret, &err) == 0;
    Pull *pull = pull_for(pod, field_path, reference);
    pull->always = str_eq(policy, "Always");
    if (pull->task.fiber)
        return await_pull(pull);
    if (found && pull->pulled)
        return NULL;
    if (found && (!pull->always || ret->loaded || config->offline)) {
        const char *why = !pull->always ? ""
                          : ret->loaded ? "; it was loaded with `coracle image load`, so it is not pulled"
                                        : "; the cluster is offline, so it is not pulled";
        set_text(&pull->news, strf("Container image %s already present on machine%s", quoted, why));
        return NULL;
    }

    if (err.reason == REASON_BAD_REQUEST)
        return refuse(pull, "InvalidImageName", "Warning", "InspectFailed",
                      strf("Failed to apply default image tag %s: %s", quoted, err.message), "");
    pod_wake_at(pod, clock_monotonic() + LOOK_AGAIN);
    if (!found && err.reason != REASON_NOT_FOUND)
        return refuse(pull, "ImageInspectError", "Warning", "InspectFailed",
                      strf("Failed to inspect image %s: %s", quoted, err.message), "");
    if (str_eq(policy, "Never"))
        return refuse(pull, "ErrImageNeverPull", "Warning", "ErrImageNeverPull",
                      strf("Container image %s is not present with pull policy of Never", quoted), "");
    return await_pull(pull);
}

void image_announce(Pod *pod, const char *field_path, const char *reference)
{
    const Pull *pull = pull_for(pod, field_path, reference);
    pull_event(pull, "Normal", "Pulled", pull->news);
    g_hash_table_remove(pod->pulls, pull_key(field_path, reference));
}

static void cancel_pull(void *key, void *pull, void *data)
{
    task_cancel(&((Pull *)pull)->task);
}

void pulls_cancel(Pod *pod)
{
    if (pod->pulls)
        g_hash_table_foreach(pod->pulls, cancel_pull, NULL);
}
