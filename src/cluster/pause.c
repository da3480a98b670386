/* With signals rather than the cgroup freezer, since a cluster without root may have no control group. */
#include "cluster/pause.h"

#include "base/fs.h"
#include "cluster/control.h"

#include <poll.h>

/* A process that has been signalled runs no more code of its own, so this only bounds the wait for its last
 * system call. A parent in vfork() never finishes that. */
#define SETTLE_TIMEOUT (2 * SECOND)

static bool is_moving(const char *pid)
{
    StrList threads = { 0 };
    dir_list(AT_FDCWD, strf("/proc/%s/task", pid), &threads, NULL);
    STR_EACH (thread, threads) {
        Bytes text;
        if (file_read(AT_FDCWD, strf("/proc/%s/task/%s/stat", pid, thread), 4 * KIB, &text, NULL) < 0)
            continue;
        const char *name_end = strrchr(text.data, ')');
        if (name_end && !strchr("TtZX", name_end[2]))
            return true;
    }
    return false;
}

/* Returns how many were still moving. Those that their pod had stopped stay out of `stopped`. */
static size_t stop_movers(GHashTable *stopped)
{
    SCRATCH_SCOPE;
    StrList names = { 0 };
    size_t count = 0;
    dir_list(AT_FDCWD, "/proc", &names, NULL);
    STR_EACH (name, names) {
        int64_t pid;
        if (!str_to_int(name, &pid) || pid == 1 || pid == getpid() || !is_moving(name))
            continue;
        kill((pid_t)pid, SIGSTOP);
        g_hash_table_add(stopped, GINT_TO_POINTER(pid));
        count++;
    }
    return count;
}

/* Only then is every process in /proc the cluster's. */
static bool keeper_is_init(void)
{
    Bytes name;
    return getppid() == 1 && file_read(AT_FDCWD, "/proc/1/comm", KIB, &name, NULL) == 0 &&
           str_eq(name.data, "coracle-keeper\n");
}

static void resume(void *pid, void *value, void *data)
{
    kill(GPOINTER_TO_INT(pid), SIGCONT);
}

void pause_until_closed(int fd)
{
    g_autoptr(GHashTable) stopped = g_hash_table_new(NULL, NULL);
    Duration deadline = clock_monotonic() + SETTLE_TIMEOUT;
    while (keeper_is_init() && stop_movers(stopped) && clock_monotonic() < deadline)
        g_usleep(1000);
    control_reply(fd, NULL);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN }, 1, -1));
    g_hash_table_foreach(stopped, resume, NULL);
}
