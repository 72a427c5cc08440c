/*
 * Changes that go through the store first, because they may be about jobs that only it has. Only
 * the event loop calls this. The caller keeps the revision until `done`, which may come at once.
 */
#pragma once

#include "jobs/jobs.h"
#include "wire/refusal.h"

#include "wire/spec.h"

struct revision {
    void (*done)(struct revision *revision);
    struct refusal refusal;
    size_t count;               /* of the jobs that were named and changed */
    struct refusal passed_over; /* why some were not, if others may have been */
};

/* Replaces the fields that the spec has, in a job that is not running. */
void jobs_edit(struct jobs *jobs, struct revision *revision, const struct caller *caller,
               int64_t id, uid_t owner, struct spec *spec);
/* Runs finished jobs again, and with them those that were skipped because of them. */
void jobs_retry(struct jobs *jobs, struct revision *revision, const struct caller *caller,
                struct matches *matches, const json_t *set_env);
/* Deletes finished jobs and their output, a few at a time. */
void jobs_clean(struct jobs *jobs, struct revision *revision, const struct matches *matches);
