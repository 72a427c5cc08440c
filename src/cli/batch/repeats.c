#include "cli/batch/repeats.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/util.h"

struct slot {
    struct digest digest;
    int64_t number; /* 0 if the slot is free */
};

struct digest digest_of(const void *data, size_t size)
{
    struct digest digest = {hash_bytes(data, size), size};

    for (size_t i = 0; i < size; i++) {
        digest.low = (digest.low + ((const uint8_t *)data)[i]) * 0x9e3779b97f4a7c15;
        digest.low ^= digest.low >> 29;
    }
    return digest;
}

/* A level that is half full is followed by one eight times its size, so nothing is ever moved. */
static uint64_t slots_in(unsigned level)
{
    return UINT64_C(1) << (12 + 3 * level);
}

/* Finds the digest's slot in that level, or the free one that it would take. */
static off_t find(const struct repeats *repeats, unsigned level, struct digest digest,
                  struct slot *slot)
{
    for (uint64_t index = digest.low;; index++) {
        off_t at = (off_t)((slots_in(level) / 4 + index % slots_in(level)) * sizeof(*slot));
        *slot = (struct slot){0};
        if (pread(repeats->file, slot, sizeof(*slot), at) < 0)
            return -errno;
        if (!slot->number || (slot->digest.high == digest.high && slot->digest.low == digest.low))
            return at;
    }
}

static int open_file(struct repeats *repeats)
{
    repeats->file = temporary_file();
    repeats->levels = repeats->file >= 0;
    return MIN(repeats->file, 0);
}

int64_t repeats_add(struct repeats *repeats, struct digest digest, int64_t step)
{
    struct slot slot = {0};
    off_t at = repeats->levels ? 0 : open_file(repeats);

    for (unsigned level = 0; at >= 0 && level < repeats->levels && !slot.number; level++)
        at = find(repeats, level, digest, &slot);
    if (at < 0 || step == 0)
        return at < 0 ? at : slot.number;
    if (!slot.number && ++repeats->used == slots_in(repeats->levels - 1) / 2) {
        repeats->levels++;
        repeats->used = 0;
    }
    slot = (struct slot){digest, slot.number + step};
    return pwrite(repeats->file, &slot, sizeof(slot), at) == sizeof(slot) ? slot.number : -ENOSPC;
}

void repeats_free(struct repeats *repeats)
{
    if (repeats->levels)
        close(repeats->file);
}
