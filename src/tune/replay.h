/* Runs a history through the daemon's own pool code, on a virtual clock. */
#pragma once

#include "pool/policy.h"
#include "tune/history.h"

struct forecast {
    double mean_wait, median_wait, p95_wait;
    size_t rejections;
    double average_workers;
    unsigned peak_workers;
    size_t cold_starts;
    double peak_memory; /* of the jobs that run together, each at its own peak */
};

struct forecast replay(const struct history *history, const struct policy *policy);
/* The waits that were recorded. The rest is left 0. */
struct forecast observed(const struct history *history);
