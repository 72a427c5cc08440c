/* Submitting a job and staying with it to its end, as `run` and `submit --follow` do. */
#pragma once

#include "cli/command.h"

/* Each takes a job that is described, and gives the exit status. This one prints the output that
 * the daemon stores, or joins the job's terminal. */
int follow_stored(struct invocation *invocation);
/* Runs the command as a child. If the daemon says that it cannot be one, `bar` is set to why. */
int follow_foreground(struct invocation *invocation, char **bar);
