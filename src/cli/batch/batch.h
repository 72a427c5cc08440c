/*
 * The jobs of one `tpool map`, from their submission until their output is printed. Only a window
 * of them exists at a time, so memory does not grow with the input.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>

#include "cli/batch/tally.h"
#include "cli/client.h"

TAILQ_HEAD(members, member);

struct batch {
    struct client *client;
    json_t *defaults;
    const char *key_prefix;
    bool detached, keep_order, as_json;
    size_t window;
    /* For a detached batch with -j: each job waits for the one `window` before it. */
    int64_t *chain;
    struct tally tally;

    struct members all;    /* in input order */
    struct members unsent; /* a member is in at most one of these two */
    struct members asked;
    RB_HEAD(member_tree, member) by_id;
    size_t count;    /* of all */
    size_t underway; /* sent, and not finished */
    size_t accepted; /* of those, how many have an id */
    bool defaults_unanswered;

    bool halted; /* nothing more is sent */
    int error;   /* from writing output */
};

/* Call once the settings above are filled in. */
void batch_start(struct batch *batch);
bool batch_has_room(const struct batch *batch);
/* Takes the job's fields. */
void batch_add(struct batch *batch, int64_t number, json_t *job);
/* Handles all that the daemon has sent, and reconnects if it has gone. */
void batch_receive(struct batch *batch);
void batch_free(struct batch *batch);
