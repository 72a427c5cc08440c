/*
 * A process that the runner started, and all that descend from it. The runner is a subreaper and
 * has one family at a time, so every child it has or inherits is a member.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct family {
    pid_t leader;
    bool leader_alive;
    bool anyone_alive;
    int status; /* the leader's, from wait4() */

    bool ending;
    double kill_at; /* on CLOCK_MONOTONIC; INFINITY until it is ending */

    double cpu_user, cpu_system; /* of those reaped so far */
    int64_t max_rss;
};

struct family family_of(pid_t leader);
void family_signal(const struct family *family, int signal);
/* Sends SIGTERM, once. family_tend() follows it with SIGKILL after the grace. */
void family_end(struct family *family, double grace);
/* Call when a child has changed state. */
void family_reap(struct family *family);
/* Call by `kill_at`. Also ends whoever outlives the leader. */
void family_tend(struct family *family, double grace);
