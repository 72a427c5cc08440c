/* The part of a stored job that only starting it needs. For a worker's thread. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

/* A buffer whose `data` is NULL was not given. */
struct launch {
    uint32_t uid;
    uint32_t gid;
    double timeout;                            /* or NAN */
    struct buffer argv, command, payload, cwd; /* JSON */
    struct buffer umask, env, input;
};

/* Gives -ENOENT if there is no such job. */
int launch_read(struct store *store, int64_t id, struct launch *launch, char **why);
void launch_free(struct launch *launch);
