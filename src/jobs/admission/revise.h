/* What edits and retries share: judging a stored job as it will be, in the writer's transaction. */
#pragma once

#include "jobs/admission/private.h"
#include "jobs/life.h"

#define JOBS_PER_STEP 256
#define DEPENDENCIES_PER_STEP 10000

struct reviser {
    struct jobs *jobs;
    struct revision *revision;
    const struct caller *caller;
    struct config *config;
    struct config **removed; /* for each pool that has left the config, one that has it */
    size_t removed_count;
    struct gpu_sizes gpus;
    size_t dependencies; /* how many the jobs' user waits for, if there is one user */
};

/* Gives the fields what the daemon works out from them. */
void revise_prepare(struct spec *changes, const struct config *config);
/* These take the present settings, and let go of them. */
void revise_begin_step(struct reviser *reviser);
void revise_end_step(struct reviser *reviser);
/* The word for such a change, in the log and in the record. */
const char *revise_act(enum way way, const struct spec *changes);
/* Checks the job with the changes, and makes them. A job that is the caller's gets their groups. */
bool revise_job(const struct reviser *reviser, enum way way, struct db *db,
                const struct job_row *row, const struct spec *changes, struct refusal *refusal);
