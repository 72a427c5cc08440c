/*
 * Turns a stored job and its pool's settings into an order for a runner. It reads the store and
 * looks up users, so it is for a worker's thread.
 */
#pragma once

#include "config/config.h"
#include "wire/order.h"
#include "worker/context.h"

/* The user whom a worker last looked up, kept for a moment because the next job is likely theirs.
 */
struct identity {
    double expires;
    uid_t uid;
    gid_t gid;
    struct buffer groups; /* gid_t */
    struct buffer login;  /* the variables of a login, as strings */
    char *home;
};

void identity_free(struct identity *identity);

struct composer {
    const struct worker_context *context;
    const struct pool_config *pool;
    struct identity *identity;
    unsigned slot;
};

/* Gives -EINVAL if this job can never run; any other error may pass. */
int compose_job(const struct composer *composer, int64_t id, uint32_t attempt, struct order *order,
                char **why);
int compose_warm_up(const struct composer *composer, struct order *order, char **why);
