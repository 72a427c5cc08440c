#include "sched/estimates.h"

#include <math.h>

#define HALF_LIFE (7 * 86400.0)
#define JOBS_PER_PEAK 20
#define MEMORY_MARGIN 0.15
#define MEMORY_MARGIN_MIN (128.0 * MIB)

static int compare(const struct estimate *a, const struct estimate *b)
{
    return a->stored.uid != b->stored.uid ? COMPARE(a->stored.uid, b->stored.uid)
                                          : COMPARE(a->stored.kind, b->stored.kind);
}

RB_GENERATE_INTERNAL(estimate_tree, estimate, by_kind, compare, UNUSED static)

void estimates_init(struct estimates *estimates)
{
    *estimates = (struct estimates){.unused = TAILQ_HEAD_INITIALIZER(estimates->unused)};
}

static void keep_at_most(struct estimates *estimates, size_t most)
{
    for (struct estimate *oldest;
         estimates->count > most && (oldest = TAILQ_FIRST(&estimates->unused));
         estimates->count--) {
        TAILQ_REMOVE(&estimates->unused, oldest, by_use);
        free(RB_REMOVE(estimate_tree, &estimates->by_kind, oldest));
    }
}

void estimates_free(struct estimates *estimates)
{
    keep_at_most(estimates, 0);
}

static struct estimate *find_or_add(struct estimates *estimates, struct run_estimate stored)
{
    struct estimate *estimate = CLONE((struct estimate){stored, .references = 1});
    struct estimate *known = RB_INSERT(estimate_tree, &estimates->by_kind, estimate);

    estimates->count += !known;
    if (!known)
        return estimate;
    free(estimate);
    if (known->references++ == 0)
        TAILQ_REMOVE(&estimates->unused, known, by_use);
    return known;
}

static uint64_t mix(uint64_t a, uint64_t b)
{
    return hash_bytes((uint64_t[]){a, b}, 2 * sizeof(uint64_t));
}

/* The kind is stored, so the way in which it is worked out cannot change. */
struct estimate *estimate_get(struct estimates *estimates, uint32_t uid, uint64_t program,
                              const struct amounts *request, bool auto_memory)
{
    uint64_t sum = auto_memory;

    FOR_EACH_DEMAND(demand, request)
        sum += mix(hash_bytes(demand->resource->name, strlen(demand->resource->name)),
                   (uint64_t)demand->amount);
    return find_or_add(estimates, (struct run_estimate){.uid = uid, .kind = mix(program, sum)});
}

void estimate_put(struct estimates *estimates, struct estimate *estimate)
{
    if (!estimate || --estimate->references > 0)
        return;
    TAILQ_INSERT_TAIL(&estimates->unused, estimate, by_use);
    keep_at_most(estimates, ESTIMATES_MAX);
}

void estimates_restore(struct estimates *estimates, const struct run_estimate *stored)
{
    estimate_put(estimates, find_or_add(estimates, *stored));
}

size_t estimates_take_changed(struct estimates *estimates, struct run_estimate **changed)
{
    struct estimate *estimate;
    size_t count = 0;

    if (estimates->changed)
        RB_FOREACH(estimate, estimate_tree, &estimates->by_kind) {
            if (estimate->changed)
                *APPEND(*changed, count) = estimate->stored;
            estimate->changed = false;
        }
    estimates->changed = false;
    return count;
}

void estimate_learn(struct estimates *estimates, struct estimate *estimate, struct user_usage *user,
                    double seconds, double peak, double now)
{
    struct run_estimate *stored = &estimate->stored;

    user->runs[1] = user->runs[0];
    stored->runs[1] = stored->runs[0];
    user->runs[0] = stored->runs[0] = fmax(seconds, 1e-6);
    if (peak > 0 && stored->peak_count++ % JOBS_PER_PEAK == 0) {
        stored->peaks[1] = stored->peaks[0];
        stored->peaks[0] = 0;
    }
    stored->peaks[0] = fmax(stored->peaks[0], peak);
    stored->at = now;
    estimates->changed = estimate->changed = true;
}

/* Run times differ by factors, so the mean is geometric. */
double estimate_run_time(const struct estimate *estimate, const struct user_usage *user)
{
    const double *runs = estimate->stored.runs[0] > 0 ? estimate->stored.runs : user->runs;
    return runs[1] > 0 ? sqrt(runs[0] * runs[1]) : runs[0] > 0 ? runs[0] : INFINITY;
}

double estimate_memory(const struct estimate *estimate, const struct budget *budget,
                       double first_share)
{
    double peak = fmax(estimate->stored.peaks[0], estimate->stored.peaks[1]);
    double cpus = fmax((double)budget->cpus->total / WHOLE_UNIT, 1);

    return peak > 0 ? peak + fmax(peak * MEMORY_MARGIN, MEMORY_MARGIN_MIN)
                    : (double)budget->memory->total * (isnan(first_share) ? 1 / cpus : first_share);
}

void usage_advance(struct user_usage *user, double shares, double now)
{
    if (now > user->at)
        user->usage += (shares * HALF_LIFE / M_LN2 - user->usage) *
                       -expm1((user->at - now) * M_LN2 / HALF_LIFE);
    user->at = now;
}

double usage_rank(const struct user_usage *user)
{
    return log2(user->usage) + user->at / HALF_LIFE;
}
