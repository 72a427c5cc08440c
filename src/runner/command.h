/* A job that is a command: one process tree, from its start until none of it is left. */
#pragma once

#include "runner/runner.h"

void command_run(struct runner *runner, const struct order *order);
