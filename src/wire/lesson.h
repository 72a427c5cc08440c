/* What the scheduler has learned about a user, or about one kind of their jobs, as it is stored. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kind of the lesson that is about all of a user's jobs. */
#define ANY_KIND 0

/* What is not known is 0. */
struct lesson {
    uint32_t uid;
    uint64_t kind;
    double at; /* when it last changed; `usage` is as of then */
    double usage;
    double runs[2];  /* the last two run times, the latest first */
    double peaks[2]; /* the largest peak of the latest few jobs, and of the few before those */
    unsigned peak_count;
};
