/* How commands talk to the keeper, the server and children of their own, and wait for them without a loop.
 * A message is one JSON document in one packet on a Unix socket. A reply is {}, or an error. */
#pragma once

#include "base/fiber.h"
#include "cluster/home.h"

#include <signal.h>

/* From now on SIGINT, SIGTERM and SIGHUP make the waits below fail with REASON_CANCELLED, so that the
 * command can clean up. */
void interrupts_catch(void);
void interrupts_set(sigset_t *ret);
/* The last signal that made a wait fail, or 0. */
int interrupts_last(void);
/* For a new child: let signals through again. */
void interrupts_release(void);

/* Wait for `fd`, which may be -1. If that takes over a second, says "Waiting for WHAT" unless it is NULL. */
int wait_readable(int fd, Duration timeout, const char *what, Error *err);
void progress_say(const char *what);

/* The socket of the cluster's "keeper" or "server". Both return a descriptor. */
int control_listen(const Cluster *cluster, const char *role, Error *err);
int control_connect(const Cluster *cluster, const char *role, Error *err);

int control_send(int fd, const Doc *message, Error *err);
/* Blocks. If the other end has gone, fails with REASON_GONE. */
int control_receive(int fd, const Doc **ret, Error *err);
/* Report success (NULL) or an error, and wait for such a report. */
void control_reply(int fd, const Error *failure);
int control_await(int fd, const char *what, Error *err);
/* Send a message to the cluster's server, and wait for its reply. */
int control_ask(const Cluster *cluster, const Doc *message, const char *what, const Doc **ret, Error *err);

/* Run job(data) in a child process, in a fiber, and return its outcome. Commands that fork the keeper must
 * never make a loop or a thread themselves, so this is how they use the API or the image store. With
 * `owning`, the child first enters the user namespace; see user_namespace_enter(). */
int run_in_child(BlockingJob *job, void *data, bool owning, const char *what, Error *err);
