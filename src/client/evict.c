/* The condition goes as a strategic merge patch, which cannot undo what the node has just reported. */
#include "client/evict.h"

int pod_disrupt(const Client *client, const Doc *pod, const char *reason, const char *message,
                const Doc *options, Error *err)
{
    const Doc *patch = doc_build(
        "{metadata:{uid:%s}, status:{conditions:[{type:'DisruptionTarget', status:'True',"
        "reason:%s, message:%s, lastTransitionTime:%p, observedGeneration:%p}]}}",
        meta_uid(pod), reason, message, doc_of_time(clock_now()), doc_get(pod, "metadata.generation"));
    Request request = { VERB_PATCH,     &res_pods, "status",       meta_namespace(pod),
                        meta_name(pod), patch,     PATCH_STRATEGIC };
    if (client_call(client, &request, NULL, err) < 0)
        return error_ignore(err, REASON_NOT_FOUND);
    return client_delete(client, &res_pods, pod, options, err);
}
