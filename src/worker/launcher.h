/* Putting a pool's launcher before a job's words. For a worker's thread. */
#pragma once

#include "config/config.h"

/* Adds shell text with its first program's full path. Fails if that is not to be found. */
int launcher_resolve(const char *text, struct buffer *out, char **why);
/* `argv` holds strings. Fails in the same way. */
int launcher_wrap(const struct pool_config *pool, struct buffer *argv, char **why);
/* Adds a PATH for the commands of Slurm that an agent needs. Fails in the same way. */
int launcher_find_slurm(struct buffer *out, char **why);
bool launcher_is_srun(const char *launcher);
/* Whether the launcher runs as the pool's user, and so must not have a submitter's environment. */
bool launcher_is_guarded(const struct pool_config *pool);
