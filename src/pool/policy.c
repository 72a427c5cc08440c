#include "pool/policy.h"

#include <sys/param.h>

const char *const policy_names[] = {"doubling", "queue-first", "adaptive", NULL};
const char *const when_full_names[] = {
    "abort", "discard", "discard-oldest", "discard-newest", "caller-runs", "block", NULL,
};
const char *const resize_reason_names[] = {
    "double",     "step",   "core",      "queue_full", "trim",
    "keep_alive", "config", "resources", "adapt",      NULL,
};

static struct decision act(enum action action)
{
    return (struct decision){.action = action};
}

static struct decision grow(unsigned growth, enum resize_reason reason)
{
    return (struct decision){ACTION_GROW, growth, reason};
}

static bool may_start(const struct policy *policy, struct pool_load load)
{
    return policy->kind != POLICY_ADAPTIVE || load.total - load.idle < load.target;
}

static bool has_idle(const struct policy *policy, struct pool_load load)
{
    return load.idle > 0 && may_start(policy, load);
}

static bool may_grow(const struct policy *policy, struct pool_load load)
{
    return load.total < policy->max && !load.starved && may_start(policy, load);
}

/* The adaptive policy's target does its doubling, so that pool grows by single steps. */
static struct decision grow_first(const struct policy *policy, struct pool_load load)
{
    if (has_idle(policy, load))
        return act(ACTION_USE_IDLE);
    if (!may_grow(policy, load))
        return act(ACTION_QUEUE);
    if (policy->kind == POLICY_ADAPTIVE)
        return grow(1, RESIZE_ADAPT);
    if (load.total > 0 && 2 * load.total <= policy->max)
        return grow(load.total, RESIZE_DOUBLE);
    return grow(1, RESIZE_STEP);
}

static struct decision queue_first(const struct policy *policy, struct pool_load load)
{
    bool growable = may_grow(policy, load);
    if (growable && load.total < policy->min)
        return grow(1, RESIZE_CORE);
    if (has_idle(policy, load))
        return act(ACTION_USE_IDLE);
    if (load.queued < policy->queue)
        return growable && load.total == 0 ? grow(1, RESIZE_CORE) : act(ACTION_QUEUE);
    return growable ? grow(1, RESIZE_QUEUE_FULL) : act(ACTION_QUEUE);
}

struct decision policy_arrival(const struct policy *policy, struct pool_load load)
{
    return policy->kind == POLICY_QUEUE_FIRST ? queue_first(policy, load)
                                              : grow_first(policy, load);
}

/* A queued job takes an idle worker. Failing that, it arrives again behind the rest. */
struct decision policy_backlog(const struct policy *policy, struct pool_load load)
{
    if (has_idle(policy, load))
        return act(ACTION_USE_IDLE);
    return policy_arrival(policy, load);
}

int policy_room(const struct policy *policy, struct pool_load load)
{
    unsigned size = policy->kind == POLICY_ADAPTIVE      ? load.target
                    : policy->kind == POLICY_QUEUE_FIRST ? MAX(MAX(policy->min, 1), load.total)
                                                         : policy->max;
    size = MIN(MIN(size, policy->max), load.starved ? load.total : size);
    return (int)size - (int)(load.total - load.idle);
}

unsigned policy_shortfall(const struct policy *policy, struct pool_load load)
{
    bool eager = policy->kind != POLICY_QUEUE_FIRST && may_grow(policy, load);
    return eager && load.total < policy->min ? policy->min - load.total : 0;
}

unsigned policy_trim(const struct policy *policy, struct pool_load load)
{
    unsigned cut = load.total / 4;
    /* Under the adaptive policy, jobs that are queued beside idle workers may not use them. */
    bool slack =
        (load.queued == 0 || policy->kind == POLICY_ADAPTIVE) && 2 * load.idle > load.total;
    return slack && load.total - cut >= policy->min ? cut : 0;
}

bool policy_expires(const struct policy *policy, struct pool_load load, double idle_for)
{
    return idle_for >= policy->keep_alive && load.total > policy->min;
}
