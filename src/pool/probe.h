/*
 * Finds the smallest width that gives the best throughput, by trying others and keeping what
 * helped. Throughput is the width over the mean run time, so only run times are measured. Pure.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the host keeps for a job from its start to its end. */
struct start {
    uint64_t number;
    double at;
};

struct run_times {
    double count, sum, squares;
};

/* Jobs that started together. Taking jobs by their start keeps the short ones from being
 * overcounted. */
struct cohort {
    uint64_t from; /* the number of its first */
    unsigned started;
    double open_starts; /* the sum of the start times of those that have not ended */
    struct run_times ended;
};

struct probe {
    unsigned width;
    unsigned
        ceiling; /* below the width while jobs take far longer than they did; otherwise the same */
    unsigned best; /* the width to go back to, or 0 */
    struct run_times at_best, at_width;
    struct run_times
        unhindered;  /* at all the widths at which jobs did not seem to hold each other up */
    unsigned rounds; /* how many cohorts have been measured at this width */
    struct cohort closed, open;
    uint64_t starts;
    double since; /* when the width was last set */

    bool doubling;     /* no wider trial has failed yet */
    double step;       /* the logarithm of the next trial's width over the best */
    unsigned patience; /* it stays at the best for so many times as long as the last trial took */
    unsigned trial_rounds;
    double began_at; /* when it last forgot all */
    double last_end; /* of a job that started since then, or 0 */
};

/* Forgets what it has measured, and starts doubling from this width. */
void probe_reset(struct probe *probe, unsigned width, double now);
/* Leaves out the jobs that have started so far, because the pool has not been at its width. */
void probe_skip(struct probe *probe);

struct start probe_note_start(struct probe *probe, double now);
void probe_note_end(struct probe *probe, struct start start, double seconds, double now);

/* Call often, while the pool is at its width and has more work. */
void probe_advance(struct probe *probe, unsigned min, unsigned max, double now);
/* Whether it has no run time to go by. */
bool probe_is_blind(const struct probe *probe);
