#include "loop/loop.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct loop {
    struct event_base *base;
    struct event *bell;
    int bell_fd;

    pthread_mutex_t lock; /* guards the inbox */
    struct messages inbox;
};

struct deferred {
    struct event *event;
    void (*call)(void *data);
    void *data;
};

static void deliver_messages(evutil_socket_t fd, short what UNUSED, void *data)
{
    struct loop *loop = data;
    struct messages batch = STAILQ_HEAD_INITIALIZER(batch);
    eventfd_t rings;

    eventfd_read(fd, &rings);
    pthread_mutex_lock(&loop->lock);
    STAILQ_CONCAT(&batch, &loop->inbox);
    pthread_mutex_unlock(&loop->lock);

    struct message *message, *next;
    STAILQ_FOREACH_SAFE(message, &batch, link, next)
        message->deliver(message);
}

int loop_new(struct loop **result)
{
    event_set_mem_functions(xmalloc, xrealloc, free);
    struct event_base *base = event_base_new();
    int fd = base ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    if (fd < 0)
        return -errno;

    struct loop *loop = xcalloc(1, sizeof(*loop));
    loop->base = base;
    loop->bell_fd = fd;
    loop->bell = event_new(base, fd, EV_READ | EV_PERSIST, deliver_messages, loop);
    pthread_mutex_init(&loop->lock, NULL);
    STAILQ_INIT(&loop->inbox);
    *result = loop;
    return event_add(loop->bell, NULL) < 0 ? -errno : 0;
}

struct event_base *loop_base(const struct loop *loop)
{
    return loop->base;
}

void loop_post(struct loop *loop, struct message *message)
{
    pthread_mutex_lock(&loop->lock);
    bool first = STAILQ_EMPTY(&loop->inbox);
    STAILQ_INSERT_TAIL(&loop->inbox, message, link);
    pthread_mutex_unlock(&loop->lock);
    if (first)
        eventfd_write(loop->bell_fd, 1);
}

static void call_deferred(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
    struct deferred *deferred = data;
    deferred->call(deferred->data);
}

struct deferred *deferred_new(struct loop *loop, void (*call)(void *data), void *data)
{
    struct deferred *deferred = xmalloc(sizeof(*deferred));
    *deferred = (struct deferred){evtimer_new(loop->base, call_deferred, deferred), call, data};
    return deferred;
}

void deferred_free(struct deferred *deferred)
{
    if (deferred)
        event_free(deferred->event);
    free(deferred);
}

void deferred_soon(struct deferred *deferred)
{
    event_active(deferred->event, EV_TIMEOUT, 0);
}

void deferred_after(struct deferred *deferred, double seconds)
{
    struct timespec delay = to_timespec(seconds);
    if (!evtimer_pending(deferred->event, NULL))
        evtimer_add(deferred->event, &((struct timeval){delay.tv_sec, delay.tv_nsec / 1000}));
}

void deferred_cancel(struct deferred *deferred)
{
    event_del(deferred->event);
}
