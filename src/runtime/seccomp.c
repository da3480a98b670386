/* The RuntimeDefault seccomp profile. It allows what ordinary programs use, by subject, and more to the
 * holder of a capability that the call is for. Anything else, newer calls too, fails; so the kernel's
 * keyrings, io_uring and userfaultfd are out of reach. Names that an architecture lacks are skipped. */
#include "runtime/spec.h"

#include <sched.h>
#include <sys/personality.h>
#include <sys/socket.h>

static const char *const for_everyone[] = {
    /* Descriptors */
    "close close_range dup dup2 dup3 fcntl fcntl64 flock ioctl pipe pipe2 read readv pread64 preadv preadv2 "
    "write writev pwrite64 pwritev pwritev2 lseek _llseek sendfile sendfile64 splice tee vmsplice "
    "copy_file_range fsync fdatasync sync syncfs sync_file_range arm_sync_file_range fadvise64 fadvise64_64 "
    "arm_fadvise64_64 readahead fallocate ftruncate ftruncate64 cachestat",
    /* Files and directories */
    "open openat openat2 creat truncate truncate64 access faccessat faccessat2 stat stat64 lstat lstat64 fstat "
    "fstat64 newfstatat fstatat64 statx statfs statfs64 fstatfs fstatfs64 getdents getdents64 getcwd chdir "
    "fchdir mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink unlinkat "
    "rename renameat renameat2 name_to_handle_at umask chmod fchmod fchmodat fchmodat2 chown chown32 lchown "
    "lchown32 fchown fchown32 fchownat utime utimes futimesat utimensat utimensat_time64 getxattr lgetxattr "
    "fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr removexattr lremovexattr "
    "fremovexattr",
    /* Waiting for events */
    "select _newselect pselect6 pselect6_time64 poll ppoll ppoll_time64 epoll_create epoll_create1 epoll_ctl "
    "epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch "
    "inotify_rm_watch fanotify_mark io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents "
    "io_pgetevents_time64",
    /* Memory */
    "brk mmap mmap2 munmap mremap mprotect madvise mincore msync mlock mlock2 mlockall munlock munlockall "
    "remap_file_pages membarrier memfd_create memfd_secret pkey_alloc pkey_free pkey_mprotect map_shadow_stack "
    "mseal process_mrelease cacheflush",
    /* Processes and threads */
    "fork vfork execve execveat exit exit_group wait4 waitid waitpid getpid getppid gettid getpgid getpgrp "
    "setpgid getsid setsid pidfd_open prctl arch_prctl modify_ldt set_tls get_thread_area set_thread_area "
    "set_tid_address get_robust_list set_robust_list rseq futex futex_time64 futex_waitv futex_wait futex_wake "
    "futex_requeue ptrace process_vm_readv process_vm_writev restart_syscall",
    /* Scheduling and limits */
    "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_get_priority_min sched_get_priority_max sched_rr_get_interval "
    "sched_rr_get_interval_time64 getcpu getpriority setpriority ioprio_get ioprio_set getrlimit ugetrlimit "
    "setrlimit prlimit64 getrusage times",
    /* Identity, and giving up privilege */
    "getuid getuid32 geteuid geteuid32 getresuid getresuid32 setuid setuid32 setreuid setreuid32 setresuid "
    "setresuid32 setfsuid setfsuid32 getgid getgid32 getegid getegid32 getresgid getresgid32 setgid setgid32 "
    "setregid setregid32 setresgid setresgid32 setfsgid setfsgid32 getgroups getgroups32 setgroups setgroups32 "
    "capget capset seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    /* Signals */
    "kill tkill tgkill pidfd_send_signal pause sigaltstack signalfd signalfd4 sigprocmask sigreturn rt_sigaction "
    "rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_tgsigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "rt_sigtimedwait_time64",
    /* Time */
    "time gettimeofday clock_gettime clock_gettime64 clock_getres clock_getres_time64 adjtimex clock_adjtime "
    "clock_adjtime64 nanosleep clock_nanosleep clock_nanosleep_time64 alarm getitimer setitimer timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 timerfd_create "
    "timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64",
    /* Sockets */
    "socketcall socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
    "setsockopt send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg recvmmsg_time64",
    /* System V and POSIX IPC */
    "ipc shmget shmat shmdt shmctl semget semop semtimedop semtimedop_time64 semctl msgget msgsnd msgrcv msgctl "
    "mq_open mq_unlink mq_notify mq_getsetattr mq_timedsend mq_timedsend_time64 mq_timedreceive "
    "mq_timedreceive_time64",
    /* The machine */
    "uname sysinfo getrandom",
};

static const struct {
    const char *capability, *calls;
} for_capability[] = {
    { "CAP_BPF", "bpf" },
    { "CAP_DAC_READ_SEARCH", "open_by_handle_at" },
    { "CAP_PERFMON", "perf_event_open" },
    { "CAP_SYSLOG", "syslog" },
    { "CAP_SYS_ADMIN",
      "clone clone3 unshare setns mount umount umount2 mount_setattr move_mount open_tree fsopen "
      "fsconfig fsmount fspick sethostname setdomainname quotactl quotactl_fd fanotify_init bpf "
      "perf_event_open syslog" },
    { "CAP_SYS_BOOT", "reboot" },
    { "CAP_SYS_CHROOT", "chroot" },
    { "CAP_SYS_MODULE", "init_module finit_module delete_module" },
    { "CAP_SYS_NICE", "get_mempolicy set_mempolicy mbind" },
    { "CAP_SYS_PACCT", "acct" },
    { "CAP_SYS_PTRACE", "kcmp pidfd_getfd process_madvise" },
    { "CAP_SYS_RAWIO", "iopl ioperm" },
    { "CAP_SYS_TIME", "settimeofday stime clock_settime clock_settime64" },
    { "CAP_SYS_TTY_CONFIG", "vhangup" },
};

#define NEW_NAMESPACES                                                                         \
    (CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | \
     CLONE_NEWCGROUP)

#if defined(__x86_64__)
#define ARCHITECTURES "['SCMP_ARCH_X86_64', 'SCMP_ARCH_X86']"
#elif defined(__aarch64__)
#define ARCHITECTURES "['SCMP_ARCH_AARCH64', 'SCMP_ARCH_ARM']"
#else
#define ARCHITECTURES "[]"
#endif

static const Doc *allow(const char *calls)
{
    return doc_build("{names:%p, action:'SCMP_ACT_ALLOW'}", doc_of_strings(str_split(calls, " ")));
}

/* Allow a call if its first argument compares so with `value`. */
static const Doc *allow_if(const char *call, const char *comparison, int64_t value)
{
    return doc_build("{names:[%s], action:'SCMP_ACT_ALLOW', args:[{index:0, op:%s, value:%ld}]}", call,
                     comparison, value);
}

const Doc *seccomp_default(StrList capabilities)
{
    DocList rules = { 0 };
    for (size_t i = 0; i < COUNT(for_everyone); i++)
        doc_list_add(&rules, allow(for_everyone[i]));
    for (size_t i = 0; i < COUNT(for_capability); i++) {
        if (str_list_has(capabilities, for_capability[i].capability))
            doc_list_add(&rules, allow(for_capability[i].calls));
    }

    /* A vsock reaches the hypervisor whatever the network namespace. */
    doc_list_add(&rules, allow_if("socket", "SCMP_CMP_NE", AF_VSOCK));
    static const int64_t personalities[] = { PER_LINUX, PER_LINUX32, UNAME26, UNAME26 | PER_LINUX32,
                                             UINT32_MAX };
    for (size_t i = 0; i < COUNT(personalities); i++)
        doc_list_add(&rules, allow_if("personality", "SCMP_CMP_EQ", personalities[i]));

    if (!str_list_has(capabilities, "CAP_SYS_ADMIN")) {
        doc_list_add(&rules, allow_if("clone", "SCMP_CMP_MASKED_EQ", NEW_NAMESPACES));
        /* A filter cannot read clone3's flags. Told that it does not exist, C libraries use clone. */
        doc_list_add(&rules, doc_build("{names:['clone3'], action:'SCMP_ACT_ERRNO', errnoRet:%d}", ENOSYS));
    }
    return doc_build("{defaultAction:'SCMP_ACT_ERRNO', architectures:" ARCHITECTURES ", syscalls:%p}",
                     doc_of_list(rules));
}
