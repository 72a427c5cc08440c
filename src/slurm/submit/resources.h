/* How many CPUs and GPUs, how much memory and which named resources the options add up to. */
#pragma once

#include "slurm/call.h"

/* As in Slurm. */
#define TASKS_MAX 512

/* The number of tasks that the options name, or 0. */
int64_t resources_tasks(const struct call *call);
/* Adds the resources to the request, and their variables to its `set_env`. */
void resources_add(struct call *call, json_t *request);
/* What the options ask for, or 0. These need no daemon. */
int64_t resources_gpus(struct call *call, int64_t tasks);
int64_t resources_gpus_per_task(const struct call *call);
int64_t resources_megabytes(const struct call *call, int64_t cpus, int64_t gpus);
