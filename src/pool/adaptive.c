#include "pool/adaptive.h"

#include <math.h>

#include "base/util.h"

/* So long after the last backlog, the target starts to halve each second: the next work may differ.
 */
#define IDLE_GRACE 2.0
/* Up to this share of the jobs may want a CPU however few there are: they are only starting or
 * waking. */
#define INCIDENTAL_SHARE 0.125
#define USABLE_MEMORY 0.9
/* Jobs whose memory is growing are expected to go on for so long. */
#define GROWTH_HORIZON 3.0
#define MEMORY_STALL_MAX 0.1
#define IO_STALL_MAX 0.5
#define ON_DISK_MAX 4

const char *const limit_names[] = {"demand", "cpu", "memory", "io", "throughput", "max"};

static unsigned least_width(const struct policy *policy)
{
    return MAX(policy->min, 1);
}

void adaptive_init(struct adaptive *adaptive, const struct policy *policy, double now)
{
    *adaptive =
        (struct adaptive){least_width(policy), LIMIT_DEMAND, .read_at = now, .backlog_at = now};
    probe_reset(&adaptive->probe, adaptive->target, now);
}

struct start adaptive_note_start(struct adaptive *adaptive, double now)
{
    return probe_note_start(&adaptive->probe, now);
}

static void blend(double *mean, double value, double weight)
{
    *mean += (value - *mean) * fmin(weight, 1);
}

void adaptive_note_end(struct adaptive *adaptive, struct start start, double seconds,
                       double peak_memory, double now)
{
    probe_note_end(&adaptive->probe, start, seconds, now);
    if (peak_memory > 0)
        blend(&adaptive->ended_peak, peak_memory, peak_memory > adaptive->ended_peak ? 0.5 : 0.1);
}

/*
 * A job is added for each that sleeps. The cores are kept a little oversubscribed, and more so when
 * it is chance how many of the jobs compute. Other programs' use of the cores does not count.
 */
static double cpu_room(const struct adaptive *adaptive, double cpus)
{
    double runnable = fmax(adaptive->runnable, 1e-3), sleeping = fmax(adaptive->busy - runnable, 0);
    double wanted = cpus + 0.6 + 1.5 * sqrt(cpus * sleeping / fmax(adaptive->busy, 1));

    wanted = fmax(wanted, INCIDENTAL_SHARE * adaptive->busy);
    /* A job with many threads fills several cores. */
    if (runnable > adaptive->busy)
        return fmax(adaptive->busy * wanted / runnable, 1);
    return fmax(sleeping + wanted,
                fmax(adaptive->busy, 1) * cpus / fmax(runnable, adaptive->runnable_lately));
}

static double memory_room(const struct adaptive *adaptive, const struct readings *readings)
{
    double largest = readings->largest_memory, mean = readings->memory / MAX(readings->busy, 1);
    double each = adaptive->ended_peak > 0 ? fmax(adaptive->ended_peak, mean)
                                           : largest + GROWTH_HORIZON * adaptive->memory_growth;
    double usable =
        USABLE_MEMORY * (readings->free_memory + readings->memory) - fmax(largest - each, 0);

    if (readings->memory_stall > MEMORY_STALL_MAX && readings->memory > readings->free_memory / 4)
        return 0.75 * readings->busy;
    return floor(usable / fmax(each, 1));
}

static bool is_disk_bound(const struct adaptive *adaptive, const struct readings *readings)
{
    return adaptive->on_disk > adaptive->busy / 2 && !(readings->io_stall < IO_STALL_MAX);
}

/* Once jobs end, their throughput tells better what the disk can take. */
static double io_room(const struct adaptive *adaptive, const struct readings *readings)
{
    return is_disk_bound(adaptive, readings) && probe_is_blind(&adaptive->probe)
               ? adaptive->busy - adaptive->on_disk + ON_DISK_MAX
               : INFINITY;
}

static void take_readings(struct adaptive *adaptive, const struct readings *readings,
                          double elapsed)
{
    double weight = elapsed / (2 * ADAPTIVE_INTERVAL);

    blend(&adaptive->busy, readings->busy, weight);
    blend(&adaptive->runnable, readings->runnable, weight);
    blend(&adaptive->runnable_lately, readings->runnable, weight / 5);
    blend(&adaptive->on_disk, readings->on_disk, weight);
    blend(&adaptive->memory_growth,
          fmax(readings->largest_memory - adaptive->largest_memory, 0) / elapsed, weight / 2);
    adaptive->largest_memory = readings->largest_memory;
}

static void rest(struct adaptive *adaptive, const struct policy *policy, unsigned busy, double now)
{
    double idle = now - fmax(adaptive->read_at, adaptive->backlog_at + IDLE_GRACE);

    probe_skip(&adaptive->probe);
    if (idle > 0) {
        unsigned width =
            (unsigned)fmax(adaptive->target * exp2(-idle), MIN(2 * busy, adaptive->target));
        adaptive->target = MAX(width, least_width(policy));
        adaptive->ended_peak = 0;
        probe_reset(&adaptive->probe, adaptive->target, now);
    }
    adaptive->limited_by = LIMIT_DEMAND;
}

/* Run times say something about a width only while the pool is at it. */
static void search(struct adaptive *adaptive, const struct policy *policy,
                   const struct readings *readings, double room, double now)
{
    struct probe *probe = &adaptive->probe;

    blend(&adaptive->capped_for, room < 0.8 * probe->width, (now - adaptive->read_at) / 0.5);
    if (adaptive->capped_for > 0.7 && readings->starting == 0)
        probe_reset(probe, probe->width, now);
    else if (!probe_is_blind(probe) &&
             (readings->busy > probe->width || readings->starting > probe->width / 8))
        probe_skip(probe);
    else if (readings->busy >= 0.8 * probe->ceiling)
        probe_advance(probe, least_width(policy), policy->max, now);
}

static void adapt(struct adaptive *adaptive, const struct policy *policy,
                  const struct readings *readings, double now)
{
    take_readings(adaptive, readings, fmax(now - adaptive->read_at, 1e-3));
    double rooms[] = {
        [LIMIT_DEMAND] = INFINITY,
        [LIMIT_CPU] = round(cpu_room(adaptive, readings->cpus)),
        [LIMIT_MEMORY] = memory_room(adaptive, readings),
        [LIMIT_IO] = round(io_room(adaptive, readings)),
    };
    enum limit tightest = LIMIT_CPU;

    /* A handler that is starting may compute far more than it will later. */
    if (readings->starting > 0)
        rooms[LIMIT_CPU] = fmax(rooms[LIMIT_CPU], MIN(readings->busy, adaptive->target));
    for (enum limit limit = LIMIT_CPU; limit < ARRAY_SIZE(rooms); limit++)
        tightest = rooms[limit] < rooms[tightest] ? limit : tightest;
    search(adaptive, policy, readings, rooms[tightest], now);

    bool is_kept_waiting = readings->busy < adaptive->target;
    adaptive->target =
        (unsigned)fmax(fmin(rooms[tightest], adaptive->probe.ceiling), least_width(policy));
    adaptive->backlog_at = now;
    if (adaptive->target >= policy->max)
        adaptive->limited_by = LIMIT_MAX;
    else if (rooms[tightest] <= adaptive->probe.width)
        adaptive->limited_by = tightest;
    else if (is_kept_waiting)
        adaptive->limited_by = LIMIT_DEMAND;
    else if (adaptive->runnable > readings->cpus && adaptive->runnable > adaptive->busy / 2)
        adaptive->limited_by = LIMIT_CPU;
    else
        adaptive->limited_by = is_disk_bound(adaptive, readings) ? LIMIT_IO : LIMIT_THROUGHPUT;
}

void adaptive_update(struct adaptive *adaptive, const struct policy *policy,
                     const struct readings *readings, double now)
{
    unsigned width = MAX(MIN(adaptive->probe.width, policy->max), least_width(policy));

    if (width != adaptive->probe.width || adaptive->probe.best > policy->max) {
        probe_reset(&adaptive->probe, width, now);
        adaptive->target = width;
    }
    if (readings->backlog)
        adapt(adaptive, policy, readings, now);
    else
        rest(adaptive, policy, readings->busy, now);
    adaptive->read_at = now;
}
