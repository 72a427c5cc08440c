/*
 * Waiting for the jobs that have a label. All the jobs that wait for the same share one gate, so a
 * batch after a batch costs no edges. The store says how far the label has got, and is asked again
 * when the last job that was unfinished has ended. Only the event loop calls this.
 */
#pragma once

#include "jobs/graph/graph.h"

struct gates;

FRESH struct gates *gates_new(struct registry *registry, struct store *store,
                              const struct graph_hooks *hooks, void *data);
/* The row has a label. */
void gates_add(struct gates *gates, struct job *job, const struct dependency_row *row);
void gates_remove(struct job *job);
/* Call once the job's end is stored. */
void gates_note_end(const struct job *job);
/* Call once a finished job has come back, and before one is given other labels. */
void gates_note_change(const struct job *job);
/* Asks again after a read that failed, and after the end of a job that got the label as it ran. */
void gates_tick(struct gates *gates);
/* Whether a gate may be about to open or to shut. */
bool gates_are_moving(const struct gates *gates);

/* The label that it waits for, or NULL; and then one of its unfinished jobs, or 0. */
const char *gates_awaited(const struct job *job, int64_t *parent);
