#include "tune/history.h"

#include <math.h>

/* A job that used this share of a CPU was competing for one. */
#define COMPETING_SHARE 0.02
/* Jobs that together used this share of the CPUs were holding each other up. */
#define SATURATED_SHARE 0.7

struct edge {
    double time;
    size_t run;
    bool start;
};

/* What went on while a run did: CPU seconds used, and seconds of competing jobs. */
struct crowding {
    double cpu;
    double competitors;
};

static int compare_edges(const void *a, const void *b)
{
    return COMPARE(((const struct edge *)a)->time, ((const struct edge *)b)->time);
}

static int compare_arrivals(const void *a, const void *b)
{
    return COMPARE(((const struct run *)a)->arrival, ((const struct run *)b)->arrival);
}

static struct crowding *measure_crowding(const struct history *history)
{
    AUTO_FREE struct edge *edges = xcalloc(2 * history->count, sizeof(*edges));
    struct crowding *during = xcalloc(history->count, sizeof(*during));
    for (size_t i = 0; i < history->count; i++) {
        const struct run *run = &history->runs[i];
        edges[2 * i] = (struct edge){run->arrival + run->wait, i, true};
        edges[2 * i + 1] = (struct edge){run->arrival + run->wait + run->duration, i, false};
    }
    qsort(edges, 2 * history->count, sizeof(*edges), compare_edges);

    struct crowding rate = {0}, total = {0};
    for (size_t i = 0; i < 2 * history->count; i++) {
        const struct run *run = &history->runs[edges[i].run];
        double elapsed = i > 0 ? edges[i].time - edges[i - 1].time : 0;
        double sign = edges[i].start ? 1 : -1;
        double share = run->cpu / run->duration;

        total.cpu += rate.cpu * elapsed;
        total.competitors += rate.competitors * elapsed;
        during[edges[i].run].cpu -= sign * total.cpu;
        during[edges[i].run].competitors -= sign * total.competitors;
        rate.cpu += sign * share;
        rate.competitors += share >= COMPETING_SHARE ? sign : 0;
    }
    return during;
}

/*
 * Eight CPU-bound jobs on two cores each look as if they slept for three quarters of the time.
 * So where the CPUs were saturated, the time that a job spent waiting for one is taken off.
 */
void history_prepare(struct history *history)
{
    if (history->count == 0)
        return;
    qsort(history->runs, history->count, sizeof(*history->runs), compare_arrivals);
    double first = history->runs[0].arrival;
    for (size_t i = 0; i < history->count; i++) {
        struct run *run = &history->runs[i];
        run->arrival -= first;
        run->wait = fmax(run->wait, 0);
        run->duration = fmax(run->duration, 1e-6);
    }

    AUTO_FREE struct crowding *during = measure_crowding(history);
    for (size_t i = 0; i < history->count; i++) {
        struct run *run = &history->runs[i];
        double capacity = history->cpus * run->duration;
        double stretch =
            during[i].cpu >= SATURATED_SHARE * capacity ? during[i].competitors / capacity : 1;
        double stalled = run->cpu * (fmax(stretch, 1) - 1);
        run->alone = fmax(run->duration - stalled, fmin(run->cpu, run->duration));
    }
}
