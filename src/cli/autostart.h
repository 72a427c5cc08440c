/* Starting the caller's own daemon, when none answers. */
#pragma once

#include "cli/command.h"

/* Gives its socket's path; or NULL if it is not for tpool to start one. Exits if it cannot be
 * started. */
char *autostart(const struct invocation *invocation);
