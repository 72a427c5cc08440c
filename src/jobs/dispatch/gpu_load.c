/* Whose programs are on the GPUs: which cards are taken from outside, and what each job uses. */
#include <errno.h>
#include <signal.h>

#include "base/log.h"
#include "jobs/dispatch/private.h"
#include "store/changes.h"

static struct devices *devices_of(const struct dispatch *dispatch)
{
    return &dispatch->sched->budget.devices[DEVICE_GPU];
}

static bool holds(const struct job_worker *worker, size_t device)
{
    return amount_of(&worker->sched.holding, worker->pool->dispatch->sched->budget.gpus) > 0 &&
           placement_has(&worker->sched.holding.placements[DEVICE_GPU], device);
}

bool gpus_are_taken(const struct job_worker *worker)
{
    const struct devices *devices = devices_of(worker->pool->dispatch);

    for (size_t i = 0; i < devices->count; i++)
        if (holds(worker, i) && (devices->items[i].taken || !devices->items[i].present))
            return true;
    return false;
}

/* The card may be what has failed, so no job gets one before they have been read again. */
void gpus_note_failure(struct job_worker *worker)
{
    struct dispatch *dispatch = worker->pool->dispatch;

    if (amount_of(&worker->sched.holding, dispatch->sched->budget.gpus) == 0)
        return;
    dispatch->gpus.is_doubted = true;
    worker->has_cleared_gpus = false;
}

void gpu_load_note_use(const struct job_worker *worker)
{
    for (size_t i = 0; i < devices_of(worker->pool->dispatch)->count; i++)
        if (worker->has_cleared_gpus && holds(worker, i))
            placement_add(&worker->pool->dispatch->gpus.in_use, i, 0);
}

void gpu_load_begin(struct dispatch *dispatch)
{
    struct sched_worker *worker;

    dispatch->gpus.in_use = (struct placement){0};
    TAILQ_FOREACH(worker, &dispatch->sched->workers, link)
        gpu_load_note_use(CONTAINER_OF(worker, struct job_worker, sched));
}

static bool exists(pid_t pid)
{
    return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM);
}

/*
 * A program that cannot be found has just ended, or is in another namespace. It counts as a job's
 * if one had the card while it was read.
 */
static void review_device(struct dispatch *dispatch, size_t index, const struct card *card)
{
    struct gpus *gpus = &dispatch->gpus;
    struct device *device = &devices_of(dispatch)->items[index];
    bool taken = gpus->failure && device->taken && gpus->outsiders[index].pid != 0;

    /* After a failed reading a card stays taken while its program lives, or else just this once. */

    if (gpus->failure && !exists(gpus->outsiders[index].pid))
        gpus->outsiders[index].pid = 0;
    for (size_t i = 0; i < gpus->smi.program_count && !gpus->failure; i++) {
        const struct gpu_program *program = &gpus->smi.programs[i];
        if (strcmp(program->uuid, card->uuid) != 0)
            continue;
        struct job_worker *worker = program->pid ? worker_of_process(dispatch, program->pid) : NULL;
        if (worker && holds(worker, index)) {
            worker->gpu_memory = program->memory < 0 ? worker->gpu_memory
                                                     : MAX(worker->gpu_memory, 0) + program->memory;
        } else if (gpu_program_computes(program, card) &&
                   (exists(program->pid) || !placement_has(&gpus->in_use, index))) {
            gpus->outsiders[index] = *program;
            gpus->outsiders[index].pid = program->pid ? program->pid : -1;
            taken = true;
        }
    }
    taken = taken && dispatch->config->machine.skip_busy_gpus;
    if (taken && !device->taken)
        log_info("GPU %s is in use outside the queue, by process %d of user %s", device->name,
                 gpus->outsiders[index].pid,
                 *gpus->outsiders[index].user ? gpus->outsiders[index].user : "?");
    if (!taken && device->taken && !card->is_lost)
        log_info("GPU %s can be given out again", device->name);
    device->taken = taken || card->is_lost;
}

/* Load is known only for a whole card. So is memory, unless the job's programs can be told. */
static void store_load(const struct job_worker *worker)
{
    const struct dispatch *dispatch = worker->pool->dispatch;
    const struct devices *devices = devices_of(dispatch);
    double busy = 0, count = 0;
    int64_t memory = worker->sched.holding.placements[DEVICE_GPU].share > 0 ? -1 : 0;

    for (size_t i = 0; i < devices->count; i++) {
        const struct card *card =
            holds(worker, i) ? cards_find(&dispatch->gpus.cards, devices->items[i].name) : NULL;
        if (!card)
            continue;
        busy += card->busy;
        count++;
        memory = memory < 0 || card->memory_used < 0 ? -1 : memory + card->memory_used;
    }
    if (count > 0)
        change_queue_gpu_load(dispatch->context->store, worker->sched.task->id, busy / count,
                              worker->gpu_memory >= 0 ? worker->gpu_memory : memory);
}

void gpu_load_take(struct dispatch *dispatch)
{
    const struct devices *devices = devices_of(dispatch);
    struct sched_worker *worker;

    TAILQ_FOREACH(worker, &dispatch->sched->workers, link)
        CONTAINER_OF(worker, struct job_worker, sched)->gpu_memory = -1;
    for (size_t i = 0; i < devices->count; i++) {
        const struct card *card = cards_find(&dispatch->gpus.cards, devices->items[i].name);
        if (card)
            review_device(dispatch, i, card);
    }
    TAILQ_FOREACH(worker, &dispatch->sched->workers, link)
        if (worker->task && !dispatch->gpus.failure &&
            CONTAINER_OF(worker, struct job_worker, sched)->has_cleared_gpus)
            store_load(CONTAINER_OF(worker, struct job_worker, sched));
}
