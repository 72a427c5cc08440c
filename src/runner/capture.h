/* One stream of an attempt's output, kept in a file that is created on the first byte. */
#pragma once

#include "wire/output.h"

struct capture {
    struct output_name name;
    int file;
    int64_t size;
    int64_t limit;
    bool truncated;
};

struct capture capture_new(int64_t id, uint32_t attempt, enum stream stream, int64_t limit);
/* Keeps what the limit and the disk allow. After one byte is dropped, all later ones are. */
void capture_add(struct capture *capture, const char *data, size_t size);
/* The same, for so many bytes that wait in a pipe. */
void capture_move(struct capture *capture, int pipe, size_t size);
