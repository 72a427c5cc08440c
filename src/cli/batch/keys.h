/* The keys of a batch's jobs, by which a batch that is given again finds them. */
#pragma once

#include "cli/batch/repeats.h"
#include "cli/client.h"

struct keys {
    const struct invocation *invocation;
    const char
        *given;  /* the user's key; without one, jobs are keyed by the label and their number */
    char *label; /* the batch's own */
    struct repeats repeats;
    bool has_numbered; /* release 1.0 keyed some of its jobs, by their line */
};

void keys_init(struct keys *keys, struct client *client);
/* The key of a job that has these fields. It goes by what the job runs, and which repeat of that it
 * is. */
json_t *keys_next(struct keys *keys, const json_t *job, int64_t number);
void keys_free(struct keys *keys);
