/*
 * What a worker's thread does: its talk with the runner. The thread owns a shift while it has a
 * chore, and the loop between chores. Only the interruptions at the end are for both at once.
 */
#pragma once

#include <pthread.h>

#include "worker/compose.h"
#include "worker/worker.h"

struct shift {
    struct composer composer;
    struct identity identity;
    struct link link;
    uint64_t sequence;
    bool spent; /* the runner is dead, or an older daemon's: it gets no other job */
    void (*wrote_output)(struct shift *shift);

    /* The attempt in hand, and what came of it. */
    int64_t id;
    uint32_t attempt;
    enum ending ending;
    struct outcome outcome;

    pthread_mutex_t lock; /* guards what follows */
    int live_control;     /* the socket, once the runner has the whole job; else -1 */
    bool cancelled;       /* these three wait for that moment */
    int signal;
    bool leaving;
};

void shift_run(struct shift *shift);
void shift_watch(struct shift *shift);
void shift_warm(struct shift *shift);
void shift_end(struct shift *shift);

/* For the loop. None of them blocks. */
void shift_begin(struct shift *shift, int64_t id, uint32_t attempt);
void shift_interrupt(struct shift *shift, bool cancel, int signal, bool leave);
