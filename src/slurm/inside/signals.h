/* Slurm signals a job's batch shell or the tasks of its srun. The daemon knows only whole jobs. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* The `warn_signal` of a job with --signal. It harms no other process that it reaches. */
#define SUPERVISOR_WARNING SIGURG

/* The supervisor of that daemon's job, among the processes that the caller may look into; or 0. */
pid_t signals_find_supervisor(const char *socket, int64_t id);
/* To the supervisor's batch shell, or else to the tasks of each srun, and not to what those have
 * started. */
void signals_send(pid_t supervisor, bool to_shell, int signal);
