/* The jobs that wait for a worker. Users take turns; each user's go by priority, then by id. */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a pool knows of a job. Its host embeds it and sets the first four fields. */
struct task {
    int64_t id;
    int32_t priority;
    uint32_t owner;
    double queued_at;

    struct task_class *class;      /* set while it waits in a scheduler's backlog */
    struct pool_worker *worker;    /* set while a worker has it */
    struct user_queue *user_queue; /* set while it is queued */
    RB_ENTRY(task) by_rank;        /* in the one or the other */
    TAILQ_ENTRY(task) by_age;
};

struct queue {
    TAILQ_HEAD(, user_queue) users;
    size_t length;
    size_t scheduled; /* of those, how many a scheduler chooses among */
};

/* Negative if `a` goes first. */
int task_compare(const struct task *a, const struct task *b);

void queue_init(struct queue *queue);
/* A task that is in a scheduler's backlog counts here and can be evicted, but never has its turn.
 */
void queue_add(struct queue *queue, struct task *task);
void queue_remove(struct queue *queue, struct task *task, bool scheduled);
/* The task whose turn it is, or NULL. */
struct task *queue_peek(struct queue *queue);
/* Removes and returns that task. */
struct task *queue_take(struct queue *queue);

/* The owner's task that has been queued for the longest or the shortest time, or NULL. */
struct task *queue_oldest(const struct queue *queue, uint32_t owner);
struct task *queue_newest(const struct queue *queue, uint32_t owner);
