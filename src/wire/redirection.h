/*
 * Where an attempt's output goes, if the job names files of its own. A worker sends this with the
 * order. The runner fills in the rest, and keeps it in the attempt's STREAM_REDIRECTION file, so it
 * is a stored format. The daemon itself never touches the job's files: it tells a client which part
 * to read.
 */
#pragma once

#include "wire/output.h"

#define REDIRECTION_VERSION 1

/* The part of a regular file that an attempt has written. */
struct extent {
    uint64_t inode; /* 0 if the stream has no such file, or shares standard output's */
    int64_t start, end;
    uint64_t checksum; /* see extent_checksum() */
};

enum redirection_part {
    /* First each stream's absolute path, or nothing. */
    REDIRECTION_GROUPS = STREAM_COUNT, /* gid_t */
    REDIRECTION_LAST_LINE,
    REDIRECTION_PARTS,
};

struct redirection {
    struct redirection_header {
        uint64_t checksum;
        uint32_t version;
        uint32_t uid, gid; /* with whose rights the files are written */
        uint32_t appends;
        /* Other jobs may be appending too, so the output is also kept as any other's. */
        uint16_t is_shared;
        uint16_t has_result; /* then the streams stay apart, though they may change places */
        uint32_t is_over;    /* the extents will not change again */
        struct extent extents[STREAM_COUNT];
        uint32_t sizes[REDIRECTION_PARTS];
    } header;
    struct buffer parts[REDIRECTION_PARTS];
};

#define AUTO_REDIRECTION __attribute__((cleanup(redirection_free)))

/* Fills an empty buffer. */
void redirection_pack(const struct redirection *redirection, struct buffer *packed);
bool redirection_unpack(const struct buffer *packed, struct redirection *redirection);
/* Gives false if the attempt has no such file, or it is damaged. */
bool redirection_find(int directory, int64_t id, uint32_t attempt, struct redirection *redirection);
void redirection_free(struct redirection *redirection);

/* Of its last few bytes, which tells when a file has been written over. 0 if they cannot be read.
 */
uint64_t extent_checksum(int file, const struct extent *extent);
/* Where a file that this attempt wrote is kept once a retry has started afresh. */
FRESH char *redirection_old_path(const char *path, uint32_t attempt);
/* Opens a path that a user named. It waits for no FIFO, and follows no link into /proc/PID. */
int redirection_open(const char *path, int flags);
