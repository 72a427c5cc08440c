/*
 * What jobs wait for before they are queued: other jobs, and times. Only dependencies that have no
 * outcome yet are in memory; the store has them all. Only the event loop calls this.
 */
#pragma once

#include "jobs/registry/registry.h"
#include "store/store.h"

struct graph;

struct graph_hooks {
    void (*unblocked)(void *data, struct job *job);
    /* Takes the error. */
    void (*skipped)(void *data, struct job *job, enum job_state state, char *error);
};

int graph_new(struct registry *registry, struct loop *loop, struct store *store,
              const struct graph_hooks *hooks, void *data, struct graph **result);

/* The rows must have been read in step with the writes. Follow with graph_carry_out(). */
void graph_link(struct graph *graph, const struct rows *rows);
/* Gives the job's dependents their outcomes. Follow with graph_carry_out(). */
void graph_note_end(struct graph *graph, struct job *parent);
/* Its work goes on in another job, so its cancellation starts none of those that wait for it. */
void graph_note_replaced(struct job *parent);
/* Calls the hooks for the outcomes: for many, a few with each commit. */
void graph_carry_out(struct graph *graph);
bool graph_has_outcomes(const struct graph *graph);
void graph_tick(struct graph *graph);

/* NAN, or a time that has passed, only clears it. */
void graph_set_due(struct graph *graph, struct job *job, double due_at, bool by_wall_clock);
/* It waits for no job and no time any more. */
void graph_unlink(struct graph *graph, struct job *job);
bool graph_blocks(const struct job *job);
/* Adds the jobs that it waits for. */
void graph_parents(const struct job *job, struct ids *parents);
/* Adds the jobs that wait for it by its id, until there are so many in all. */
void graph_children(const struct job *job, struct ids *children, size_t most);
double graph_seconds_until_due(const struct job *job);
