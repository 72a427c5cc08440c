/*
 * Sending a job's output to a client, from its files, at the client's own pace. Nothing is read
 * for a client that has not taken what it was sent.
 */
#pragma once

#include "server/internal.h"
#include "wire/output.h"

struct follow {
    int64_t id;
    uint32_t attempt;      /* the one to start with */
    uint32_t last_attempt; /* the job's latest, if it has finished */
    int64_t offsets[STREAM_COUNT];
    bool muted[STREAM_COUNT];
    bool from_tail; /* the offsets are numbers of lines from the end */
    bool brand_new; /* nothing can have been written yet */
    bool one_attempt;
    bool snapshot; /* it ends with what there is now */
    /* Answered with the job's record at the end. Without one, a `job` event comes instead. */
    struct request *request;
};

void follow_start(struct connection *connection, const struct follow *follow);
void followers_pump(struct connection *connection);
void followers_drop(struct connection *connection);
