/*
 * A job whose command is started by its caller; see wire/turn.h. The runner confines it, keeps its
 * time, signals it and records its result, as for a command of its own. It takes the keeper's word
 * only for the exit status and the usage.
 */
#pragma once

#include "runner/runner.h"

void foreground_run(struct runner *runner, const struct order *order);
