/*
 * The first process of a job of sbatch or srun. It completes the environment, starts the script or
 * srun, turns the daemon's warning into the signal of --signal, and ends as its child does.
 */
#pragma once

/* Followed by the script's name and its arguments. The script itself is the input. */
#define SUPERVISE_SCRIPT "sbatch"
/* Followed by srun's arguments. */
#define SUPERVISE_SRUN "srun"

/* Followed by salloc's command. */
#define SUPERVISE_SALLOC "salloc"
/* Followed by a task's command. This is for an MPI's launcher to run, and supervises nothing. */
#define SUPERVISE_RANK "rank"

int supervise(int argc, char **argv);
