/* coracle version */
#include "apiserver/apiserver.h"
#include "cli/cli.h"

#include <stdio.h>

static int version(const Invocation *call, Error *err)
{
    puts("coracle " CORACLE_VERSION " (Kubernetes " KUBERNETES_VERSION ")");
    return 0;
}

const Command command_version = {
    .name = "version",
    .summary = "print coracle's version, and that of the Kubernetes it serves",
    .example = "coracle --version",
    .run = version,
};
