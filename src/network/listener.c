/* Accepts connections, within a limit. */
#include "network/listener.h"

#include <sys/socket.h>

#define PAUSE_WHEN_SHORT (100 * MILLISECOND)

typedef struct {
    int fd;
    size_t room;
    ConnHandler *handler;
    void *data;
    FdWatch *watch;
    bool accepting; /* a fiber has been started, and has not yet accepted */
} Listener;

static void update_watch(Listener *listener)
{
    fd_watch_set(listener->watch, listener->room && !listener->accepting ? FD_READ : 0);
}

static void serve_one(void *data)
{
    Listener *listener = data;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && errno != EAGAIN) /* out of descriptors, most likely */
        fiber_sleep(PAUSE_WHEN_SHORT, NULL);
    listener->accepting = false;
    update_watch(listener);
    if (fd >= 0) {
        g_autoptr(Conn) conn = conn_new(fd);
        listener->handler(conn, listener->data);
    }
    listener->room++;
    update_watch(listener);
}

static void on_ready(void *data)
{
    Listener *listener = data;
    listener->room--;
    listener->accepting = true;
    update_watch(listener);
    fiber_start(serve_one, listener);
}

void listener_serve(int fd, size_t limit, ConnHandler *handler, void *data)
{
    Listener *listener = g_new(Listener, 1);
    *listener = (Listener){ fd, limit, handler, data, fd_watch_new(fd, FD_READ, on_ready, listener) };
}
