/* What all workers share. It does not change while the daemon runs, so any thread may read it. */
#pragma once

#include "store/store.h"

struct worker_context {
    struct loop *loop;
    struct store *store;
    const struct directories *directories;
    const char *socket; /* for jobs' TPOOL_SOCKET */
    int runner_program; /* opened at the start, so that an upgrade on disk does not change it */
    int cgroup;         /* the daemon's own, if it is delegated; else -1 */
};
