/* The keys of a batch's jobs, by which a batch that is given again finds them. */
#pragma once

#include "cli/batch/repeats.h"
#include "cli/client.h"

struct keys {
    const struct invocation *invocation;
    char *given; /* the user's key; without one, jobs are keyed by the label and their number */
    char *label; /* the batch's own */
    struct repeats repeats;
    bool resumes;
    bool has_numbered; /* release 1.0 keyed some of its jobs, by their line */
};

void keys_init(struct keys *keys, struct client *client);
/*
 * Gives the job its key, which goes by what it runs and which repeat of that it is. Gives the id of
 * a job that has the same work and the resumed label but another key, or else 0.
 */
int64_t keys_add(struct keys *keys, json_t *job, const struct buffer *input, int64_t number);
void keys_free(struct keys *keys);
