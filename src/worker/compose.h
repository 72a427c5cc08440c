/*
 * Turns a stored job and its pool's settings into an order for a runner. It reads the store and
 * looks up users, so it is for a worker's thread.
 */
#pragma once

#include "wire/order.h"
#include "worker/assignment.h"
#include "worker/cgroup.h"
#include "worker/context.h"
#include "worker/identity.h"

struct composer {
    const struct worker_context *context;
    struct assignment assignment;
    struct identity identity;
    struct identity submitter;     /* in a pool that has a user of its own */
    struct cgroup_settings cgroup; /* what the last order needs of its runner's */
};

/* Gives -EINVAL if this job can never run, and -ESRCH for ENDING_NO_USER. Others are the pool's. */
int compose_job(struct composer *composer, struct order *order, char **why);
int compose_warm_up(struct composer *composer, struct order *order, char **why);
