#include "tune/advice.h"

#include <sys/param.h>

#define SPREAD_MAX 9

struct trial trial_with_max(const struct history *history, const struct policy *policy,
                            unsigned max)
{
    struct trial trial = {.policy = *policy};
    /* Behind an unbounded queue, queue-first never grows past min. */
    bool fixed = policy->kind == POLICY_QUEUE_FIRST && policy->queue == QUEUE_UNBOUNDED;
    trial.policy.max = max;
    trial.policy.min = fixed ? max : MIN(policy->min, max);
    trial.forecast = replay(history, &trial.policy);
    return trial;
}

size_t advise_spread(const struct history *history, const struct policy *policy,
                     struct trial **trials)
{
    size_t count = 0;
    unsigned max = MAX(policy->max / 8, 1);
    for (; count < SPREAD_MAX && max <= POOL_WORKERS_MAX;
         max = max < policy->max ? MIN(2 * max, policy->max) : 2 * max) {
        struct trial *trial = APPEND(*trials, count);
        *trial = max == policy->max ? (struct trial){*policy, replay(history, policy)}
                                    : trial_with_max(history, policy, max);
        if (max > policy->max && trial->forecast.mean_wait == 0 && trial->forecast.rejections == 0)
            break;
    }
    return count;
}

static bool meets(const struct trial *trial, double goal)
{
    return trial->forecast.p95_wait <= goal && trial->forecast.rejections == 0;
}

bool is_cpu_bound(const struct history *history)
{
    double cpu = 0, alone = 0;
    for (size_t i = 0; i < history->count; i++) {
        cpu += history->runs[i].cpu;
        alone += history->runs[i].alone;
    }
    return cpu > 0.7 * alone;
}

/* More workers never lengthen the wait, so the search can halve. */
bool advise_for_goal(const struct history *history, const struct policy *policy, double goal,
                     double memory, struct trial *trial)
{
    /* Past twice the CPUs, CPU-bound jobs would start sooner only to finish later. */
    unsigned most = is_cpu_bound(history) ? MIN(2 * (unsigned)history->cpus, POOL_WORKERS_MAX)
                                          : POOL_WORKERS_MAX;
    unsigned low = 1, high = most;
    while (low < high) {
        unsigned middle = MIN(low + (high - low) / 2, 2 * low);
        *trial = trial_with_max(history, policy, middle);
        if (meets(trial, goal) || trial->forecast.peak_memory > memory)
            high = middle;
        else
            low = middle + 1;
    }
    *trial = trial_with_max(history, policy, low);
    if (trial->forecast.peak_memory > memory && low > 1)
        *trial = trial_with_max(history, policy, low - 1);
    return meets(trial, goal);
}
