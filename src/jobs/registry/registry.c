/* The jobs that are in memory, their phases, and the counts that follow those. */
#include <assert.h>

#include "base/tree.h"
#include "jobs/registry/private.h"

static int compare_ids(const struct job *a, const struct job *b)
{
    return COMPARE(a->task.id, b->task.id);
}

RB_GENERATE_INTERNAL(job_tree, job, by_id, compare_ids, UNUSED static)

struct registry *registry_new(struct sched *sched)
{
    return CLONE((struct registry){.sched = sched});
}

int64_t registry_take_ids(struct registry *registry, int count)
{
    registry->last_id += count;
    return registry->last_id - count + 1;
}

void registry_return_id(struct registry *registry, int64_t id)
{
    registry->last_id -= registry->last_id == id;
}

int64_t registry_last_id(const struct registry *registry)
{
    return registry->last_id;
}

void registry_set_last_id(struct registry *registry, int64_t id)
{
    registry->last_id = id;
}

struct job *registry_find_after(struct registry *registry, int64_t id)
{
    struct job key;
    key.task.id = id + 1;
    return RB_NFIND(job_tree, &registry->by_id, &key);
}

struct job *registry_find(struct registry *registry, int64_t id)
{
    struct job *job = id > 0 ? registry_find_after(registry, id - 1) : NULL;
    return job && job->task.id == id ? job : NULL;
}

struct job *registry_find_open(struct registry *registry, int64_t id)
{
    struct job *job = registry_find(registry, id);
    return job && phase_is_open(job->phase) ? job : NULL;
}

/* `step` is 1 to count the job in, and SIZE_MAX to count it out. */
static void count(struct registry *registry, const struct job *job, size_t step)
{
    if (job->phase == PHASE_ABSENT || job->phase >= PHASE_FINISHED)
        return;

    struct job_queue *queue = CONTAINER_OF(job->task.pool, struct job_queue, sched);
    const struct job_template *template = job_template(job);
    queue->loaded += step;
    if (!phase_is_open(job->phase))
        return;
    queue->unfinished += step;
    queue->waiting += job->phase == PHASE_WAITING ? step : 0;
    queue->running += phase_is_running(job->phase) && job->phase != PHASE_LEFT ? step : 0;
    template->user->unfinished += step;
    for (size_t i = 0; i < template->label_count; i++)
        template_label(template, i)->unfinished += step;

    /* A parent that has been retried has forgotten its earlier children. */
    struct job *parent = registry_find(registry, template->shape.parent);
    if (parent && (step == 1 || parent->task.children > 0))
        parent->task.children += (uint32_t)step;
}

void job_apply(struct registry *registry, struct job *job, enum job_event event)
{
    enum phase next = phase_after(job->phase, event);

    assert(next != PHASE_COUNT);
    count(registry, job, SIZE_MAX);
    job->phase = (uint8_t)next;
    count(registry, job, 1);
}

void registry_update(struct registry *registry, struct job *job, struct job_queue *queue,
                     const struct job_row *row)
{
    struct job_template *before = job->task.shape ? job_template(job) : NULL;

    count(registry, job, SIZE_MAX);
    job->task.pool = &queue->sched;
    job->task.shape = &template_get(registry, row)->shape;
    job->task.priority = (int32_t)spec_number(&row->spec, FIELD_PRIORITY);
    count(registry, job, 1);
    template_put(registry, before);
}

/* A job that is retried may still be here for its watchers. */
static struct job *find_or_add(struct registry *registry, int64_t id)
{
    struct job *job = CLONE((struct job){.task.id = id});
    struct job *watched =
        TREE_INSERT(job_tree, &registry->by_id, registry->last, job, by_id, compare_ids);

    if (watched)
        free(job);
    return watched ? watched : job;
}

struct job *registry_load(struct registry *registry, struct job_queue *queue,
                          const struct job_row *row)
{
    struct job *job = find_or_add(registry, row->id);

    registry_update(registry, job, queue, row);
    job_apply(registry, job, ON_LOAD);
    if (row->state == JOB_QUEUED || row->state == JOB_RUNNING)
        job_apply(registry, job, row->state == JOB_QUEUED ? ON_READY : ON_ADOPT);
    job->interruption = (uint8_t)(row->state == JOB_RUNNING ? row->interruption : NOT_INTERRUPTED);
    if (job->interruption)
        job_apply(registry, job, job->interruption == TO_CANCEL ? ON_CANCEL : ON_REQUEUE);
    job->task.queued_at = row->queued_at;
    job->task.memory_floor = (float)row->memory_floor;
    job->task.awaited = registry_find_open(registry, job->task.shape->parent);
    job->task.provisional = false;
    job->attempt = row->attempt;
    job->retried = row->retried;
    job->held = (uint8_t)row->held;
    job->has_output = job->wait_counted = job->clean_success = false;
    return job;
}

struct job *registry_load_finished(struct registry *registry, int64_t id)
{
    struct job *job = find_or_add(registry, id);

    job->final_state = JOB_LOST;
    job_apply(registry, job, ON_PIN);
    return job;
}

void registry_free(struct registry *registry, struct job *job)
{
    job_apply(registry, job, ON_FREE);
    TREE_REMOVE(job_tree, &registry->by_id, registry->last, job);
    template_put(registry, job->task.shape ? job_template(job) : NULL);
    free(job);
}
