/* Giving up root. Only a child of the runner does so. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Closes all but the standard descriptors, and takes on the user for good. That user cannot trace
 * the process until it executes a program. `groups` has gid_t. */
bool rights_drop(uid_t uid, gid_t gid, const struct buffer *groups);
/* The same, but if the user is the runner's own, only the descriptors are closed. */
bool rights_lend(uid_t uid, gid_t gid, const struct buffer *groups);
