/*
 * The jobs of one batch, from their submission until their output is printed. Only a window of them
 * exists at a time, so memory does not grow with the input.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>

#include "cli/batch/printer.h"

TAILQ_HEAD(members, member);

struct batch {
    struct client *client;
    json_t *defaults;
    json_t *hooks;   /* the `hook` request, or NULL */
    json_t *opening; /* the `batch` request */
    bool detached, keep_order, as_json, line_buffer;
    size_t window;
    struct tally tally;
    struct printer printer;

    struct members all; /* in input order */
    struct members unsent;
    STAILQ_HEAD(questions, question) asked;
    RB_HEAD(member_tree, member) by_id;
    size_t count;                 /* of all */
    size_t underway;              /* sent, and not finished */
    size_t accepted;              /* of those, how many have an id */
    size_t borrowed;              /* of those, how many are another call's, and kept */
    size_t unanswered_bytes;      /* of jobs' input */
    int64_t made, replaced, kept; /* items; those that replace a job count as made too */
    char *first_cause;            /* why the first of those runs again */
    int64_t first_made;           /* its id, or 0 */
    int64_t
        outdated; /* of those that are kept: a program of theirs has changed since they started */
    char *changed_program;
    json_t *program_times;
    bool has_refusals, told_reason;
    bool is_open, is_complete; /* as the daemon has been told */
    bool halted;               /* nothing more is sent */
};

/* Call once the settings above are filled in. */
void batch_start(struct batch *batch);
/* From now on the daemon counts the batch as lacking jobs, even if this process is killed. */
void batch_open(struct batch *batch);
/* Ends that. */
void batch_complete(struct batch *batch);
/* Whether each item that was added has been accepted. */
bool batch_has_all_jobs(const struct batch *batch);
bool batch_has_room(const struct batch *batch);
/* Takes the job's fields, its input and its tag. */
void batch_add(struct batch *batch, int64_t number, json_t *job, struct buffer *input, char *tag);
/* Handles all that the daemon has sent, and reconnects if it has gone. */
void batch_receive(struct batch *batch);
void batch_free(struct batch *batch);
