/* How a batch is going: a progress bar on a terminal, and the failures at the end. */
#pragma once

#include "cli/command.h"
#include "cli/progress.h"

/* Set the first three members. */
struct tally {
    struct progress_bar bar;
    bool names_alike; /* so only its command tells one job from another */
    double started_at, drawn_at;
    int64_t done, failed, unknown;
    bool output_lost;
    unsigned failed_states; /* a bit for each */
    struct buffer failures; /* the first few, as strings */
};

void tally_add_job(struct tally *tally, const json_t *job);
/* An item that never became a job. */
void tally_add_refusal(struct tally *tally, int64_t number, const char *why);

/* A job that was deleted while the daemon was out of reach. */
void tally_add_unknown(struct tally *tally, int64_t number, int64_t id);

/* Draws the bar if it is due, and gives the time at which it next is. */
double tally_draw(struct tally *tally, int64_t total, bool total_is_final);
/* Prints the failures and how to retry them, and frees the tally. */
void tally_finish(struct tally *tally, const struct invocation *invocation, const char *label);
