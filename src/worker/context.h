/* What all workers share. It does not change while the daemon runs, so any thread may read it. */
#pragma once

#include <semaphore.h>

#include "store/store.h"

/* The daemon's own descriptors, with those that it needs for a moment, as to start a runner. */
#define OWN_DESCRIPTORS 70
#define RUNNER_STARTS_MAX 4

struct worker_context {
    struct loop *loop;
    struct store *store;
    const struct directories *directories;
    const char *socket;   /* for jobs' TPOOL_SOCKET */
    size_t workers_max;   /* what the limit on descriptors leaves room for */
    sem_t *runner_starts; /* each takes several descriptors, so only a few go on at once */
    int runner_program;   /* opened at the start, so that an upgrade on disk does not change it */
    int sent_orders;      /* see sent.h */
    struct cgroups *cgroups; /* see cgroup.h */
};
