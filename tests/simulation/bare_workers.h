/* A pool's hooks, for a host whose workers are only the scheduler's records. */
#pragma once

#include "sched/sched.h"

static inline struct pool_worker *create(void *host UNUSED, unsigned slot UNUSED)
{
    return xcalloc(1, sizeof(struct sched_worker));
}

static inline void retire(void *host UNUSED, struct pool_worker *worker)
{
    free(worker);
}

static inline void resized(void *host UNUSED, enum resize_reason reason UNUSED,
                           unsigned from UNUSED, unsigned to UNUSED)
{
}

static const struct pool_hooks bare_workers = {create, retire, resized};
