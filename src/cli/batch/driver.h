/* Runs a batch from its first item to its summary. */
#pragma once

#include "cli/command.h"

/* Gives the exit status. */
int drive_batch(struct invocation *invocation, bool is_sweep);
