/*
 * A job of a pool with `cluster`. Its first process here is the agent, a child of the runner that
 * has the job's rights and executes nothing. The agent runs srun, passes signals on to the job, and
 * learns its start and its end from a shell on the node. So a node needs nothing of tpoold's.
 */
#pragma once

#include "wire/order.h"
#include "wire/state.h"

/* The runner sends the agent this signal, with the one that is meant for the job as its value,
 * negated for a warning. Without one it tells that the runner has died. */
#define AGENT_SIGNAL SIGRTMIN

/* It lies in memory that the agent and the runner share. All but the first are final at its exit.
 */
struct cluster_report {
    _Atomic double began_at; /* on CLOCK_MONOTONIC; 0 while the job is in Slurm's queue */
    bool is_complete;
    int status; /* as from wait4() */
    double cpu_user, cpu_system;
    int64_t exceeded_memory; /* the job's limit if it ran out of memory, -1 if that is not known; or
                                0 */
    bool timed_out;
    bool is_unreachable; /* the cluster is, and the job has not started */
    char failure[NOTE_TEXT_SIZE];
};

/* `argv` starts srun. It returns only if that cannot be done, with errno set. */
void cluster_be_agent(const struct order *order, char **argv, char **env,
                      struct cluster_report *report);
