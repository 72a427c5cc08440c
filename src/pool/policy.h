/*
 * The rules by which a pool grows and shrinks. Counts go in and a decision comes out: there is no
 * clock, lock, allocation or I/O here, so the daemon and `tpool tune` reach the same answers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define POOL_WORKERS_MAX 4096
#define QUEUE_UNBOUNDED SIZE_MAX

enum policy_kind {
    POLICY_DOUBLING,
    POLICY_QUEUE_FIRST,
    POLICY_ADAPTIVE,
};

enum when_full {
    FULL_ABORT,
    FULL_DISCARD,
    FULL_DISCARD_OLDEST,
    FULL_DISCARD_NEWEST,
    FULL_CALLER_RUNS,
    FULL_BLOCK,
};

enum resize_reason {
    RESIZE_DOUBLE,
    RESIZE_STEP,
    RESIZE_CORE,
    RESIZE_QUEUE_FULL,
    RESIZE_TRIM,
    RESIZE_KEEP_ALIVE,
    RESIZE_CONFIG,
    RESIZE_RESOURCES,
    RESIZE_ADAPT,
    RESIZE_REASON_COUNT,
};

/* Each ends with NULL. */
extern const char *const policy_names[];
extern const char *const when_full_names[];
extern const char *const resize_reason_names[];

struct policy {
    enum policy_kind kind;
    unsigned min;
    unsigned max;
    size_t queue;
    enum when_full when_full;
    double trim_interval; /* these two are INFINITY for never */
    double keep_alive;
};

struct pool_load {
    unsigned total;
    unsigned idle;
    size_t queued;
    bool starved;    /* workers cannot be had at present */
    unsigned target; /* how many workers may be busy, under the adaptive policy */
};

enum action {
    ACTION_USE_IDLE,
    ACTION_GROW,  /* and a new worker takes the job */
    ACTION_QUEUE, /* or, past the bound, `when_full` decides */
};

struct decision {
    enum action action;
    unsigned growth;
    enum resize_reason reason;
};

/* What becomes of a job that arrives. */
struct decision policy_arrival(const struct policy *policy, struct pool_load load);
/* What becomes of a job that is queued already. `queued` counts the others. */
struct decision policy_backlog(const struct policy *policy, struct pool_load load);
/* How many more jobs could have a worker now, without the queue's bound forcing growth. It is
 * negative while a lowered `max` or target waits for busy workers. */
int policy_room(const struct policy *policy, struct pool_load load);
/* How many workers to start although no job asks for them. */
unsigned policy_shortfall(const struct policy *policy, struct pool_load load);
/* How many workers a trim retires. */
unsigned policy_trim(const struct policy *policy, struct pool_load load);
/* Whether keep-alive retires a worker that has been idle so long. */
bool policy_expires(const struct policy *policy, struct pool_load load, double idle_for);
