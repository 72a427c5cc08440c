#include "sched/caps.h"

bool caps_apply(const struct task_shape *shape, const struct sched_pool *pool)
{
    return !shape->preemptible && !pool->rules.exempt;
}

int64_t cap_amount(const struct amounts *request, enum cap cap)
{
    FOR_EACH_DEMAND(demand, request)
        if (cap != CAP_RUNNING && demand->resource->number == cap)
            return demand->amount;
    return cap == CAP_RUNNING;
}

int64_t cap_wanted(const struct amounts *request, enum cap cap)
{
    return MAX(cap_amount(request, cap), cap == CAP_GPUS ? request->gpu_memory.most_share : 0);
}

enum cap caps_passed(const struct task_class *class, const struct amounts *request,
                     const struct task_class *kept)
{
    const struct sched_user *user = class->shape->user;

    for (enum cap cap = 0;
         cap < CAP_COUNT && user->is_capped && caps_apply(class->shape, class->line->pool); cap++) {
        int64_t wanted = cap_wanted(request, cap);
        if (wanted > 0 && wanted + (kept ? cap_amount(&kept->request, cap) : 0) >
                              user->caps[cap] - user->held[cap])
            return cap;
    }
    return CAP_COUNT;
}

bool limit_is_reached(const struct task_limit *limit)
{
    return limit->most > 0 && limit->running >= limit->most;
}

const struct task_limit *shape_limit_reached(const struct task_shape *shape)
{
    for (size_t i = 0; i < shape->limit_count; i++)
        if (limit_is_reached(shape->limits[i]))
            return shape->limits[i];
    return NULL;
}

bool line_could_have(const struct line *line, const struct amounts *request)
{
    FOR_EACH_DEMAND(demand, request)
        if (demand->amount >
            demand->resource->total - (line->pool->rules.has_handler ? 0 : demand->resource->kept))
            return false;
    return budget_has_devices(&line->pool->sched->budget, NULL, request);
}

bool class_is_in_prospect(const struct task_class *class)
{
    const struct sched_pool *pool = class->line->pool;

    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        if (cap_amount(&class->request, cap) > class->shape->user->caps[cap])
            return false;
    return !pool->paused && !pool->sched->draining && !shape_limit_reached(class->shape) &&
           line_could_have(class->line, &class->request);
}

/* A task that a running one waits for may be what frees the room. */
const struct task_class *caps_kept_for(const struct task_class *class)
{
    const struct task_class *next = class->shape->user->next_under_caps;

    return next && !class->line->awaited && task_compare(next->first, class->first) < 0 &&
                   next->claimed == 0 && class_is_in_prospect(next)
               ? next
               : NULL;
}

int64_t caps_most_memory(const struct task_shape *shape, const struct sched_pool *pool)
{
    return MIN(pool->sched->budget.memory->total,
               caps_apply(shape, pool) ? shape->user->caps[CAP_MEMORY] : NO_CAP);
}
