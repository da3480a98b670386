/* What `up` and `run` share. */
#pragma once

#include "cli/cli.h"
#include "cluster/lifecycle.h"

/* The rows of their tables of options. */
#define UP_OPTIONS                                                                               \
    { "filename", 'f', "FILE|DIR", "apply these manifests, YAML or JSON; - is standard input" }, \
        { "kubeconfig", 0, "FILE", "write the cluster's context to this file only" },            \
        { "nodes", 0, "N", "default 1; 0 is a control plane alone, and needs no privilege" },    \
        { "image", 0, "FILE", "an image archive whose tags only this cluster sees" },            \
        { "from", 0, "FILE", "start a new cluster as a copy of what `save` wrote" },             \
        { "offline", 0, NULL, "no image pulls and no pod egress" },                              \
        { "port", 0, "PORT", "the API's port (default: a free one, kept across restarts)" },     \
        { "publish", 0, "[ADDR:]PORT:NODEPORT",                                                  \
          "reach a NodePort or hostPort from outside; ADDR defaults to loopback" },              \
        { "wait", 0, "DURATION", "then wait until all is healthy, as `status --wait` does" },    \
        { "mount", 0, "DIR:NODEPATH[:ro]", "show a real folder to hostPath volumes" },           \
    {                                                                                            \
        "node-grace", 0, "DURATION", "how long a silent node counts as alive (default 50s)"      \
    }

/* The cluster's options (see cluster/home.h) that the command line gives, and no others. */
int up_options_parse(const Invocation *call, const Doc **ret, Error *err);

/* Make or restart the cluster `name`, and apply -f. *cluster is left open, for the caller to close whatever
 * the outcome. A new cluster that cannot start is removed. A `throwaway` one stays transient, and is not
 * merged into the user's kubeconfig. */
int bring_up(const Invocation *call, const char *name, bool throwaway, Cluster *cluster, Error *err);
