/* Prints the output of a batch's jobs, each job's in one piece. */
#pragma once

#include "cli/batch/tally.h"
#include "cli/output.h"

/* The daemon sends so much of a job's output unasked. More stays with it until its turn comes. */
#define OUTPUT_HELD_MAX (8 * KIB)

/* One job's output, while it waits to be printed. */
struct held_output {
    struct output output;
    struct buffer streams[STREAM_COUNT];
    int64_t kept_attempt; /* if not 0, the output of this attempt has to be fetched */
};

struct printer {
    struct client *client;
    struct tally *tally;
    struct client second; /* for fetching; it has no path until it is needed */
    int error;
};

/* For --line-buffer: prints the lines of an output event at once. */
void printer_pass(struct printer *printer, struct held_output *held, const json_t *event);
/* Empties `held`. */
void printer_print(struct printer *printer, int64_t id, struct held_output *held);
void printer_free(struct printer *printer);
void held_output_free(struct held_output *held);
