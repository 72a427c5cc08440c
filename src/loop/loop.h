/*
 * The event loop, and the one way by which other threads reach it: they post messages, which it
 * delivers in order. Only loop_post() is for other threads.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <event2/event.h>

#include "base/util.h"

struct message {
    STAILQ_ENTRY(message) link;
    void (*deliver)(struct message *message);
};

STAILQ_HEAD(messages, message);

struct loop;

int loop_new(struct loop **result);
struct event_base *loop_base(const struct loop *loop);
void loop_post(struct loop *loop, struct message *message);

/* A function that the loop calls once, later, however often that is asked for. */
struct deferred;

FRESH struct deferred *deferred_new(struct loop *loop, void (*call)(void *data), void *data);
void deferred_free(struct deferred *deferred);
void deferred_cancel(struct deferred *deferred);
/* Before the loop next waits. */
void deferred_soon(struct deferred *deferred);
/* After so long, unless it is due already. With 0, after others have had their turn. */
void deferred_after(struct deferred *deferred, double seconds);
