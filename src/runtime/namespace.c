/* Namespaces are per thread, so the calling thread steps into one, does its work and steps back. */
#include "runtime/namespace.h"

#include "base/fs.h"
#include "runtime/mount.h"

#include <sched.h>

/* The kernel gives the machine's own user namespace this inode number. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU

bool in_user_namespace(void)
{
    struct stat info;
    return stat("/proc/self/ns/user", &info) == 0 && info.st_ino != INITIAL_USER_NAMESPACE;
}

static int open_own_ipc(void)
{
    return open("/proc/thread-self/ns/ipc", O_RDONLY | O_CLOEXEC);
}

/* Returns a descriptor of the new namespace. */
static int enter_new_ipc(Error *err)
{
    int fd = unshare(CLONE_NEWIPC) < 0 ? -1 : open_own_ipc();
    return fd < 0 ? error_errno(err, "make an IPC namespace") : fd;
}

int ipc_namespace_make(const char *path, Error *err)
{
    AUTO_FD int home = open_own_ipc();
    AUTO_FD int fresh = enter_new_ipc(err);
    if (fresh < 0)
        return -1;
    /* Without root there may be no way back, which does no harm: our threads use no System V IPC. */
    setns(home, CLONE_NEWIPC);
    return mount_bind(fresh, path, err);
}
