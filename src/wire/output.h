/* The files that a runner writes and the daemon reads, and the disk space they must leave. */
#pragma once

#include "base/util.h"

enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_COUNT,
    /* A handler's answer that is too long for its journal note, on its way to the store. */
    STREAM_ANSWER = STREAM_COUNT,
    /* A struct stream_switch for each time that the job went from one stream to the other. */
    STREAM_ORDER,
};

/* How much each stream held at that moment. */
struct stream_switch {
    int64_t sizes[STREAM_COUNT];
};

/* Ends with NULL. */
extern const char *const stream_names[];

struct output_name {
    char text[48];
};

struct output_name output_name(int64_t id, uint32_t attempt, enum stream stream);

/* Free bytes above the floor that is kept for recording results: 64 MiB, or an eighth. */
int64_t output_room(int directory);
