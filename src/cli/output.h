/* Fetching a job's output, across restarts of the daemon, without losing or repeating a byte. */
#pragma once

#include "cli/client.h"
#include "cli/record.h"

struct output {
    struct client *client;
    json_t *request; /* the members of a `log` */
    /* Takes the bytes of each output event. Any result but 0 ends the fetch. */
    int (*write)(struct output *output, enum stream stream, const struct buffer *data,
                 const json_t *event);
    int error;
    struct position position;
};

/* Gives the line that ends it: one with `job`, or a refusal; or NULL if `write` ended it. */
json_t *output_fetch(struct output *output);
/* Whether what that request asked for has been deleted, by the job's record. */
bool output_is_deleted(const json_t *request, const json_t *job);

static inline int stream_fd(enum stream stream)
{
    return stream == STREAM_STDERR ? 2 : 1;
}
