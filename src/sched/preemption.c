#include "sched/preemption.h"

#include "sched/backlog.h"
#include "sched/handlers.h"

/* The work of a task that holds nothing counts as that of one with this share of the machine. */
#define LEAST_SHARE 0.001

struct claim_of_task {
    struct sched_worker worker; /* stands for the one that the task will have */
    STAILQ_ENTRY(claim_of_task) link;
    struct task_class *class;
    bool provisional;
};

void claims_init(struct claims *claims, struct sched *sched)
{
    claims->sched = sched;
    load_copy(&claims->firm_load, &sched->firm_load);
    load_copy(&claims->load, &sched->load);
    STAILQ_INIT(&claims->list);
}

struct view claims_view(const struct claims *claims, bool is_firm, struct instant now)
{
    return (struct view){is_firm ? &claims->firm_load : &claims->load, now, is_firm,
                         .counts_claims = true};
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

    for (size_t i = 0; i < plan->contender_count; i++) {
        const struct task_class *other = plan->contenders[i].class;
        if (!other || other == class || !other->promise.made ||
            view_room(&plan->view, other->line->pool) > 0 ||
            !amounts_overlap(&other->request, &class->request))
            continue;
        STAILQ_FOREACH(claim, &claims->list, link)
            if (!claim->provisional && claim->worker.pool == other->line->pool)
                return true;
    }
    return false;
}

bool claims_needless(const struct claims *claims, const struct plan *plan,
                     const struct task_class *class)
{
    struct view whole = view_whole(claims->sched, plan->view.now);

    return plan_fits(&whole, class->line, &class->request) &&
           plan_worker(&whole, class, plan->arrival && plan->arrival->class == class).action !=
               ACTION_QUEUE &&
           !follows_a_claim(claims, plan, class);
}

static void count_claim(struct claim_of_task *claim, int step)
{
    claim->worker.pool->claimed_workers += step;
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

    load_place(&claims->firm_load, &claim->worker.holding);
    load_charge(&claims->firm_load, &claim->worker.holding, 1);
    load_charge(&claims->load, &claim->worker.holding, 1);
    count_claim(claim, 1);
    TAILQ_INSERT_TAIL(&sched->workers, &claim->worker, link);
    STAILQ_INSERT_TAIL(&claims->list, claim, link);
}

struct victim {
    struct sched_worker *worker;
    double share, loss;
};

/* The machine once the tasks that are ending have gone, and the claims so far have been met. */
struct forecast {
    struct load load;
    struct victim *victims; /* the tasks that could still be preempted, the largest first */
    size_t count;

    /* The claim in hand. */
    const struct sched_pool *pool;
    const struct amounts *request;
    int free_workers;
};

static int compare_victims(const void *left, const void *right)
{
    const struct victim *a = left, *b = right;

    return a->share != b->share ? COMPARE(b->share, a->share) : COMPARE(a->loss, b->loss);
}

static bool frees_worker(const struct forecast *forecast, const struct sched_worker *worker)
{
    return worker->pool == forecast->pool && !worker->is_borrowed;
}

static bool is_met(const struct forecast *forecast)
{
    return forecast->free_workers > 0 && load_fits(&forecast->load, forecast->request);
}

static void set_ending(struct forecast *forecast, struct sched_worker *worker, bool ends)
{
    worker->ending = ends;
    load_charge(&forecast->load, &worker->holding, ends ? -1 : 1);
    forecast->free_workers += !frees_worker(forecast, worker) ? 0 : ends ? 1 : -1;
}

/* Of the tasks that are enough by themselves, as that one is, the one that loses least. */
static struct sched_worker *find_last_victim(struct forecast *forecast, struct sched_worker *enough)
{
    const struct victim *best = NULL;

    for (const struct victim *victim = forecast->victims;
         victim < forecast->victims + forecast->count; victim++)
        if (!victim->worker->ending && (!best || victim->loss < best->loss)) {
            set_ending(forecast, victim->worker, true);
            best = is_met(forecast) ? victim : best;
            set_ending(forecast, victim->worker, false);
        }
    return best ? best->worker : enough;
}

/* Takes the largest tasks that help, but for the last, and then spares any that it can do without.
 * If all are not enough, it takes none. */
static void choose_victims(struct forecast *forecast)
{
    AUTO_FREE struct victim *taken = NULL;
    size_t count = 0;

    for (size_t i = 0; i < forecast->count; i++) {
        struct sched_worker *worker = forecast->victims[i].worker;
        if (worker->ending)
            continue;
        if (is_met(forecast))
            break;
        if (load_lacks(&forecast->load, forecast->request, &worker->holding) ||
            (forecast->free_workers <= 0 && frees_worker(forecast, worker)))
            set_ending(forecast, APPEND(taken, count)->worker = worker, true);
    }

    bool are_enough = count > 0 && is_met(forecast);
    if (are_enough) {
        set_ending(forecast, taken[count - 1].worker, false);
        set_ending(forecast,
                   taken[count - 1].worker = find_last_victim(forecast, taken[count - 1].worker),
                   true);
    }
    for (size_t i = 0; i < count; i++) {
        set_ending(forecast, taken[i].worker, false);
        if (are_enough && !is_met(forecast))
            set_ending(forecast, taken[i].worker, true);
    }
}

static bool is_leaving(const struct sched_worker *worker)
{
    return worker->entry.retired || (worker->task && worker->ending);
}

static void look_ahead(struct forecast *forecast, const struct sched *sched, double now)
{
    struct sched_worker *worker;

    load_copy(&forecast->load, &sched->load);
    TAILQ_FOREACH(worker, &sched->workers, link) {
        double share = fmax(amounts_share(&worker->holding), LEAST_SHARE);
        if (is_leaving(worker))
            load_charge(&forecast->load, &worker->holding, -1);
        else if (worker_is_preemptible(worker))
            *APPEND(forecast->victims, forecast->count) =
                (struct victim){worker, share, share * (now - worker->started_at)};
    }
    if (forecast->count > 1)
        qsort(forecast->victims, forecast->count, sizeof(struct victim), compare_victims);
}

/* It is counted anew only when the claims pass from one pool to another. */
static int count_free_workers(const struct forecast *forecast, const struct claims *claims,
                              const struct claim_of_task *claim)
{
    const struct sched_worker *worker;
    int count = plan_free_workers(forecast->pool);

    TAILQ_FOREACH(worker, &claims->sched->workers, link)
        count += is_leaving(worker) && frees_worker(forecast, worker);
    for (const struct claim_of_task *earlier = STAILQ_FIRST(&claims->list); earlier != claim;
         earlier = STAILQ_NEXT(earlier, link))
        count -= !earlier->provisional && earlier->worker.pool == forecast->pool;
    return count;
}

static void preempt(const struct claims *claims, double now)
{
    struct forecast forecast = {.count = 0};
    struct claim_of_task *claim;

    STAILQ_FOREACH(claim, &claims->list, link)
        if (!claim->provisional)
            handlers_retire_for(claim->class, &claims->sched->load);
    look_ahead(&forecast, claims->sched, now);
    STAILQ_FOREACH(claim, &claims->list, link) {
        if (claim->provisional)
            continue;
        if (forecast.pool != claim->worker.pool) {
            forecast.pool = claim->worker.pool;
            forecast.free_workers = count_free_workers(&forecast, claims, claim);
        }
        forecast.request = &claim->class->request;
        if (task_can_preempt(claim->worker.task))
            choose_victims(&forecast);
        load_place(&forecast.load, &claim->worker.holding);
        load_charge(&forecast.load, &claim->worker.holding, 1);
        forecast.free_workers--;
    }
    load_free(&forecast.load);
    free(forecast.victims);
}

void claims_settle(struct claims *claims, bool preempts, double now)
{
    struct claim_of_task *claim, *next;

    STAILQ_FOREACH(claim, &claims->list, link) {
        TAILQ_REMOVE(&claims->sched->workers, &claim->worker, link);
        count_claim(claim, -1);
    }
    if (preempts && !STAILQ_EMPTY(&claims->list))
        preempt(claims, now);
    STAILQ_FOREACH_SAFE(claim, &claims->list, link, next)
        free(claim);
    load_free(&claims->firm_load);
    load_free(&claims->load);
}
