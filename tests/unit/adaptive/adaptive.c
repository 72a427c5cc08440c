/* The adaptive policy on a simulated machine. With ADAPTIVE_REPORT set, it prints each row's
 * figures. */
#include <math.h>
#include <stdio.h>

#include "pool/adaptive.h"
#include "suite.h"

#define WIDTH_MAX 256
#define TIME_STEP 0.005
#define SEEDS 12

struct work {
    const char *name;
    unsigned count, best_width;
    double time_max, busy_max; /* its time over that at the best width, and its mean busy workers */
    double seconds;            /* each job's, when nothing holds it up */
    double spread;             /* the longest job's over the shortest's */
    double computing;          /* the share of the jobs that compute */
    double callers;            /* past so many, a server slows down... */
    double power;         /* ...by their excess to this power: 1 levels off, and more thrashes */
    double fewer_callers; /* its limit during the middle of the work, if that moves */
    bool set_on_entry;    /* the server fixes a call's time when it comes */
    double hogs;          /* threads of other programs */
    double start_up;      /* a handler's, in CPU seconds */
    double memory;        /* each job's share of the machine's, reached over half a second */
    double cpus;
};

struct slot {
    bool busy, warm, computes;
    struct start start;
    double left, start_up;
};

struct machine {
    const struct work *work;
    unsigned seed, noise;
    struct slot slots[WIDTH_MAX];
    unsigned started, busy;
    double now;
    struct adaptive adaptive;
};

struct result {
    double seconds, mean_busy, peak_memory;
};

static double uniform(unsigned *seed)
{
    return rand_r(seed) / (RAND_MAX + 1.0);
}

static double callers(const struct machine *m)
{
    double done = (double)m->started / m->work->count;
    return m->work->fewer_callers > 0 && done > 0.46 && done < 0.54 ? m->work->fewer_callers
                                                                    : m->work->callers;
}

static double server_speed(const struct machine *m)
{
    return m->work->callers > 0 ? pow(fmin(callers(m) / m->busy, 1), m->work->power) : 1;
}

static void start_jobs(struct machine *m, unsigned target)
{
    const struct work *work = m->work;
    for (struct slot *slot = m->slots; m->busy < target && m->started < work->count; slot++) {
        if (slot->busy)
            continue;
        m->busy++;
        m->started++;
        slot->busy = true;
        slot->start = adaptive_note_start(&m->adaptive, m->now);
        slot->start_up = slot->warm ? 0 : work->start_up;
        slot->computes = uniform(&m->seed) < work->computing;
        slot->left = work->seconds * pow(fmax(work->spread, 1.1), uniform(&m->seed) - 0.5) /
                     (work->set_on_entry ? server_speed(m) : 1);
    }
}

static struct readings read_machine(const struct machine *m)
{
    struct readings readings = {m->started < m->work->count, m->busy,
                                .cpus = fmax(m->work->cpus, 2)};
    for (const struct slot *slot = m->slots; slot < m->slots + WIDTH_MAX; slot++) {
        if (!slot->busy)
            continue;
        double memory = 1e9 * m->work->memory * fmin((m->now - slot->start.at) / 0.5, 1);
        readings.runnable += slot->computes || slot->start_up > 0;
        readings.starting += m->work->start_up > 0 && !slot->warm;
        readings.memory += memory;
        readings.largest_memory = fmax(readings.largest_memory, memory);
    }
    readings.free_memory = 1e9 - readings.memory;
    return readings;
}

static void run_jobs(struct machine *m, const struct readings *readings)
{
    double cpu_speed = fmin(readings->cpus / (readings->runnable + m->work->hogs), 1);
    double waiting_speed = m->work->set_on_entry ? 1 : server_speed(m);

    m->now += TIME_STEP;
    for (struct slot *slot = m->slots; slot < m->slots + WIDTH_MAX; slot++) {
        if (slot->busy && slot->start_up > 0)
            slot->start_up -= TIME_STEP * cpu_speed;
        else if (slot->busy)
            slot->left -= TIME_STEP * (slot->computes ? cpu_speed : waiting_speed);
        if (!slot->busy || slot->left > 0)
            continue;
        slot->busy = false;
        slot->warm = true;
        m->busy--;
        adaptive_note_end(&m->adaptive, slot->start, m->now - slot->start.at, 1e9 * m->work->memory,
                          m->now);
    }
}

/* At the best width, or else as the policy decides. */
static struct result simulate(const struct work *work, unsigned seed, bool best)
{
    const struct policy policy = {POLICY_ADAPTIVE, .min = 1, .max = WIDTH_MAX};
    struct machine m = {work, seed, seed, .now = 1};
    struct result result = {0};

    adaptive_init(&m.adaptive, &policy, m.now);
    for (unsigned step = 1; m.started < work->count || m.busy > 0; step++) {
        start_jobs(&m, !best                     ? m.adaptive.target
                       : work->fewer_callers > 0 ? (unsigned)callers(&m)
                                                 : work->best_width);
        struct readings readings = read_machine(&m);
        result.mean_busy += m.busy * TIME_STEP;
        result.peak_memory = fmax(result.peak_memory, readings.memory);
        if (step % (unsigned)(ADAPTIVE_INTERVAL / TIME_STEP) == 0) {
            struct readings noisy = readings;
            noisy.runnable += floor(uniform(&m.noise) * (1 + m.busy * 0.01 * (1 + work->hogs)));
            adaptive_update(&m.adaptive, &policy, &noisy, m.now);
        }
        run_jobs(&m, &readings);
    }
    result.seconds = m.now - 1;
    result.mean_busy /= result.seconds;
    return result;
}

/* clang-format off */
static const struct work rows[] = {
    {"compute", 300, 2, 1.05, 4, 0.2, .computing = 1},
    {"compute, 32 cores", 4800, 32, 1.1, 64, 0.2, .computing = 1, .cpus = 32},
    {"compute for long", 12, 2, 1.1, 4, 5, .computing = 1},
    {"sleep", 25000, 256, 1.15, 256, .seconds = 0.3},
    {"sleep, spread", 22000, 256, 1.2, 256, 0.3, .spread = 10},
    {"sleep 2 s", 3800, 256, 1.25, 256, .seconds = 2},
    {"sleep 20 s", 256, 256, 1.25, 256, .seconds = 20},
    {"sleep, busy machine", 25000, 256, 1.15, 256, 0.3, .hogs = 4},
    {"a fifth compute", 1200, 16, 1.15, 28, 0.2, 10, .computing = 0.2},
    {"thrash past 6", 1800, 6, 1.15, 12, 0.1, .callers = 6, .power = 2},
    {"thrash past 6, hard", 1800, 6, 1.15, 12, 0.1, .callers = 6, .power = 3, .set_on_entry = true},
    {"thrash past 6, spread", 1500, 6, 1.2, 12, 0.1, 10, .callers = 6, .power = 2},
    {"thrash past 6, slow", 360, 6, 1.2, 12, 0.5, .callers = 6, .power = 2},
    {"thrash past 40", 12000, 40, 1.15, 80, 0.1, .callers = 40, .power = 2},
    {"thrash past 40, hard", 6000, 40, 1.2, 80, 0.2, 2, .callers = 40, .power = 3, .set_on_entry = true},
    {"level off at 10", 3000, 10, 1.1, 20, 0.1, .callers = 10, .power = 1},
    {"level off, spread", 2500, 10, 1.1, 20, 0.1, 10, .callers = 10, .power = 1},
    {"30 to 5 and back", 6500, 30, 1.3, 60, 0.1, .callers = 30, .power = 2, .fewer_callers = 5},
    {"handlers that wait", 30000, 64, 1.25, 256, 0.05, .callers = 64, .power = 1, .start_up = 0.2},
    {"room for eight", 240, 8, 1.35, 8, 1, .memory = 0.12},
};
/* clang-format on */

START_TEST(each_kind_of_work_runs_near_its_best_width)
{
    bool all_met = true;
    for (const struct work *work = rows; work < rows + ARRAY_SIZE(rows); work++) {
        double time = 0, worst = 0, busy = 0;
        for (unsigned seed = 1; seed <= SEEDS; seed++) {
            struct result ours = simulate(work, seed, false), best = simulate(work, seed, true);
            time += ours.seconds / best.seconds / SEEDS;
            worst = fmax(worst, ours.seconds / best.seconds);
            busy += ours.mean_busy / SEEDS;
            ck_assert_double_le(ours.peak_memory, 1e9);
        }
        bool met = time <= work->time_max && busy <= work->busy_max;
        if (!met || getenv("ADAPTIVE_REPORT"))
            printf("%-24s time %.2f (worst %.2f), busy %5.1f %s\n", work->name, time, worst, busy,
                   met ? "" : "MISSED");
        all_met = all_met && met;
    }
    fflush(stdout);
    ck_assert(all_met);
}
END_TEST

START_TEST(it_says_what_limits_it_and_shrinks_when_idle)
{
    const struct policy policy = {POLICY_ADAPTIVE, .min = 1, .max = 32};
    static const struct {
        double runnable, on_disk, memory; /* for each job */
        enum limit limit;
        unsigned target;
    } cases[] = {{0, 0, 0, LIMIT_MAX, 32},
                 {1, 0, 0, LIMIT_CPU, 3},
                 {0, 1, 0, LIMIT_IO, 4},
                 {0, 0, 100, LIMIT_MEMORY, 9}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct adaptive adaptive;
        adaptive_init(&adaptive, &policy, 0);
        for (int step = 1; step <= 200; step++) {
            unsigned busy = adaptive.target;
            adaptive_update(&adaptive, &policy,
                            &(struct readings){true, busy, 0, busy * cases[i].runnable,
                                               busy * cases[i].on_disk, busy * cases[i].memory,
                                               cases[i].memory, 2, 1050 - busy * cases[i].memory, 0,
                                               1},
                            step * ADAPTIVE_INTERVAL);
        }
        ck_assert_uint_eq(adaptive.limited_by, cases[i].limit);
        ck_assert_uint_eq(adaptive.target, cases[i].target);
        adaptive_update(&adaptive, &policy, &(struct readings){0}, 60);
        ck_assert(adaptive.limited_by == LIMIT_DEMAND && adaptive.target == 1);
    }
}
END_TEST

SUITE(each_kind_of_work_runs_near_its_best_width, it_says_what_limits_it_and_shrinks_when_idle)
