/* The tasks of an MPI program are started by that MPI's own launcher, which makes them ranks. */
#pragma once

#include "slurm/call.h"

/* Adds the launcher's words, if the step has several tasks that are to be ranks. Exits if it has
 * none. */
void mpi_add_launcher(const struct call *call, int tasks, struct buffer *words);
/* Has the launcher start them here, and leave their CPUs alone. */
void mpi_export_settings(void);
/* That of a process that the launcher has started. */
int mpi_rank(void);
