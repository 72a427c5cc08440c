/* Giving up root. Only a child of the runner does so. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Closes all descriptors but the first `kept`. If the user is not the runner's own, it takes them
 * on for good, and they cannot trace the process until it executes a program. `groups` has gid_t.
 */
bool rights_drop(uid_t uid, gid_t gid, const struct buffer *groups, int kept);
