/* Lets the program link while its parts arrive. Each stand-in goes when its part is there. */
#include "admission/admission.h"
#include "runtime/cgroup.h"

#if !__has_include("runtime/cgroup_tree.c")
int cgroup_tree_make(const char *record, Error *err)
{
    return 0;
}
int cgroup_tree_remove(const char *record, Error *err)
{
    return 0;
}
#endif

#ifndef HAS_ADMISSION
Admitter *admitter_new(const AdmissionConfig *config)
{
    return NULL;
}
void admitter_free(Admitter *admitter)
{
}
int admission_mutate(Admitter *admitter, Admission *admission, Error *err)
{
    return 0;
}
int admission_validate(Admitter *admitter, Admission *admission, Error *err)
{
    return 0;
}
void admission_blame_webhooks(const Admission *admission)
{
}
const Doc *admission_before_webhooks(const Admission *admission)
{
    return NULL;
}
#endif

#if !__has_include("node/node.c")
#include "node/node.h"
int node_start(const NodeConfig *config, Node **ret, Error *err)
{
    return 0;
}
void node_stop(Node *node, Duration timeout)
{
}
void node_serve(HttpExchange *exchange, void *node)
{
}
#endif
