/* A step: the tasks that one srun starts inside a job. */
#pragma once

#include "slurm/call.h"

/* Exits if srun's options cannot be honoured. */
void step_check(const struct call *call);
_Noreturn void step_become_task(int task, char **argv);
/* Gives the highest exit status of its tasks. A `watcher` is a child that ends when they have. */
int step_run(struct call *call, pid_t watcher);
