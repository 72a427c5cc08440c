/* --dependency, as the jobs and the arrays to wait for. What cannot be honoured exits. */
#pragma once

#include "slurm/call.h"
#include "slurm/syntax/ranges.h"

struct dependency {
    json_t *fields;   /* `after` and its kin */
    json_t *by_index; /* for `aftercorr`: an array index's own ids to wait for */
    bool singleton;
};

#define AUTO_DEPENDENCY __attribute__((cleanup(dependency_free)))

/* `tasks` are those of the new job, and none outside an array. */
struct dependency dependency_read(struct call *call, const struct indexes *tasks);
/* Adds the caller's unfinished jobs of that name, with ids below `before`, to `after_any`. */
void dependency_add_namesakes(struct call *call, struct dependency *dependency, const char *name,
                              int64_t before);
void dependency_free(struct dependency *dependency);
