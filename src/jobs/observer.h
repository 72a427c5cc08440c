/* Whoever is told of each stored change of a job, and of each change of a pool's size. */
#pragma once

#include <sys/types.h>

#include "pool/policy.h"

struct observer {
    void *data;
    bool (*wants_records)(void *data);
    void (*job_changed)(void *data, uid_t owner, const char *record);
    void (*job_progressed)(void *data, uid_t owner, int64_t id, const char *progress);
    void (*pool_resized)(void *data, const char *pool, enum resize_reason reason, unsigned from,
                         unsigned to);
};
