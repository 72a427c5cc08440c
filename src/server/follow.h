/*
 * Sending a job's output to a client, from its files, at the client's own pace. Nothing is read
 * for a client that has not taken what it was sent.
 */
#pragma once

#include "jobs/callers.h"
#include "server/internal.h"
#include "store/reading.h"

struct follow {
    struct output_position position;
    uint32_t last_attempt; /* the job's latest, if it has finished */
    /* If not 0, only the last attempt's output is sent, at the end, and only up to so many bytes.
     */
    int64_t limit;
    bool brand_new; /* nothing can have been written yet */
    bool brief;     /* a clean success's record has only its id, state and attempt */
    bool is_caller; /* of a foreground job, and so gets its turn */
    struct pipes pipes;
    bool one_attempt;
    bool snapshot; /* it ends with what there is now */
    /* Answered with the job's record at the end. Without one, a `job` event comes instead. */
    struct request *request;
    struct request *after; /* no event goes before the reply to this one */
};

struct pipes pipes_read(const json_t *request);
void follow_start(struct connection *connection, const struct follow *follow);
void followers_pump(struct connection *connection);
/* Lets go of a job whose output was too much to send. */
void followers_forget(struct connection *connection, int64_t id);
void followers_drop(struct connection *connection);
