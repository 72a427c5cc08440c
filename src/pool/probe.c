#include "pool/probe.h"

#include <math.h>

#include "base/util.h"

/* While no job has ended, the width doubles so often. */
#define BLIND_INTERVAL 0.35
/* What was measured is forgotten if no job ends for so many run times, and so many seconds. */
#define SILENT_RUNS 30
#define SILENT_SECONDS 5.0
/* More workers pay if 1% more of them gives so many percent more throughput. */
#define WORTHWHILE 0.3
#define STEP_MIN 0.15
#define STEP_MAX M_LN2
/* A trial whose result is within so many standard errors of a tie goes on, up to so many rounds. */
#define CLEAR 2.5
#define TRIAL_ROUNDS 3
/* When run times grow by themselves, the width falls by their growth to this power. */
#define RETREAT 0.6
#define PATIENCE_MAX 12
/* A cohort is measured once this share of it has ended. */
#define ENOUGH_ENDED 0.9

static void add(struct run_times *times, double count, double each)
{
    times->count += count;
    times->sum += count * each;
    times->squares += count * each * each;
}

static struct run_times joined(struct run_times a, struct run_times b)
{
    return (struct run_times){a.count + b.count, a.sum + b.sum, a.squares + b.squares};
}

/* Jobs that are still running count with the time that they have had. */
static struct run_times so_far(const struct cohort *cohort, double now)
{
    struct run_times times = cohort->ended;
    double running = cohort->started - times.count;
    if (running > 0)
        add(&times, running, now - cohort->open_starts / running);
    return times;
}

/* The logarithm of one mean run time over another, and its standard error. */
struct change {
    double value, error;
};

static struct change change_between(struct run_times before, struct run_times after)
{
    double spread = before.count * (before.squares * before.count / (before.sum * before.sum) - 1) +
                    after.count * (after.squares * after.count / (after.sum * after.sum) - 1);
    /* A few jobs can be alike by chance, so two more are taken to differ widely. */
    double variance = (spread + 2 * 0.35) / (before.count + after.count);
    return (struct change){log(after.sum / after.count * before.count / before.sum),
                           sqrt(variance * (1 / before.count + 1 / after.count))};
}

void probe_skip(struct probe *probe)
{
    probe->closed = probe->open = (struct cohort){.from = probe->starts};
}

static void set_width(struct probe *probe, unsigned width, double now)
{
    probe->width = probe->ceiling = width;
    probe->at_width = (struct run_times){0};
    probe->rounds = 0;
    probe->since = now;
    probe_skip(probe);
}

void probe_reset(struct probe *probe, unsigned width, double now)
{
    *probe = (struct probe){.starts = probe->starts,
                            .doubling = true,
                            .step = STEP_MAX,
                            .patience = 1,
                            .began_at = now};
    set_width(probe, width, now);
}

struct start probe_note_start(struct probe *probe, double now)
{
    probe->open.started++;
    probe->open.open_starts += now;
    return (struct start){probe->starts++, now};
}

void probe_note_end(struct probe *probe, struct start start, double seconds, double now)
{
    struct cohort *cohort = start.number >= probe->open.from ? &probe->open : &probe->closed;

    if (start.at >= probe->began_at)
        probe->last_end = now;
    if (start.number < cohort->from)
        return;
    cohort->open_starts -= start.at;
    add(&cohort->ended, 1, fmax(seconds, 1e-6));
}

bool probe_is_blind(const struct probe *probe)
{
    return probe->last_end == 0;
}

static double bounded_step(double size, double direction)
{
    return copysign(fmin(fmax(fabs(size), STEP_MIN), STEP_MAX), direction);
}

static bool is_hindered(const struct probe *probe, struct run_times times)
{
    if (probe->unhindered.count < 5)
        return false;
    struct change slower = change_between(probe->unhindered, times);
    return slower.value > 0.12 + slower.error;
}

/* Takes the present width as the best, and tries the next. At a bound it stays, and turns round. */
static void step_on(struct probe *probe, struct run_times times, unsigned min, unsigned max,
                    double now)
{
    unsigned from = probe->width, to = (unsigned)lround(from * exp(probe->step));

    to = probe->step > 0 ? MIN(MAX(to, from + 1), max) : MAX(MIN(to, from - 1), min);
    if (!is_hindered(probe, times))
        probe->unhindered = joined(probe->unhindered, times);
    probe->best = from;
    probe->at_best = times;
    if (to == from) {
        probe->step = bounded_step(0, -probe->step);
        probe->patience = PATIENCE_MAX;
        probe->doubling = false;
    }
    set_width(probe, to, now);
}

static void go_back(struct probe *probe, double next_size, double now)
{
    if (fabs(probe->step) <= STEP_MIN)
        probe->patience = MIN(2 * probe->patience, PATIENCE_MAX);
    probe->step = bounded_step(next_size, -probe->step);
    probe->trial_rounds = probe->rounds;
    probe->doubling = false;
    set_width(probe, probe->best, now);
}

/* `complete` says that a round has just ended. Until then run times can only turn out longer. */
static void judge_trial(struct probe *probe, struct run_times times, bool complete, unsigned min,
                        unsigned max, double now)
{
    struct change slower = change_between(probe->at_best, times);
    double wider = log((double)probe->width / probe->best);
    double gain = (1 - WORTHWHILE) * wider - slower.value;
    bool clear = fabs(gain) > CLEAR * slower.error;
    /* A tie goes to more workers, unless jobs take longer than they do when they are few. */
    bool better = gain > slower.error || clear
                      ? gain > 0
                      : (wider > 0) != is_hindered(probe, wider > 0 ? times : probe->at_best);

    if (!complete) {
        if (gain < -CLEAR * slower.error - 0.5)
            go_back(probe, probe->step / 2, now);
    } else if (!clear && probe->rounds < TRIAL_ROUNDS && !(probe->doubling && better)) {
        return;
    } else if (better) {
        probe->step = bounded_step(1.35 * probe->step, probe->step);
        probe->patience = 1;
        step_on(probe, times, min, max, now);
    } else {
        if (wider < 0 && slower.value > -slower.error / 2)
            probe->unhindered = joined(
                is_hindered(probe, times) && clear ? times : probe->unhindered, probe->at_best);
        go_back(probe, probe->step / 2, now);
    }
}

/* Run times that change by themselves mean that the work has, or what it shares. */
static void watch_best(struct probe *probe, struct run_times latest, bool complete, unsigned min,
                       unsigned max, double now)
{
    struct change slower = change_between(probe->at_best, latest);

    double change = copysign(fmax(fabs(slower.value) - 3 * slower.error, 0), slower.value);

    if (!complete) {
        if (change > M_LN2)
            probe->ceiling = (unsigned)fmax(probe->width * exp(-RETREAT * slower.value), min);
    } else if (fabs(change) > 0.25) {
        probe->step =
            change > 0 ? -fmax(RETREAT * slower.value, STEP_MIN) : bounded_step(change, 1);
        probe->unhindered = change < 0 ? latest : probe->unhindered;
        probe->patience = 1;
        step_on(probe, latest, min, max, now);
    } else if (probe->rounds >= probe->patience * MAX(probe->trial_rounds, 1)) {
        step_on(probe, probe->at_width, min, max, now);
    }
}

static void close_cohort(struct probe *probe)
{
    if (probe->closed.started > 0 || probe->open.started < MAX(probe->width / 2, 1))
        return;
    probe->closed = probe->open;
    probe->open = (struct cohort){.from = probe->starts};
}

static bool has_gone_silent(const struct probe *probe, double now)
{
    double usual =
        probe->best ? probe->at_best.sum / probe->at_best.count : probe->last_end - probe->began_at;
    return now - probe->last_end > fmax(SILENT_RUNS * usual, SILENT_SECONDS);
}

void probe_advance(struct probe *probe, unsigned min, unsigned max, double now)
{
    if (probe_is_blind(probe)) {
        if (now - probe->since >= BLIND_INTERVAL && probe->width < max)
            set_width(probe, MIN(2 * probe->width, max), now);
        close_cohort(probe);
        return;
    }
    if (has_gone_silent(probe, now)) {
        probe_reset(probe, probe->width, now);
        return;
    }

    close_cohort(probe);
    struct run_times latest = so_far(&probe->closed, now), all = joined(probe->at_width, latest);
    bool complete = probe->closed.ended.count >= ENOUGH_ENDED * probe->closed.started;
    if (latest.sum <= 0)
        return;
    if (complete) {
        probe->at_width = all;
        probe->rounds++;
        probe->closed = (struct cohort){.from = UINT64_MAX};
        close_cohort(probe);
    }
    if (probe->best == probe->width)
        watch_best(probe, latest, complete, min, max, now);
    else if (probe->best)
        judge_trial(probe, all, complete, min, max, now);
    else if (complete)
        step_on(probe, all, min, max, now);
}
