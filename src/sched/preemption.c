#include "sched/preemption.h"

#include "sched/backlog.h"
#include "sched/handlers.h"

/* The search for the best tasks to preempt keeps what it has found after so many steps. */
#define STEPS_MAX 20000
/* The work of a task that holds nothing counts as that of one with this share of the machine. */
#define LEAST_SHARE 0.001

struct claim_of_task {
    struct sched_worker worker; /* stands for the one that the task will have */
    STAILQ_ENTRY(claim_of_task) link;
    struct task_class *class;
    bool provisional;
};

void preemptible_charge(struct sched *sched, int sign)
{
    const struct sched_worker *worker;

    TAILQ_FOREACH(worker, &sched->workers, link)
        if (worker_is_preemptible(worker)) {
            budget_charge(&sched->budget, &worker->holding, sign);
            worker->pool->extra_workers -= worker->is_borrowed ? 0 : sign;
        }
}

bool preemption_is_underway(const struct sched *sched)
{
    const struct sched_worker *worker;

    TAILQ_FOREACH(worker, &sched->workers, link)
        if (worker_is_preemptible(worker) && worker->ending)
            return true;
    return false;
}

/*
 * A claim on a pool's last worker suspends the promise of another task there. If this class took
 * what that task needs, the promise would come back and undo the claim, again and again. So the
 * class waits until the claim has been met.
 */
static bool follows_a_claim(const struct claims *claims, const struct plan *plan,
                            const struct task_class *class)
{
    const struct claim_of_task *claim;

    STAILQ_FOREACH(claim, &claims->list, link)
        for (size_t i = 0; i < plan->contender_count && !claim->provisional; i++) {
            const struct task_class *other = plan->contenders[i].class;
            if (other && other != class && other->promise.made &&
                other->line->pool == claim->worker.pool && sched_room(other->line->pool) <= 0 &&
                amounts_overlap(&other->request, &class->request))
                return true;
        }
    return false;
}

bool claims_needless(const struct claims *claims, const struct plan *plan,
                     const struct task_class *class)
{
    struct sched_pool *pool = class->line->pool;
    const struct claim_of_task *claim;
    int extra_workers = pool->extra_workers;

    if (follows_a_claim(claims, plan, class))
        return false;
    preemptible_charge(claims->sched, 1);
    STAILQ_FOREACH(claim, &claims->list, link)
        budget_charge(&claims->sched->budget, &claim->worker.holding, -1);
    pool->extra_workers = 0;
    bool can_start =
        plan_fits(class->line, &class->request) &&
        plan_worker(plan, class, plan->arrival && plan->arrival->class == class).action !=
            ACTION_QUEUE;
    STAILQ_FOREACH(claim, &claims->list, link)
        budget_charge(&claims->sched->budget, &claim->worker.holding, 1);
    preemptible_charge(claims->sched, -1);
    pool->extra_workers = extra_workers;
    return can_start;
}

static void count_claim(struct claim_of_task *claim, int step)
{
    budget_charge(&claim->worker.pool->sched->budget, &claim->worker.holding, step);
    claim->worker.pool->extra_workers -= step;
    claim->class->claimed += (size_t)step;
    backlog_count_running(&claim->worker, step);
}

void claims_add(struct claims *claims, struct task_class *class, double now)
{
    struct sched *sched = claims->sched;
    struct claim_of_task *claim = CLONE(
        (struct claim_of_task){{.pool = class->line->pool,
                                .holding = class->request,
                                .task = class->first,
                                .start = sched->starts + 1,
                                .started_at = now,
                                .run_time = class->run_time,
                                .timeout = class->timeout},
                               .class = class,
                               .provisional = class->claimed + class->provisional >= class->count});

    budget_place(&sched->budget, &claim->worker.holding);
    count_claim(claim, 1);
    TAILQ_INSERT_TAIL(&sched->workers, &claim->worker, link);
    STAILQ_INSERT_TAIL(&claims->list, claim, link);
}

struct victim {
    struct sched_worker *worker;
    double share, loss;
    bool tried, best;
};

struct victim_search {
    const struct sched_pool *pool;
    struct room room;
    int workers;
    struct victim *victims;
    size_t count, fewest, steps;
    double least_loss;
};

/* The largest come first, so the first set that is found is already a small one. */
static int compare_victims(const void *left, const void *right)
{
    const struct victim *a = left, *b = right;
    return a->share != b->share ? COMPARE(b->share, a->share) : COMPARE(a->loss, b->loss);
}

static bool frees_worker(const struct victim_search *search, const struct victim *victim)
{
    return victim->worker->pool == search->pool && !victim->worker->is_borrowed;
}

static void try_victim(struct victim_search *search, struct victim *victim, int step)
{
    victim->tried = step > 0;
    room_charge(&search->room, &victim->worker->holding, -step);
    search->workers += frees_worker(search, victim) ? step : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the number of tasks that are preempted */
static void find_victims(struct victim_search *search, size_t from, size_t taken, double loss)
{
    if (search->workers > 0 && room_fits(&search->room)) {
        for (size_t i = 0; i < search->count; i++)
            search->victims[i].best = search->victims[i].tried;
        search->fewest = taken;
        search->least_loss = loss;
        return;
    }
    for (size_t i = from; i < search->count && taken < search->fewest &&
                          (search->steps++ < STEPS_MAX || search->fewest == SIZE_MAX);
         i++) {
        struct victim *victim = &search->victims[i];
        if ((taken + 1 == search->fewest && loss + victim->loss >= search->least_loss) ||
            !(room_lacks(&search->room, &victim->worker->holding) ||
              (search->workers <= 0 && frees_worker(search, victim))))
            continue;
        try_victim(search, victim, 1);
        find_victims(search, i + 1, taken + 1, loss + victim->loss);
        try_victim(search, victim, -1);
    }
}

static bool are_enough(struct victim_search *search)
{
    for (size_t i = 0; i < search->count; i++)
        try_victim(search, &search->victims[i], 1);
    bool enough = search->workers > 0 && room_fits(&search->room);
    for (size_t i = 0; i < search->count; i++)
        try_victim(search, &search->victims[i], -1);
    return enough;
}

/* What an ending task or a retired handler holds is as good as free. Earlier claims have theirs. */
static void look_ahead(struct victim_search *search, const struct claims *claims,
                       const struct claim_of_task *claim, double now)
{
    struct sched_worker *worker;

    TAILQ_FOREACH(worker, &claims->sched->workers, link) {
        if (worker->entry.retired || (worker->task && worker->ending)) {
            try_victim(search, &(struct victim){.worker = worker}, 1);
        } else if (worker_is_preemptible(worker)) {
            double share = fmax(amounts_share(&worker->holding), LEAST_SHARE);
            *APPEND(search->victims, search->count) =
                (struct victim){worker, share, .loss = share * (now - worker->started_at)};
        }
    }
    for (struct claim_of_task *earlier = STAILQ_FIRST(&claims->list); earlier != claim;
         earlier = STAILQ_NEXT(earlier, link))
        if (!earlier->provisional)
            try_victim(search, &(struct victim){.worker = &earlier->worker}, -1);
}

/* Takes the fewest tasks that are enough, and of those the ones that lose least work; or none. */
static void preempt_for(const struct claims *claims, struct claim_of_task *claim, double now)
{
    const struct sched_pool *pool = claim->worker.pool;
    struct victim_search search = {pool, .workers = plan_free_workers(pool), .fewest = SIZE_MAX};

    handlers_retire_for(claim->class);
    room_init(&search.room, &claims->sched->budget, &claim->class->request);
    look_ahead(&search, claims, claim, now);
    if (search.count > 1)
        qsort(search.victims, search.count, sizeof(struct victim), compare_victims);
    if (task_can_preempt(claim->worker.task) && are_enough(&search))
        find_victims(&search, 0, 0, 0);
    for (size_t i = 0; i < search.count; i++)
        if (search.victims[i].best) {
            search.victims[i].worker->ending = true;
            try_victim(&search, &search.victims[i], 1);
        }
    room_place(&search.room, &claim->worker.holding);
    free(search.victims);
}

void claims_settle(struct claims *claims, bool preempt, double now)
{
    struct claim_of_task *claim, *next;

    STAILQ_FOREACH(claim, &claims->list, link) {
        TAILQ_REMOVE(&claims->sched->workers, &claim->worker, link);
        count_claim(claim, -1);
    }
    STAILQ_FOREACH(claim, &claims->list, link)
        if (preempt && !claim->provisional)
            preempt_for(claims, claim, now);
    STAILQ_FOREACH_SAFE(claim, &claims->list, link, next)
        free(claim);
}
