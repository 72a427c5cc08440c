/* A warm handler's process: starting it, keeping it between jobs, and ending it. */
#pragma once

#include "runner/runner.h"

/* Nothing tells when a pipe has been read, so that is looked at so often while a handler loads. */
#define LOADING_POLL 0.005

struct handler {
    struct runner *runner;
    bool started; /* it has pipes, although it may have died since */
    struct order order;

    /* The runner keeps the reading end of `requests`, to see what the handler has not read. */
    int requests[2];
    int answers;
    int errors;

    double started_at; /* on CLOCK_BOOTTIME */
    bool is_ready;     /* it has said so, or has taken a job */
    int64_t jobs_served;
    struct buffer recent_errors; /* the end of what it wrote to standard error outside a job */
};

/* Starts the handler that the order describes, unless that very one is running and in step. */
int handler_ensure(struct handler *handler, const struct order *order, char **why);
/* Closes its input, and waits for it to exit: for `patience` seconds, and then by force. */
void handler_stop(struct handler *handler, double patience);
/* Call when `errors` is readable outside a job. */
void handler_read_errors(struct handler *handler);
/* How a handler that has exited did so. */
FRESH char *handler_describe_exit(struct handler *handler, const char *when);
/* Whether the very one that the order describes is running, and in step. */
bool handler_fits(const struct handler *handler, const struct order *order);
/* Carries out ORDER_WARM and ORDER_TRY. */
void handler_warm(struct handler *handler, const struct order *order);
