/*
 * The memory and the cores of the runner's process tree. A cgroup enforces them where the order
 * says so. Otherwise the tree's memory is measured, as it is anyway for its peak.
 */
#pragma once

#include "runner/process_tree.h"
#include "wire/order.h"

struct limits {
    struct order_options options;
    char *path;                  /* of the cgroup, or NULL if there is none */
    int cgroup;                  /* or -1 */
    char *origin;                /* the cgroup that a foreground job's command came from, or NULL */
    double began_at, measure_at; /* on CLOCK_MONOTONIC */
    int64_t peak;
    int64_t held; /* these two are as of the last measurement */
    double cpu_time;
    int64_t most_cached; /* the most of mapped files that one process was seen to have */
    bool exceeded;
};

#define NO_LIMITS ((struct limits){.cgroup = -1, .measure_at = INFINITY})

/* `procs` gets the descriptor of cgroup.procs, if the new process has to enter a cgroup. */
int limits_begin(struct limits *limits, const struct order *order, int *procs);
/* Confines a process that the runner has not started. What it leaves is let go back. */
int limits_take_in(struct limits *limits, pid_t pid);
void limits_let_go(struct limits *limits);
/* Tells other runners that what descends from this keeper is a job with memory of its own. */
void limits_mark_keeper(pid_t keeper, bool is_one);
/* Call by `measure_at`. Tells whether it measured. */
bool limits_tend(struct limits *limits, struct process_tree *tree);
/* The most that the tree held, without pages of files, which the kernel can drop. */
int64_t limits_peak(const struct limits *limits, const struct process_tree *tree);
bool limits_exceeded(const struct limits *limits);
/* Call once the tree has gone. */
void limits_end(struct limits *limits);
