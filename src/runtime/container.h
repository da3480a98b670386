/* Running containers. crun starts one, and a conmon process stays with it to write its log, hold its
 * terminal and note its exit status. All that is known of a container is in its bundle, a directory on
 * tmpfs, so any process can take over from the one that started it. */
#pragma once

#include "base/fiber.h"
#include "doc/doc.h"
#include "runtime/cgroup.h"

/* Names a container: a plain value. */
typedef struct {
    const char *id;     /* hexadecimal */
    const char *dir;    /* its bundle */
    const char *states; /* the directory in which crun keeps its notes on all containers */
    const CgroupTree *cgroups;
    const char *cgroup; /* its leaf, which the caller makes and removes */
    bool all_devices;
} Bundle;

typedef struct {
    const char *log; /* lines of "TIME STREAM F|P TEXT"; replaced by an empty file when it is full */
    bool terminal;
    bool input, input_once; /* keep standard input open for attaching; until the first client leaves */
} ContainerStreams;

/* Are the programs that we run installed? */
int runtime_check(Error *err);

/* In a fiber: start a container from its config.json (runtime/spec.h). Returns a descriptor that becomes
 * readable when it has ended. */
int container_start(const Bundle *bundle, const Doc *config, ContainerStreams streams, Error *err);
/* The same descriptor for a container that another process started, or -1 if it is no longer running. */
int container_adopt(const Bundle *bundle);
/* Once `monitor` is readable, or is -1: close it, and give the exit code, or -1 if nobody recorded one. */
int container_reap(const Bundle *bundle, int monitor, Time *ret_finished);

/* The container's first process, or 0 if that has ended. */
pid_t container_pid(const Bundle *bundle);
/* SIGKILL goes to all its processes, and other signals to the first. */
void container_signal(const Bundle *bundle, int signal);
/* The number of a signal given as "SIGTERM", "TERM" or "15"; or 0. */
int signal_parse(const char *name);

/* Connect to its streams. Returns a packet socket: what is sent is its input, and each packet that arrives
 * starts with one of these bytes. */
enum {
    ATTACH_STDOUT = 2,
    ATTACH_STDERR = 3,
    ATTACH_PACKET_MAX = 8192 + 1,
};
int container_attach(const Bundle *bundle, Error *err);
void container_resize_terminal(const Bundle *bundle, int width, int height);

/* The start of a command line that runs crun inside the container's control group. */
StrList runtime_command(const Bundle *bundle);
/* crun and conmon get none of the server's environment but PATH, and `extra` unless that is NULL. */
const char *const *runtime_environment(const char *extra);
