/*
 * Jobs that could not start for a cause that may pass, such as a directory that is away. A user's
 * jobs with the same cause wait together. Now and then one is tried, and if it starts, all go on.
 */
#pragma once

#include "jobs/life.h"

/* Unless it `is_patient`, a job fails after a while if no other of its user's has stalled: its
 * directory may be a typo. */
void stall_enter(struct jobs *jobs, struct job *job, const char *cause, bool is_patient);
/* Does nothing if the job is in none. */
void stall_leave(struct job *job);
FRESH char *stall_explain(const struct stall *stall);
/* The hooks get `jobs`. */
void stalls_tick(struct jobs *jobs, const struct graph_hooks *hooks);
