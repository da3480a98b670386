/* A container's configuration, in the form of the OCI runtime specification. */
#pragma once

#include "doc/doc.h"

typedef struct {
    const char *root; /* its mounted tree */
    bool read_only_root;
    const char *hostname;

    StrList args, env;
    const char *cwd;
    const Doc *user; /* from user_resolve() */
    bool terminal;
    int oom_score;

    /* Paths of namespaces to join. NULL makes a new one. */
    const char *network_namespace, *ipc_namespace, *pid_namespace;
    DocList mounts; /* from spec_bind() */
    const Doc *sysctls;

    bool privileged, no_new_privileges;
    bool unmasked_proc;
    StrList add_capabilities, drop_capabilities; /* as Kubernetes names them: "NET_ADMIN", "ALL" */
    const Doc *seccomp;                          /* OCI's; NULL for no filter */
    bool has_cgroups;
} ContainerSpec;

/* The content of config.json. */
const Doc *spec_build(const ContainerSpec *spec);

/* A bind mount. `access` is "rw", "ro" or, for the mounts below it too, "rro"; `propagation` is "rprivate",
 * "rslave" or "rshared". */
const Doc *spec_bind(const char *source, const char *destination, const char *access,
                     const char *propagation);

/* The RuntimeDefault profile for a container that has these capabilities ("CAP_SYS_ADMIN"). */
const Doc *seccomp_default(StrList capabilities);
/* The capabilities that the container will have. */
StrList spec_capabilities(const ContainerSpec *spec);
