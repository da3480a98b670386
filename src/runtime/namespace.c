/* Namespaces are per thread, so a worker thread steps into one, does its work and steps back. */
#include "runtime/namespace.h"

#include "base/fs.h"
#include "runtime/mount.h"

#include <sched.h>
#include <sys/socket.h>

/* The kernel gives the machine's own user namespace this inode number. */
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU

bool in_user_namespace(void)
{
    struct stat info;
    return stat("/proc/self/ns/user", &info) == 0 && info.st_ino != INITIAL_USER_NAMESPACE;
}

static int open_own(const char *type)
{
    return open(str_cat("/proc/thread-self/ns/", type), O_RDONLY | O_CLOEXEC);
}

/* Returns a descriptor of the new namespace. */
static int enter_new_ipc(Error *err)
{
    int fd = unshare(CLONE_NEWIPC) < 0 ? -1 : open_own("ipc");
    return fd < 0 ? error_errno(err, "make an IPC namespace") : fd;
}

int ipc_namespace_make(const char *path, Error *err)
{
    AUTO_FD int home = open_own("ipc");
    AUTO_FD int fresh = enter_new_ipc(err);
    if (fresh < 0)
        return -1;
    /* Without root there may be no way back, which does no harm: our threads use no System V IPC. */
    setns(home, CLONE_NEWIPC);
    return mount_bind(fresh, path, err);
}

int socket_in_namespace(const char *path, int family, Error *err)
{
    AUTO_FD int home = open_own("net");
    AUTO_FD int there = open(path, O_RDONLY | O_CLOEXEC);
    if (home < 0 || there < 0 || setns(there, CLONE_NEWNET) < 0)
        return error_errno(err, "enter the pod's network");
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        error_errno(err, "make a socket");
    if (setns(home, CLONE_NEWNET) < 0)
        g_error("cannot leave a pod's network: %s", g_strerror(errno));
    return fd;
}
