/* Hands over to the user's program. */
#include "cli/program.h"

#include "cli/cli.h"

#include <stdlib.h>

void program_become(const Cluster *cluster, StrList argv)
{
    setenv("KUBECONFIG", cluster_path(cluster, "kubeconfig"), true);
    setenv("CORACLE_CLUSTER", cluster->name, true);
    execvp(argv.items[0], (char *const *)str_list_terminated(argv));
    int code = errno;
    cli_say("coracle: run %s: %s", argv.items[0], g_strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}
