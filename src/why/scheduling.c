/* Reading "0/5 nodes are available: 3 node(s) didn't match ..., 2 Insufficient cpu." The reason that counts
 * is the one on the nodes that the pod could otherwise use, however few, so the table starts with the reasons
 * that can only apply to those and ends with the ones that say which nodes are out of the question. */
#include "why/causes.h"

static const struct {
    const char *phrase, *cause, *resource;
} reasons[] = {
    { "Insufficient cpu", "insufficient-cpu" },
    { "Insufficient memory", "insufficient-memory" },
    { "Insufficient ", "insufficient-resource" },
    { "Too many pods", "insufficient-resource" },
    { "have free ports", "host-port-conflict" },
    { "PodFitsHostPorts", "host-port-conflict" },
    { "node.kubernetes.io/unreachable", "node-unreachable" },
    { "node.kubernetes.io/disk-pressure", "node-pressure", "disk space" },
    { "node.kubernetes.io/memory-pressure", "node-pressure", "memory" },
    { "node.kubernetes.io/pid-pressure", "node-pressure", "process ids" },
    { "had disk pressure", "node-pressure", "disk space" },
    { "node.kubernetes.io/not-ready", "cause-not-shown" },
    { "available persistent volumes to bind", "pvc-unbound" },
    { "pod affinity", "pod-affinity-unsatisfiable" },
    { "anti-affinity", "pod-affinity-unsatisfiable" },
    { "topology spread", "pod-affinity-unsatisfiable" },
    { "MatchInterPodAffinity", "pod-affinity-unsatisfiable" },
    { "volume node affinity conflict", "volume-node-conflict" },
    { "PersistentVolume's node affinity", "volume-node-conflict" },
    { "no available volume zone", "volume-node-conflict" },
    { "node affinity", "node-selector-mismatch" },
    { "node selector", "node-selector-mismatch" },
    { "MatchNodeSelector", "node-selector-mismatch" },
    { "node.kubernetes.io/unschedulable", "node-cordoned" },
    { "taint", "untolerated-taint" },
    { "PodToleratesNodeTaints", "untolerated-taint" },
    { "were unschedulable", "node-cordoned" },
};

/* The number of nodes that stands before a phrase. */
static long nodes_with(const char *text, const char *phrase)
{
    const char *at = strstr(text, phrase);
    while (at && at > text && (at[-1] == ' ' || g_ascii_isdigit(at[-1])))
        at--;
    return at ? strtol(at, NULL, 10) : 0;
}

const Doc *scheduling_match(const char *text)
{
    const char *start = NULL, *list, *rest;
    STR_EACH (opening, str_list_of(STRINGS("nodes are available", "No nodes are available that match",
                                           "failed to fit in any node")))
        start = start ? start : strstr(text, opening);
    if (!start)
        return NULL;
    str_cut(start, "preemption:", &list, &rest);
    for (size_t i = nodes_with(list, reasons[1].phrase) > nodes_with(list, reasons[0].phrase);
         i < COUNT(reasons); i++) {
        const char *at = strstr(list, reasons[i].phrase);
        if (!at)
            continue;
        const char *taint = strchr(at, '{');
        return doc_build(
            "{cause:%s, detail:%s, resource:%s, scheduling:true, state:'no node is ready for it', taint:%s}",
            reasons[i].cause,
            str_copy_n(at,
                       strcspn(at, ",") - (strcspn(at, ",") == strlen(at) ? str_ends(str_trim(at), ".") : 0)),
            reasons[i].resource, taint ? str_copy_n(taint + 1, strcspn(taint + 1, ":}")) : NULL);
    }
    return NULL;
}
