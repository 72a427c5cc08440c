/* A stream of one job's output, held until it can be printed whole. A large one goes to a file. */
#pragma once

#include "base/buffer.h"

struct spool {
    struct buffer memory;
    bool spilled;
    int file;
};

int spool_add(struct spool *spool, const char *data, size_t size);
int spool_write(struct spool *spool, int fd);
void spool_free(struct spool *spool);
