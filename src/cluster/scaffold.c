/* Lets the program link while its parts arrive. Each stand-in goes when its part is there. */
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
