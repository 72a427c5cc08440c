/* The real store, loop and jobs in one process, with workers that run nothing until they are told
 * to. */
#pragma once

#include "jobs/jobs.h"
#include "jobs/life.h"
#include "worker/worker.h"

struct rig {
    struct worker_context context;
    struct jobs *jobs;
    char *directory;
    struct worker **workers;
    size_t worker_count;
};

/* The stand-ins for worker/worker.c have to find it. */
extern struct rig rig;

struct config *rig_config(const char *text);
/* The first has a new state directory. */
void rig_start(const char *text);
void rig_open(const char *directory, const char *text);
/* Lets the loop do what is ready. */
void rig_turn(void);
/* Ends the attempt that the worker has, if it has one. */
void rig_end(struct worker *worker, enum ending ending, enum job_state state);
void rig_remove(void);
