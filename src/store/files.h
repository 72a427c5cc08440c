/* Jobs' output files. All of this blocks, so it is not for the event loop. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"
#include "wire/output.h"

/* Adds at most `size` bytes from `offset`. A stream without a file is empty. */
int output_read(int directory, struct output_name name, int64_t offset, size_t size,
                struct buffer *out);
/* The offset at which the last so many lines start. */
int64_t output_tail(int directory, struct output_name name, int64_t lines);
int64_t output_size(int directory, struct output_name name);
/* Whether less of the stream is there than the attempt wrote, as after a power cut. */
bool output_is_cut(struct db *db, int directory, int64_t id, uint32_t attempt, enum stream stream);
/* As lines_read_last(). */
void output_last_line(int directory, int64_t id, uint32_t attempt, enum stream stream,
                      struct buffer *line);

/* Deleting a large file takes long, so the writer only moves it, and a reader deletes it. */
void output_discard(const struct directories *directories, int64_t id, uint32_t attempts);
void trash_empty(const struct directories *directories);
