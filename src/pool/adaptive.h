/*
 * The adaptive policy's target: how many workers may be busy. It is the width that the probe wants,
 * within what the machine has room for. Readings and the time go in; there is no clock or I/O here.
 */
#pragma once

#include "pool/policy.h"
#include "pool/probe.h"

/* While jobs wait for a worker, readings are wanted so often. */
#define ADAPTIVE_INTERVAL 0.05

enum limit {
    LIMIT_DEMAND,
    LIMIT_CPU,
    LIMIT_MEMORY,
    LIMIT_IO,
    LIMIT_THROUGHPUT,
    LIMIT_MAX,
};

extern const char *const limit_names[];

struct readings {
    bool backlog; /* jobs wait for a worker; if none does, only `busy` is looked at */
    unsigned busy;
    unsigned starting; /* of those, how many have a handler that has not answered yet */

    /* Of the pool's own jobs: */
    double runnable; /* threads that have or want a CPU */
    double on_disk;  /* threads that wait for a disk */
    double memory;
    double largest_memory;

    /* Of the machine: */
    double cpus;
    double free_memory;
    double memory_stall, io_stall; /* shares of the time since the last readings; NAN if unknown */
};

struct adaptive {
    unsigned target;
    enum limit limited_by;

    struct probe probe;
    double read_at, backlog_at;
    double capped_for;              /* a moving mean of whether the machine is the limit */
    double runnable, on_disk, busy; /* moving means */
    double runnable_lately;         /* the same, over a longer time */
    double ended_peak;              /* the same, of the memory of jobs that have ended */
    double largest_memory, memory_growth;
};

void adaptive_init(struct adaptive *adaptive, const struct policy *policy, double now);
struct start adaptive_note_start(struct adaptive *adaptive, double now);
/* `seconds` leaves out any time that its worker took to start. `peak_memory` is 0 if it is unknown.
 */
void adaptive_note_end(struct adaptive *adaptive, struct start start, double seconds,
                       double peak_memory, double now);
void adaptive_update(struct adaptive *adaptive, const struct policy *policy,
                     const struct readings *readings, double now);
