/* Between jobs and the scheduler's budget: what they ask for, what they hold, and what is learned.
 */
#include "jobs/internal.h"

#include <math.h>

#include "base/json_out.h"

/* The usage of jobs that are running is stored so often. */
#define USAGE_SAVE_INTERVAL 60.0

void resources_configure(struct jobs *jobs)
{
    const struct machine_config *machine = &jobs->config->machine;
    struct budget *budget = &jobs->sched.budget;
    const char *name;
    json_t *count;

    budget_clear(budget);
    budget_set(budget, "cpus", machine->cpus);
    budget_set(budget, "memory", machine->memory);
    FOR_EACH_STRING(device, &machine->gpus)
        budget_add_device(budget, device);
    json_object_foreach(jobs->config->resources, name, count)
        budget_set(budget, name, json_number_value(count));
    backlog_review(&jobs->sched.backlog);
}

static void add_amounts(struct budget *budget, json_t *amounts, struct request *request)
{
    const char *name;
    json_t *amount;

    json_object_foreach(amounts, name, amount)
        if (request->count < DEMANDS_MAX)
            request_add(request, budget_resource(budget, name), json_number_value(amount));
}

bool resources_describe(const struct job_pool *pool, const struct profile *profile,
                        struct description *description)
{
    static const struct needs nothing = {NAN, NAN, NAN, NULL};
    const struct pool_config *settings = pool->settings;
    struct budget *budget = &pool->jobs->sched.budget;
    uint64_t limits = profile ? labels_with_limits(profile) : 0;
    AUTO_NEEDS struct needs needs =
        profile && settings->handler
            ? nothing
            : config_charged(settings, profile ? &profile->needs : &nothing);

    request_add(&description->request, budget->cpus, needs.cpus);
    request_add(&description->request, budget->memory, needs.memory);
    request_add(&description->request, budget->gpus, needs.gpus);
    add_amounts(budget, needs.uses, &description->request);
    description->auto_memory = needs.memory == MEMORY_AUTO;
    description->program = profile ? profile->program : 0;
    description->timeout = !profile                  ? INFINITY
                           : isnan(profile->timeout) ? settings->timeout
                                                     : profile->timeout;
    description->line = (uintptr_t)pool + limits;
    return description->request.count > 0 || description->auto_memory || limits;
}

static json_t *amount_json(const struct resource *resource, int64_t amount)
{
    return amount % resource->scale ? json_real((double)amount / (double)resource->scale)
                                    : json_integer(amount / resource->scale);
}

void resources_hold(struct job_worker *worker, struct grant *grant)
{
    const struct budget *budget = &worker->pool->jobs->sched.budget;
    AUTO_BUFFER struct buffer text = {0};

    worker->grant = grant;
    if (grant->request.count == 0)
        return;
    json_open_object(&text, NULL);
    json_open_object(&text, "granted");
    for (const struct demand *demand = grant->demands;
         demand < grant->demands + grant->request.count; demand++)
        json_put_new(&text, demand->resource->name, amount_json(demand->resource, demand->amount));
    json_close_object(&text);
    json_open_list(&text, "devices");
    for (size_t i = 0; i < budget->device_count; i++)
        if (grant->request.devices >> i & 1)
            json_put_text(&text, NULL, budget->devices[i].name);
    json_close_list(&text);
    json_close_object(&text);
    worker->holding = buffer_take(&text);
}

void resources_release(struct job_worker *worker)
{
    if (worker->grant)
        sched_release(&worker->pool->jobs->sched, TAKE(worker->grant), wall_now());
    free(TAKE(worker->holding));
}

void resources_adopt(struct job *job, json_t *holding, double started_at)
{
    struct sched *sched = &job->pool->jobs->sched;
    struct description description = BLANK_DESCRIPTION, held = BLANK_DESCRIPTION;
    struct job_worker *worker = job_worker(job);
    size_t i;
    json_t *name;

    /* What a handler holds goes with its runner, which serves no other job. */
    worker->entry.outdated =
        job->profile->is_payload && (holding || needs_any(&job->pool->settings->needs));
    if (!holding)
        return;
    resources_describe(job->pool, job->profile, &description);
    add_amounts(&sched->budget, json_get(holding, "granted"), &held.request);
    json_array_foreach(json_get(holding, "devices"), i, name) {
        int index =
            json_is_string(name) ? budget_device(&sched->budget, json_string_value(name)) : -1;
        if (index < 0)
            continue;
        /* So that the next name does not take its place before it is charged. */
        sched->budget.devices[index].used++;
        held.request.devices |= UINT64_C(1) << index;
    }
    for (i = 0; i < sched->budget.device_count; i++)
        sched->budget.devices[i].used -= (int64_t)(held.request.devices >> i & 1);
    resources_hold(worker, sched_adopt(sched, &job->task, &description, &held.request, started_at,
                                       wall_now()));
    worker->grant->lasting = job->profile->is_payload;
    worker->grant->task = worker->grant->lasting ? NULL : &job->task;
    json_decref(holding);
}

void resources_learn(const struct job *job, const struct outcome *outcome)
{
    const struct grant *grant = job_worker(job) ? job_worker(job)->grant : NULL;
    if (!grant || grant->lasting || !outcome->ran || outcome->state == JOB_CANCELLED ||
        outcome->state == JOB_LOST)
        return;

    /* A job that failed early says little about memory, unless that is why. */
    int64_t peak = outcome->out_of_memory ? MAX(outcome->peak_memory, outcome->memory_limit)
                   : outcome->state == JOB_SUCCEEDED ? outcome->peak_memory
                                                     : 0;
    sched_learn(&job->pool->jobs->sched, grant, outcome->finished_at - outcome->started_at,
                (double)peak, wall_now());
}

struct lessons_write {
    struct write write;
    struct lesson *lessons;
    size_t count;
    bool full;
};

static void apply_lessons(struct write *write, struct db *db)
{
    const struct lessons_write *saving = CONTAINER_OF(write, struct lessons_write, write);

    for (size_t i = 0; i < saving->count; i++)
        change_lesson(db, &saving->lessons[i]);
    if (saving->full)
        change_forget_lessons(db, LESSONS_MAX);
}

static void lessons_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct lessons_write *saving = CONTAINER_OF(write, struct lessons_write, write);
    free(saving->lessons);
}

void resources_save_lessons(struct jobs *jobs)
{
    struct lessons *lessons = &jobs->sched.lessons;
    bool periodic = monotonic_now() > jobs->usage_saved_at + USAGE_SAVE_INTERVAL;
    struct lessons_write saving = {.full = periodic && lessons->count >= LESSONS_MAX};

    if (periodic) {
        jobs->usage_saved_at = monotonic_now();
        lessons->changed |= jobs->sched.grant_count > 0;
    }
    saving.count = lessons_take_changed(lessons, wall_now(), &saving.lessons);
    if (saving.count == 0)
        return;
    struct lessons_write *write = xmalloc(sizeof(*write));
    *write = saving;
    store_write(jobs->store, &write->write, WRITE_LAZY, apply_lessons, lessons_stored);
}

/* The ids of the viewer's running jobs that hold some of a resource, or of one device. */
static json_t *holders(const struct jobs *jobs, const struct resource *resource, uint64_t devices,
                       int64_t viewer)
{
    json_t *ids = json_array();
    const struct job_pool *pool;
    const struct job_worker *worker;

    TAILQ_FOREACH(pool, &jobs->pools, link)
        LIST_FOREACH(worker, &pool->workers, link) {
            const struct task *task = worker->entry.task;
            if (worker->grant && task && (viewer == ANY_USER || viewer == task->owner) &&
                (resource ? request_amount(&worker->grant->request, resource) > 0
                          : (worker->grant->request.devices & devices) != 0))
                json_array_append_new(ids, json_integer(task->id));
        }
    return ids;
}

json_t *jobs_report_resources(const struct jobs *jobs, int64_t viewer)
{
    const struct budget *budget = &jobs->sched.budget;
    const struct resource *resource;
    json_t *list = json_array(), *devices = json_array();

    for (size_t i = 0; i < budget->device_count; i++)
        if (budget->devices[i].present || budget->devices[i].used > 0)
            json_array_append_new(devices,
                                  json_pack("{sssoso}", "name", budget->devices[i].name, "used",
                                            amount_json(budget->gpus, budget->devices[i].used),
                                            "jobs", holders(jobs, NULL, UINT64_C(1) << i, viewer)));
    STAILQ_FOREACH(resource, &budget->resources, link)
        if (resource->total > 0 || resource->used > 0 || resource == budget->gpus ||
            json_get(jobs->config->resources, resource->name))
            json_array_append_new(
                list,
                json_pack("{sssososo*so}", "name", resource->name, "total",
                          amount_json(resource, resource->total), "used",
                          amount_json(resource, resource->used), "devices",
                          resource == budget->gpus ? devices : NULL, "jobs",
                          resource->used > 0 ? holders(jobs, resource, 0, viewer) : json_array()));
    return list;
}
