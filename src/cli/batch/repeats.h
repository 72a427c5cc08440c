/*
 * A number for each digest. The table is in a temporary file, because a batch may have any number
 * of items and its memory must not grow with them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct digest {
    uint64_t high, low;
};

struct digest digest_of(const void *data, size_t size);

/* Start from {0}. */
struct repeats {
    int file;
    unsigned levels;
    uint64_t used; /* of the last level's slots */
};

/* Adds to the digest's number, which starts at 0, and gives the sum; or a negative errno. */
int64_t repeats_add(struct repeats *repeats, struct digest digest, int64_t step);
void repeats_free(struct repeats *repeats);
