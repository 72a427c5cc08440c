/* `tpoold --detach`: going into the background, as tpool asks when it finds no daemon. */
#pragma once

#include "config/config.h"

/*
 * Returns only in the new daemon, with a descriptor to write a byte to once it is ready. The
 * caller's process prints the socket's path; then, unless a daemon was running already, its pid and
 * its log's path.
 */
int detach(const struct daemon_config *config);
