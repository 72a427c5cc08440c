/* Between jobs and the scheduler's budget: what they hold, and what is learned and stored. */
#include "jobs/dispatch/private.h"
#include "sched/backlog.h"
#include "sched/caps.h"
#include "store/settings.h"

/* The usage of jobs that are running is stored so often. */
#define USAGE_SAVE_INTERVAL 60.0

static void add_cores(struct budget *budget, const struct cpu_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++) {
        AUTO_FREE char *name = xasprintf("%u", threads->items[i].number);
        struct device *device = budget_add_device(budget, DEVICE_CORE, name);
        if (device) {
            device->node = threads->items[i].node;
            device->core = threads->items[i].core;
        }
    }
}

static void add_gpus(struct dispatch *dispatch)
{
    struct gpus *gpus = &dispatch->gpus;

    gpus->sizes = (struct gpu_sizes){gpus->sizes.is_known, .count = gpus->cards.count};
    for (size_t i = 0; i < gpus->cards.count; i++) {
        const struct card *card = &gpus->cards.items[i];
        struct device *device = budget_add_device(&dispatch->sched->budget, DEVICE_GPU, card->name);
        gpus->sizes.memory[i] = card->memory;
        if (device) {
            device->memory = card->memory;
            device->is_exclusive = card->is_exclusive;
            device->taken =
                card->is_lost ||
                (device->taken && dispatch->config->machine.skip_busy_gpus && *card->uuid);
        }
    }
}

void resources_configure(struct dispatch *dispatch)
{
    const struct machine_config *machine = &dispatch->config->machine;
    struct budget *budget = &dispatch->sched->budget;
    const char *name;
    json_t *count;

    budget_clear(budget);
    budget_set(budget, "cpus", machine->cpus);
    budget_set(budget, "memory", machine->memory);
    add_cores(budget, &machine->threads);
    add_gpus(dispatch);
    json_object_foreach(dispatch->config->resources, name, count)
        budget_set(budget, name, json_number_value(count));
    sched_review_budget(dispatch->sched);
}

static struct sched_pool as_if_here(const struct sched_pool *pool)
{
    struct sched_pool here = {.sched = pool->sched, .rules = pool->rules};

    here.rules.remote = false;
    return here;
}

/* What runs behind a launcher cannot be measured, so this goes by like jobs that have run here. */
double resources_auto_memory(const struct task *task)
{
    struct sched *sched = task->pool->sched;
    const struct sched_pool here = as_if_here(task->pool);
    struct amounts request;
    if (!shape_request(task->shape, &here, &request))
        return 0;
    struct estimate *estimate = estimate_get(&sched->estimates, task->shape->user->usage.uid,
                                             task->shape->program, &request, true);
    double memory = estimate_memory(estimate, &sched->budget, NAN);
    estimate_put(&sched->estimates, estimate);
    return fmax(memory, task->memory_floor);
}

void dispatch_count_wait(struct job *job)
{
    if (!job->wait_counted)
        histogram_add(&job_pool(job)->stats->wait,
                      clock_seconds(CLOCK_REALTIME) - job->task.queued_at);
    job->wait_counted = true;
}

bool dispatch_learn(const struct job *job, const struct outcome *outcome)
{
    const struct sched_pool *pool = job->task.pool, here = as_if_here(pool);
    struct amounts request;
    /* A job that failed early says little about memory, unless that is why. */
    int64_t peak = outcome->out_of_memory ? MAX(outcome->peak_memory, outcome->memory_limit)
                   : outcome->state == JOB_SUCCEEDED ? outcome->peak_memory
                                                     : 0;

    if (job->task.worker && outcome->ran && job_state_is_failure(outcome->state))
        gpus_note_failure(CONTAINER_OF(job->task.worker, struct job_worker, sched));
    if (outcome->ran && !isnan(outcome->started_at))
        histogram_add(&job_pool(job)->stats->run, outcome->finished_at - outcome->started_at);
    if (job->task.worker && outcome->ran && outcome->state != JOB_CANCELLED &&
        outcome->state != JOB_LOST)
        sched_learn(&job->task, outcome->finished_at - outcome->started_at, (double)peak,
                    instant_now());
    return outcome->out_of_memory && shape_request(job->task.shape, &here, &request) &&
           outcome->memory_limit < caps_most_memory(job->task.shape, pool);
}

void resources_save(struct dispatch *dispatch)
{
    struct store *store = dispatch->context->store;
    struct estimates *estimates = &dispatch->sched->estimates;
    bool periodic = instant_now().steady > dispatch->usage_saved_at + USAGE_SAVE_INTERVAL;
    AUTO_FREE struct run_estimate *changed = NULL;
    struct sched_user *user;

    if (periodic)
        dispatch->usage_saved_at = instant_now().steady;
    SLIST_FOREACH(user, &dispatch->sched->users, link) {
        if (user->changed || (periodic && user->shares > 0)) {
            usage_advance(&user->usage, user->shares, instant_now().wall);
            settings_save_usage(store, &user->usage);
        }
        user->changed = false;
    }
    for (size_t i = 0, count = estimates_take_changed(estimates, &changed); i < count; i++)
        settings_save_estimate(store, &changed[i]);
    if (periodic && estimates->count >= ESTIMATES_MAX)
        settings_forget_estimates(store, ESTIMATES_MAX);
}
