/* Choosing which settings to replay, and judging them. */
#pragma once

#include "tune/replay.h"

struct trial {
    struct policy policy;
    struct forecast forecast;
};

/* The same settings with another `max`, and with `min` moved only if it has to be. */
struct trial trial_with_max(const struct history *history, const struct policy *policy,
                            unsigned max);

/* Tries a spread of values for `max`, the present one among them, and gives their number. */
size_t advise_spread(const struct history *history, const struct policy *policy,
                     struct trial **trials);

/*
 * Finds the smallest `max` that rejects nothing and keeps the 95th percentile of waits within
 * the goal. If none does that within `memory`, it gives false and the nearest miss.
 */
bool advise_for_goal(const struct history *history, const struct policy *policy, double goal,
                     double memory, struct trial *trial);

/* Whether more workers than CPUs only move the waiting from the queue into the jobs. */
bool is_cpu_bound(const struct history *history);
