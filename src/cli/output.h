/* Writing one job's output to tpool's own streams, without losing or repeating a byte across
 * restarts. */
#pragma once

#include "cli/client.h"
#include "wire/output.h"

/* Start from {0} and the settings. */
struct output {
    char *tag;        /* it goes before each line, with a tab; or NULL */
    bool whole_lines; /* a line waits for its end, so that other jobs' cannot split it */
    bool as_events;   /* the events are printed, and not their bytes */

    int error;       /* once it is set, nothing more is written */
    bool incomplete; /* some of it is missing, which has been said */
    int64_t attempt;
    int64_t offsets[STREAM_COUNT];
    struct buffer partial[STREAM_COUNT];
    bool in_line[STREAM_COUNT];
};

void output_write(struct output *output, enum stream stream, const char *data, size_t size);
/* Takes the output event that the client gave last. What it has had already is passed over. */
void output_take(struct output *output, struct client *client, const json_t *event);
/* Tells whether the event only says that a file cannot be read, and passes that on. */
bool output_warn(struct output *output, const json_t *event);
void output_complain(struct output *output, int64_t id, const char *cause);
/* Says what the job's record shows to be missing, and tells whether the output is whole. The `log`
 * request may be NULL. */
bool output_check(struct output *output, const json_t *request, const json_t *job);
/* Writes what waits, and frees the rest. */
void output_end(struct output *output);

/* The `follow` request that goes on from where it is. */
json_t *output_resume(const struct output *output, int64_t id);
/* Sends a `log`. Gives the line that ends it, which has `job` or is a refusal; or NULL after an
 * error. */
json_t *output_fetch(struct output *output, struct client *client, json_t *request);

enum stream event_stream(const json_t *event);
