/* The budget, and who is next for it, as `status` shows it. */
#include "jobs/dispatch/private.h"
#include "sched/backlog.h"

#define ANY_DEVICE SIZE_MAX

/* The ids of the visible running jobs that hold some of a resource, or of one GPU. */
static json_t *holders(const struct dispatch *dispatch, const struct resource *resource, size_t gpu,
                       const struct caller *viewer)
{
    json_t *ids = json_array();
    const struct sched_worker *worker;

    TAILQ_FOREACH(worker, &dispatch->sched->workers, link)
        if (worker->task && dispatch_shows(dispatch, worker->task->shape->user, viewer) &&
            amount_of(&worker->holding, resource) > 0 &&
            (gpu == ANY_DEVICE || placement_has(&worker->holding.placements[DEVICE_GPU], gpu)))
            json_array_append_new(ids, json_integer(worker->task->id));
    return ids;
}

static json_t *describe_gpus(const struct dispatch *dispatch, const struct caller *viewer)
{
    const struct budget *budget = &dispatch->sched->budget;
    const struct devices *gpus = &budget->devices[DEVICE_GPU];
    const int32_t *used = dispatch->sched->load.devices[DEVICE_GPU];
    json_t *list = json_array();

    for (size_t i = 0; i < gpus->count; i++) {
        const struct device *gpu = &gpus->items[i];
        const struct card *card = cards_find(&dispatch->gpus.cards, gpu->name);
        const struct gpu_program *outsider = &dispatch->gpus.outsiders[i];
        bool is_lost = card && card->is_lost;
        if (gpu->present || used[i] > 0)
            json_array_append_new(
                list,
                json_pack("{ss so so so? so? sb sb so?}", "name", gpu->name, "used",
                          amount_json(budget->gpus, used[i] / (WHOLE_DEVICE / WHOLE_UNIT)), "jobs",
                          holders(dispatch, budget->gpus, i, viewer), "model",
                          card && *card->model ? json_string(card->model) : NULL, "memory",
                          gpu->memory ? json_integer(gpu->memory) : NULL, "taken",
                          gpu->taken && !is_lost, "lost", is_lost, "taken_by",
                          gpu->taken && !is_lost && viewer->admin && outsider->pid > 0
                              ? json_pack("{siso?}", "pid", outsider->pid, "user",
                                          *outsider->user ? json_message(outsider->user) : NULL)
                              : NULL));
    }
    return json_pack("{so ss so?}", "devices", list, "found_by", gpus_source(&dispatch->gpus),
                     "error", json_string(dispatch->gpus.failure));
}

json_t *dispatch_report_resources(const struct dispatch *dispatch, const struct caller *viewer)
{
    const struct budget *budget = &dispatch->sched->budget;
    const struct resource *resource;
    struct enforcement enforcement = enforcement_of(dispatch);
    json_t *list = json_array();

    STAILQ_FOREACH(resource, &budget->resources, link) {
        int64_t used = load_of(&dispatch->sched->load, resource);
        if (resource->total == 0 && used == 0 && resource != budget->gpus &&
            !json_get(dispatch->config->resources, resource->name))
            continue;
        json_t *entry = json_pack(
            "{sssososo}", "name", resource->name, "total", amount_json(resource, resource->total),
            "used", amount_json(resource, used), "jobs",
            used > 0 ? holders(dispatch, resource, ANY_DEVICE, viewer) : json_array());
        const char *means = resource == budget->cpus     ? enforcement.cpus
                            : resource == budget->memory ? enforcement.memory
                            : resource == budget->gpus   ? enforcement.gpus
                                                         : NULL;
        if (means)
            json_object_set_new(entry, "enforced_by", json_string(means));
        if (resource == budget->gpus)
            json_object_update_new(entry, describe_gpus(dispatch, viewer));
        json_array_append_new(list, entry);
    }
    return list;
}

json_t *dispatch_report_next(const struct dispatch *dispatch, const struct caller *viewer)
{
    AUTO_BUFFER struct buffer tasks = {0};
    json_t *list = json_array();

    sched_list_next(dispatch->sched, instant_now(), &tasks);
    for (size_t i = 0; i < tasks.size / sizeof(struct task *); i++) {
        const struct job *job = job_of_task(((struct task **)(void *)tasks.data)[i]);
        if (dispatch_shows(dispatch, job->task.shape->user, viewer))
            json_array_append_new(list, json_pack("{sIso}", "id", (json_int_t)job->task.id, "user",
                                                  user_name_json(job_template(job)->user)));
    }
    return list;
}

json_t *dispatch_report_own_pools(const struct dispatch *dispatch, const struct caller *viewer)
{
    json_t *list = json_array();

    FOR_EACH_POOL(pool, dispatch) {
        const struct sched_pool *sched = &pool->state.queue.sched;
        struct pool_counts counts = pool_counts(sched->workers);
        if (pool->base && dispatch_shows(dispatch, sched->owner, viewer) &&
            counts.workers + sched->queued > 0)
            json_array_append_new(
                list, json_pack("{sssosisisI}", "pool", pool->state.settings->name, "user",
                                user_name_json(CONTAINER_OF(sched->owner, struct user, sched)),
                                "workers", (int)counts.workers, "busy", (int)counts.busy, "queued",
                                (json_int_t)sched->queued));
    }
    return list;
}

size_t pool_queued(const struct pool_state *pool)
{
    const struct job_worker *worker;
    size_t count = pool->queue.sched.queued;

    LIST_FOREACH(worker, &pool_of(&pool->queue.sched)->workers, link)
        count += worker->sched.task && job_is_pending(job_of_task(worker->sched.task));
    return count;
}

double pool_longest_wait(const struct pool_state *pool)
{
    const struct sched_user *user;
    const struct job_worker *worker;
    double now = instant_now().wall, longest = 0;

    SLIST_FOREACH(user, &pool->queue.sched.sched->users, link) {
        const struct task *oldest = backlog_by_age(user, &pool->queue.sched, false);
        longest = oldest ? fmax(longest, now - oldest->queued_at) : longest;
    }
    LIST_FOREACH(worker, &pool_of(&pool->queue.sched)->workers, link)
        if (worker->sched.task && job_is_pending(job_of_task(worker->sched.task)))
            longest = fmax(longest, now - worker->sched.task->queued_at);
    return longest;
}
