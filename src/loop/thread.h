/*
 * A named pthread that does, in order, the chores that would block the event loop. Workers, the
 * store's writer and its readers are all such threads. Each waits on its own condition variable.
 *
 * A chore belongs to the thread from thread_post() until its `done` is called, on the loop.
 */
#pragma once

#include "loop/loop.h"

struct chore {
    struct message message;
    void (*run)(struct chore *chore);
    void (*done)(struct chore *chore);
};

struct thread;

int thread_start(struct loop *loop, const char *name, struct thread **result);
void thread_rename(struct thread *thread, const char *name);
void thread_post(struct thread *thread, struct chore *chore, void (*run)(struct chore *chore),
                 void (*done)(struct chore *chore));
/* Waits for the chores that were posted, and frees the thread. */
void thread_join(struct thread *thread);
