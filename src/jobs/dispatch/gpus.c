/*
 * Which GPUs the budget has, and when they are looked at. They are read at the start, before a job
 * gets one, and while jobs hold or wait for them; never while the daemon is idle.
 */
#include "base/log.h"
#include "jobs/dispatch/private.h"

#define INTERVAL_TICKS 5
#define INTERVAL_MIN 0.25
#define INTERVAL_MAX 5.0
/* A reading may be so old when a job gets its GPUs, and a job waits so long for a new one. */
#define FRESH_FOR 1.0
#define PATIENCE 5.0

static const struct machine_config *machine_of(const struct gpus *gpus)
{
    return &gpus->dispatch->config->machine;
}

static bool are_nvidias(const struct machine_config *machine)
{
    return machine->gpus.is_auto || (machine->gpus.names.size > 0 &&
                                     strcmp(machine->gpu_variable, "CUDA_VISIBLE_DEVICES") == 0);
}

static void select_cards(struct gpus *gpus)
{
    const struct gpu_list *list = &machine_of(gpus)->gpus;
    struct cards all = !are_nvidias(machine_of(gpus)) ? (struct cards){0}
                       : gpus->from_smi.count > 0     ? gpus->from_smi
                                                      : gpus->from_proc;

    for (struct card *card = all.items; card < all.items + all.count; card++) {
        const struct card *same = cards_find(&gpus->from_proc, card->uuid);
        card->minor = same ? same->minor : card->minor;
    }
    if (list->is_auto)
        cards_select_visible(&gpus->cards, &all, getenv("CUDA_VISIBLE_DEVICES"));
    else
        cards_select_named(&gpus->cards, &all, &list->names);
}

void gpus_configure(struct dispatch *dispatch)
{
    select_cards(&dispatch->gpus);
    dispatch->gpus.sizes.is_known |= !are_nvidias(machine_of(&dispatch->gpus));
    resources_configure(dispatch);
    users_configure(dispatch);
}

static void take_cards(struct gpus *gpus)
{
    struct cards before = gpus->cards;
    bool same;

    select_cards(gpus);
    same = before.count == gpus->cards.count;
    for (size_t i = 0; same && i < before.count; i++)
        same = strcmp(before.items[i].name, gpus->cards.items[i].name) == 0 &&
               before.items[i].memory == gpus->cards.items[i].memory &&
               before.items[i].minor == gpus->cards.items[i].minor &&
               before.items[i].is_exclusive == gpus->cards.items[i].is_exclusive;
    for (const struct card *card = gpus->cards.items; card < gpus->cards.items + gpus->cards.count;
         card++)
        if (card->is_lost &&
            !(cards_find(&before, card->name) && cards_find(&before, card->name)->is_lost))
            log_error("GPU %s does not answer, and is given to no job until it does", card->name);
    if (same)
        return;
    log_info("the budget has %zu GPUs, by %s", gpus->cards.count, gpus_source(gpus));
    gpus_configure(gpus->dispatch);
}

const char *gpus_source(const struct gpus *gpus)
{
    return !machine_of(gpus)->gpus.is_auto ? "the config"
           : gpus->from_smi.count > 0      ? "nvidia-smi"
                                           : "/proc";
}

static void lose_patience(void *data)
{
    struct gpus *gpus = data;

    if (!gpus->failure)
        explain(&gpus->failure, 0, "nvidia-smi has not answered in %g s", PATIENCE);
    gpus->is_slow = true;
    gpus->read_at = instant_now().steady;
    gpus->on_read(gpus->dispatch);
}

/* /proc has a card's UUID only once something has woken the card. */
static void read_smi(struct chore *chore)
{
    struct gpus *gpus = CONTAINER_OF(chore, struct gpus, chore);

    smi_read(&gpus->smi, gpus->known.count > 0 ? &gpus->known : &gpus->proc);
    cards_read_proc(&gpus->proc, "");
}

static void smi_was_read(struct chore *chore)
{
    struct gpus *gpus = CONTAINER_OF(chore, struct gpus, chore);
    const char *failure = gpus->smi.failure;

    deferred_cancel(gpus->patience);
    if (failure && gpus->cards.count > 0 && (!gpus->failure || strcmp(failure, gpus->failure) != 0))
        log_warning("%s, so programs outside the queue go unnoticed", failure);
    free(gpus->failure);
    gpus->failure = failure ? xstrdup(failure) : NULL;
    gpus->is_slow &= failure != NULL;
    gpus->has_no_smi = gpus->smi.is_missing;
    gpus->is_reading = gpus->reads_doubt = false;
    gpus->from_proc = gpus->proc;
    gpus->sizes.is_known = true;
    gpus->read_at = instant_now().steady;
    if (gpus->smi.cards.count > 0)
        gpus->from_smi = gpus->smi.cards;
    take_cards(gpus);
    if (are_nvidias(machine_of(gpus)))
        gpu_load_take(gpus->dispatch);
    gpus->on_read(gpus->dispatch);
}

static void read_proc(struct chore *chore)
{
    cards_read_proc(&CONTAINER_OF(chore, struct gpus, chore)->proc, "");
}

/* What /proc says serves meanwhile, in case nvidia-smi never answers. */
static void proc_was_read(struct chore *chore)
{
    struct gpus *gpus = CONTAINER_OF(chore, struct gpus, chore);

    gpus->from_proc = gpus->proc;
    take_cards(gpus);
    thread_post(gpus->thread, chore, read_smi, smi_was_read);
}

static void begin_reading(struct gpus *gpus)
{
    if (gpus->is_reading || gpus->dispatch->stopping)
        return;
    gpus->is_reading = true;
    gpus->reads_doubt = gpus->is_doubted;
    gpus->is_doubted = gpus->is_asked_about = false;
    gpus->known = gpus->from_smi;
    gpu_load_begin(gpus->dispatch);
    deferred_after(gpus->patience, PATIENCE);
    if (gpus->from_smi.count > 0)
        thread_post(gpus->thread, &gpus->chore, read_smi, smi_was_read);
    else
        thread_post(gpus->thread, &gpus->chore, read_proc, proc_was_read);
}

/* Whether there is a reading from about that time, or no use in waiting for one. It asks for one.
 */
static bool are_read(struct gpus *gpus, double at)
{
    if (!are_nvidias(machine_of(gpus)) || gpus->dispatch->stopping ||
        (gpus->read_at >= at - FRESH_FOR && !gpus->is_doubted && !gpus->reads_doubt))
        return true;
    begin_reading(gpus);
    return gpus->is_slow;
}

bool dispatch_knows_gpus(struct dispatch *dispatch)
{
    struct gpus *gpus = &dispatch->gpus;
    return gpus->from_smi.count > 0 || are_read(gpus, instant_now().steady);
}

const struct cards *dispatch_cards(const struct dispatch *dispatch)
{
    return &dispatch->gpus.cards;
}

const struct gpu_sizes *dispatch_gpus(const struct dispatch *dispatch)
{
    return &dispatch->gpus.sizes;
}

bool gpus_cleared(struct job_worker *worker)
{
    struct gpus *gpus = &worker->pool->dispatch->gpus;

    if (worker->has_cleared_gpus ||
        amount_of(&worker->sched.holding, gpus->dispatch->sched->budget.gpus) == 0)
        return true;
    if (worker->gpus_asked_at == 0)
        worker->gpus_asked_at = instant_now().steady;
    bool needs_reading = machine_of(gpus)->skip_busy_gpus || gpus->is_doubted || gpus->reads_doubt;
    worker->has_cleared_gpus =
        (!needs_reading || are_read(gpus, worker->gpus_asked_at) || gpus->has_no_smi) &&
        !gpus_are_taken(worker);
    if (worker->has_cleared_gpus)
        gpu_load_note_use(worker);
    return worker->has_cleared_gpus;
}

void dispatch_ask_about_gpus(struct dispatch *dispatch)
{
    dispatch->gpus.is_asked_about = true;
}

static bool are_wanted(const struct sched *sched)
{
    const struct sched_worker *worker;

    TAILQ_FOREACH(worker, &sched->workers, link)
        if (worker->task && amount_of(&worker->holding, sched->budget.gpus) > 0)
            return true;
    return sched_is_wanted(sched, sched->budget.gpus);
}

static void on_timer(void *data)
{
    struct gpus *gpus = data;
    double interval = fmin(fmax(INTERVAL_TICKS * gpus->dispatch->config->daemon.tick, INTERVAL_MIN),
                           INTERVAL_MAX);
    bool are_missing =
        machine_of(gpus)->gpus.is_auto && gpus->from_smi.count + gpus->from_proc.count == 0;

    for (size_t i = 0; i < gpus->cards.count; i++)
        are_missing |= gpus->cards.items[i].is_lost;

    if (are_nvidias(machine_of(gpus)) &&
        (isinf(gpus->read_at) || (are_missing && gpus->is_asked_about) ||
         are_wanted(gpus->dispatch->sched)))
        begin_reading(gpus);
    deferred_after(gpus->timer, interval);
}

int gpus_start(struct dispatch *dispatch, void (*on_read)(struct dispatch *dispatch))
{
    struct gpus *gpus = &dispatch->gpus;

    gpus->dispatch = dispatch;
    gpus->on_read = on_read;
    gpus->read_at = -INFINITY;
    gpus->patience = deferred_new(dispatch->context->loop, lose_patience, gpus);
    gpus->timer = deferred_new(dispatch->context->loop, on_timer, gpus);
    deferred_after(gpus->timer, 0);
    return thread_start(dispatch->context->loop, "gpus", &gpus->thread);
}
