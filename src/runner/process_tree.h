/*
 * A process that the runner started, and all that descend from it. The runner is a subreaper and
 * has one tree at a time, so every child it has or inherits is a member.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct process_tree {
    pid_t leader;
    bool leader_alive;
    bool anyone_alive;
    int status; /* the leader's, from wait4() */

    double linger;       /* for how long the others may outlast the leader */
    double linger_until; /* on CLOCK_MONOTONIC; INFINITY unless they are doing so */
    size_t leftovers;    /* how many of them had to be ended */

    bool ending;
    double kill_at; /* on CLOCK_MONOTONIC; INFINITY until it is ending */

    double cpu_user, cpu_system; /* of those reaped so far */
    int64_t max_rss;
};

struct process_tree tree_of(pid_t leader);
/* Gives the number of live processes that it found. */
size_t tree_signal(const struct process_tree *tree, int signal);
/* Sends SIGTERM, once. tree_tend() follows it with SIGKILL after the grace. */
void tree_end(struct process_tree *tree, double grace);
/* With no grace. */
void tree_kill(struct process_tree *tree);
/* Call when a child has changed state. */
void tree_reap(struct process_tree *tree);
/* Call by `kill_at` and by `linger_until`. */
void tree_tend(struct process_tree *tree, double grace);
