/* Putting a pool's launcher before a job's words. For a worker's thread. */
#pragma once

#include "base/buffer.h"

/* `argv` holds strings. Fails if the launcher's program is not to be found. */
int launcher_wrap(const char *launcher, struct buffer *argv, char **why);
bool launcher_is_srun(const char *launcher);
