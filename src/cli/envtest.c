/* coracle envtest: links to this program under the names that envtest looks for; see cluster/envtest.h. */
#include "cluster/envtest.h"
#include "base/fs.h"
#include "cli/cli.h"

#include <stdio.h>

static bool is_link(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_SYMLINK);
}

/* By way of a rename, since another suite may be starting from the same folder. */
static int link_to(const char *target, const char *path, Error *err)
{
    const char *draft = strf("%s.%d", path, getpid());
    return symlink(target, draft) < 0 || rename(draft, path) < 0 ? error_errno(err, "make the link %s", path)
                                                                 : 0;
}

static int envtest(const Invocation *call, Error *err)
{
    g_autofree char *dir = g_canonicalize_filename(call->arguments.items[0], NULL);
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    if (!self)
        return error_errno(err, "find this program through /proc/self/exe");
    STR_EACH (name, str_list_of(ENVTEST_PROGRAMS)) {
        const char *path = str_cat(dir, "/", name);
        if (file_exists(AT_FDCWD, path) && !is_link(path))
            return error_set(err, REASON_BAD_REQUEST, "%s exists and is not a link; choose another folder",
                             path);
    }
    if (dir_make(AT_FDCWD, dir, 0777, err) < 0)
        return -1;
    STR_EACH (name, str_list_of(ENVTEST_PROGRAMS))
        if (link_to(self, str_cat(dir, "/", name), err) < 0)
            return -1;

    const char *path = str_cat(dir, "/kubectl");
    g_autofree char *kubectl = g_find_program_in_path("kubectl");
    if (access(path, X_OK) < 0) {
        if (!kubectl)
            cli_say("There is no kubectl on PATH, so a suite that uses envtest's KubeCtl will not find one.");
        else if (link_to(kubectl, path, err) < 0)
            return -1;
    }
    puts(dir);
    return 0;
}

const Command command_envtest = {
    .name = "envtest",
    .usage = "DIR",
    .summary = "fill a folder for KUBEBUILDER_ASSETS, so that envtest suites run on coracle",
    .details =
        "It links etcd and kube-apiserver to this program, and kubectl to the one on PATH, and prints the\n"
        "folder's absolute path. As in envtest, no controller runs; with CORACLE_ENVTEST_CONTROLLERS=1 in\n"
        "the suite's environment, all of them and the scheduler do.",
    .example = "KUBEBUILDER_ASSETS=$(coracle envtest bin/envtest) go test ./...",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = envtest,
};
