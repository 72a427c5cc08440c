/* Reading what a job wrote to a file of its own, of which the daemon gives only the place. */
#pragma once

#include "base/json.h"

/* A stream's bytes from `first` to `end` are in a file, in which the stream begins at `start`. */
struct own_file {
    int fd;
    int64_t start, first, end;
};

/* For an output event that has `file`. Fails if that is no longer what the job wrote. */
int own_file_open(const json_t *event, struct own_file *own, char **why);
