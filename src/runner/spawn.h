/* Starts the process that an order describes, in a session of its own. */
#pragma once

#include "runner/cluster.h"
#include "runner/process_tree.h"
#include "wire/journal.h"
#include "wire/order.h"

enum spawn_step {
    STEP_NONE,
    STEP_CGROUP,
    STEP_CORES,
    STEP_JOURNAL,
    STEP_NICE,
    STEP_USER,
    STEP_DIRECTORY,
    STEP_OUTPUT,
    STEP_EXEC,
};

/* Where a child says why it never became the program. It lies in memory that both share. */
struct spawn_report {
    enum spawn_step failed_step;
    int error;
    enum stream failed_stream; /* with STEP_OUTPUT */
    struct cluster_report cluster;
};

/* For one child at a time. */
struct spawner *spawner_new(void);
/* For the runner's exit, which gives back what is mapped. */
void spawner_free(struct spawner *spawner);
/* On its last child, once that has ended. */
const struct spawn_report *spawner_report(const struct spawner *spawner);

/*
 * Gives the child's pid, or a negative errno. The child writes `started`, if that is given, to
 * the journal with its session: so no process of a job exists that the journal does not name.
 * The order must then stay until the child has ended. `stdio` has a fourth descriptor: the
 * cgroup.procs that the child is to enter, or -1.
 */
pid_t spawn(struct spawner *spawner, const struct order *order, const int stdio[4],
            const struct note *started, struct process_tree *tree);

/* For a child: closes all but the standard descriptors, and takes on the order's user for good. */
bool spawn_change_user(const struct order *order);
