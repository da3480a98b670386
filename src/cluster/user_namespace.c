/* Only the setuid programs newuidmap and newgidmap may map a range of ids, and only from outside the
 * namespace, so a child stays outside to run them. */
#include "cluster/user_namespace.h"

#include "base/fs.h"
#include "cluster/control.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Run `program` to map `own` to 0, and the user's first range in `file` to 1 and up. */
static int map_ids(pid_t pid, const char *program, const char *file, unsigned own, Error *err)
{
    const char *user = g_get_user_name();
    Bytes text = bytes_of("");
    file_read(AT_FDCWD, file, 16 * MIB, &text, NULL);
    STR_EACH (line, str_split(text.data, "\n")) {
        StrList fields = str_split(str_trim(line), ":");
        if (fields.len != 3 || !str_in(fields.items[0], user, str_from_int(geteuid())))
            continue;
        const char *const *argv = STRINGS(program, str_from_int(pid), "0", str_from_int(own), "1", "1",
                                          fields.items[1], fields.items[2]);
        g_autofree char *complaint = NULL;
        int status;
        if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, &complaint,
                          &status, NULL))
            return error_set(err, REASON_UNAVAILABLE, "%s is missing; run `sudo apt-get install uidmap`",
                             program);
        return status ? error_set(err, REASON_UNAVAILABLE, "%s", str_trim(complaint)) : 0;
    }
    return error_set(err, REASON_UNAVAILABLE,
                     "%s has no range of ids in %s; add one with `sudo usermod --add-subuids 100000-165535 "
                     "--add-subgids 100000-165535 %s`",
                     user, file, user);
}

_Noreturn static void mapper_main(int fd, pid_t pid)
{
    Error err = { 0 };
    if (control_await(fd, NULL, NULL) == 0) {
        bool failed = map_ids(pid, "newuidmap", "/etc/subuid", geteuid(), &err) < 0 ||
                      map_ids(pid, "newgidmap", "/etc/subgid", getegid(), &err) < 0;
        control_reply(fd, failed ? &err : NULL);
    }
    _exit(0);
}

static int unshare_and_map(int mapper, Error *err)
{
    if (unshare(CLONE_NEWUSER) < 0)
        return error_set(err, REASON_UNAVAILABLE,
                         "cannot make a user namespace (%s); run as root, or allow them with the sysctls "
                         "user.max_user_namespaces and kernel.unprivileged_userns_clone",
                         g_strerror(errno));
    control_reply(mapper, NULL);
    return control_await(mapper, NULL, err);
}

int user_namespace_enter(Error *err)
{
    if (geteuid() == 0)
        return 0;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    pid_t self = getpid(), mapper = fork();
    if (mapper == 0) {
        close(pair[0]);
        mapper_main(pair[1], self);
    }
    int result = mapper < 0 ? error_errno(err, "fork") : 0;
    close(pair[1]);
    if (result == 0)
        result = unshare_and_map(pair[0], err);
    close(pair[0]);
    if (mapper > 0)
        waitpid(mapper, NULL, 0);
    return result;
}
