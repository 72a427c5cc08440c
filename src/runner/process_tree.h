/*
 * A process that the runner started, and all that descend from it. The runner is a subreaper and
 * has one tree at a time, so every child it has or inherits is a member, but for its helper. In a
 * foreground job's tree the keeper has the runner's place.
 */
#pragma once

#include "base/process.h"
#include "base/util.h"

struct process_tree {
    pid_t root; /* the runner or the keeper */
    bool is_kept;
    int keeper;          /* its directory in /proc */
    struct pids servers; /* they and their descendants are no members any more */

    pid_t leader;
    bool leader_alive;
    bool anyone_alive;
    int status; /* the leader's, from wait4() */

    pid_t session;       /* a member that has left it is a server, and no part of the job's work */
    double linger;       /* for how long the others may idle once the leader has gone */
    double linger_until; /* on CLOCK_MONOTONIC, as all these times; INFINITY until then */
    struct effort {
        double cpu_time;
        int64_t written;
    } work, serving;     /* of the members in and outside the session, when `linger` last began */
    unsigned slow_turns; /* how often it has begun again for members that did little */
    size_t leftovers;    /* how many of the others had to be ended */
    bool cut_short;      /* one of those was in the session, and had been given time */
    int warning;         /* the signal that some members were warned with, or 0 */

    bool has_agent; /* the leader is one, and passes signals on to the job; see cluster.h */
    bool ending;
    double end_at;  /* INFINITY, unless it has been asked to end in another way */
    double kill_at; /* INFINITY until it is ending */

    double cpu_user, cpu_system; /* of those reaped so far */
    int64_t max_rss, page_faults;

    /* A child that serves the runner. It is neither waited for, signalled nor measured. */
    struct helper {
        pid_t pid; /* or 0 */
        int socket;
    } helper;
};

/* Keeps only the helper. */
void tree_begin(struct process_tree *tree, pid_t leader);
void tree_begin_kept(struct process_tree *tree, pid_t leader, pid_t keeper, int keeper_directory);
/* The caller frees `items`. */
struct pids tree_members(const struct process_tree *tree);
/* So far: of these members, and of all that have been reaped. */
double tree_cpu_time(const struct process_tree *tree, const struct pids *members);
/* Of the leader alone, or NAN. */
double tree_leader_cpu_time(const struct process_tree *tree);
/* Gives the number of live processes that it found. */
size_t tree_signal(const struct process_tree *tree, int signal);
/*
 * Signals the members that expect the signal, so that a shell or a `tee` around them lives on; or
 * all, if none does. Should the leader die of it, the others may outlast it until tree_end().
 */
void tree_warn(struct process_tree *tree, int signal);
/* Leaves out what has detached itself, such as a build server, which may be serving other callers.
 */
void tree_spare_servers(struct process_tree *tree);
/* Sends SIGTERM, once. tree_tend() follows it with SIGKILL after the grace. */
void tree_end(struct process_tree *tree, double grace);
/* With no grace. */
void tree_kill(struct process_tree *tree);
/* With the status from wait4(). */
void tree_note_exit(struct process_tree *tree, int status);
/* Call when a child has changed state. */
void tree_reap(struct process_tree *tree);
/* Whether its leader is alive, or another member in its session that may still finish. */
bool tree_is_at_work(const struct process_tree *tree);
/* The time by which to call tree_tend(). */
double tree_next_duty(const struct process_tree *tree);
void tree_tend(struct process_tree *tree, double grace);

/* As fork(), or a negative errno. The new helper has its end of the socket as standard input. */
pid_t tree_fork_helper(struct process_tree *tree);
void tree_end_helper(struct process_tree *tree);
