#include "wire/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/statvfs.h>

const char *const stream_names[] = {"stdout", "stderr", NULL};

struct output_name output_name(int64_t id, uint32_t attempt, enum stream stream)
{
    struct output_name name;
    snprintf(name.text, sizeof(name.text), "%" PRId64 ".%" PRIu32 ".%s", id, attempt,
             stream == STREAM_ANSWER  ? "answer"
             : stream == STREAM_ORDER ? "order"
                                      : stream_names[stream]);
    return name;
}

int64_t output_room(int directory)
{
    struct statvfs disk;
    /* A file system that reports no size has no floor. */
    if (fstatvfs(directory, &disk) < 0 || disk.f_blocks == 0)
        return INT64_MAX;
    uint64_t floor = MIN(64 * MIB, (uint64_t)disk.f_blocks * disk.f_frsize / 8);
    return (int64_t)((uint64_t)disk.f_bavail * disk.f_frsize) - (int64_t)floor;
}
