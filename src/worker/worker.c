#include "worker/worker.h"

#include <stdio.h>

#include "wire/turn.h"
#include "worker/attempt.h"

/* The kernel's limit on a thread's name. */
#define THREAD_NAME_MAX 15

struct worker {
    const struct worker_hooks *hooks;
    void *owner;
    struct thread *thread;

    struct chore chore;
    bool
        occupied; /* the thread has the chore, and with it the attempt; or there is no thread yet */
    struct attempt attempt;

    unsigned unsettled; /* results that only the journal has */
    bool retiring;
    bool timeout_is_fixed; /* the job in hand is a cluster's, or has an earlier release's runner */

    /* Of a foreground job. */
    int turn;     /* the client's end, until that is given; or -1 */
    pid_t client; /* or 0 */
};

struct news {
    struct message message;
    struct worker *worker;
    struct note note;
};

static struct worker *worker_of(struct chore *chore)
{
    return CONTAINER_OF(chore, struct worker, chore);
}

static void deliver_news(struct message *message)
{
    AUTO_FREE struct news *news = CONTAINER_OF(message, struct news, message);
    news->worker->hooks->has_news(news->worker->owner, &news->note);
}

static void post_news(struct attempt *attempt, const struct note *note)
{
    struct news *news = CLONE((struct news){
        .message.deliver = deliver_news,
        .worker = CONTAINER_OF(attempt, struct worker, attempt),
        .note = *note,
    });
    loop_post(attempt->composer.context->loop, &news->message);
}

static char *thread_name(const char *pool, unsigned slot)
{
    AUTO_FREE char *number = xasprintf("/%u", slot);
    return xasprintf("%.*s%s", THREAD_NAME_MAX - (int)strlen(number), pool, number);
}

struct worker *worker_new(const struct worker_context *context, unsigned slot,
                          const struct worker_hooks *hooks, void *owner)
{
    struct worker *worker = xmalloc(sizeof(*worker));
    *worker = (struct worker){.hooks = hooks, .owner = owner, .occupied = true, .turn = -1};
    worker->attempt = (struct attempt){
        .composer = {.context = context, .assignment.slot = slot},
        .runner = NO_RUNNER,
        .has_news = post_news,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turn = -1,
        .live_control = -1,
        .usage = NO_USAGE,
    };
    return worker;
}

int worker_start(struct worker *worker, const char *pool)
{
    const struct composer *composer = &worker->attempt.composer;
    AUTO_FREE char *name = thread_name(pool, composer->assignment.slot);
    int r = thread_start(composer->context->loop, name, &worker->thread);

    worker->occupied = r < 0;
    return r;
}

static void occupy(struct worker *worker, void (*run)(struct chore *), void (*done)(struct chore *))
{
    worker->occupied = true;
    thread_post(worker->thread, &worker->chore, run, done);
}

static void assign(struct worker *worker, const struct assignment *assignment)
{
    struct assignment *held = &worker->attempt.composer.assignment;

    if (assignment->slot != held->slot) {
        AUTO_FREE char *name = thread_name(assignment->pool->name, assignment->slot);
        thread_rename(worker->thread, name);
    }
    config_unref(&held->config);
    free(held->holding);
    free(held->other_gpus);
    *held = *assignment;
    held->other_gpus = assignment->other_gpus ? xstrdup(assignment->other_gpus) : NULL;
    held->holding = assignment->holding ? xstrdup(assignment->holding) : NULL;
    config_ref(held->config);
}

static void run_end(struct chore *chore)
{
    attempt_end(&worker_of(chore)->attempt);
}

static void ended_for_good(struct chore *chore)
{
    struct worker *worker = worker_of(chore);
    thread_join(worker->thread);
    config_unref(&worker->attempt.composer.assignment.config);
    free(worker->attempt.composer.assignment.holding);
    free(worker->attempt.composer.assignment.other_gpus);
    worker->hooks->gone(worker->owner);
    free(worker);
}

void worker_proceed(struct worker *worker)
{
    if (worker->retiring && !worker->occupied && worker->unsettled == 0)
        occupy(worker, run_end, ended_for_good);
    else if (worker_can_take(worker))
        worker->hooks->ready(worker->owner);
}

bool worker_can_take(const struct worker *worker)
{
    return !worker->occupied && !worker->retiring &&
           worker->unsettled < (worker->attempt.spent ? 1 : JOURNAL_SLOTS);
}

bool worker_needs_commit(const struct worker *worker)
{
    return worker->attempt.spent || worker->unsettled >= JOURNAL_SLOTS / 2;
}

pid_t worker_root_pid(const struct worker *worker)
{
    return worker->client ? worker->client : worker->attempt.runner_pid;
}

int worker_give_turn(struct worker *worker, pid_t client)
{
    if (worker->turn >= 0)
        worker->client = client;
    return take_fd(&worker->turn);
}

static void attempt_ended(struct chore *chore)
{
    struct worker *worker = worker_of(chore);
    struct outcome outcome = worker->attempt.outcome;
    worker->occupied = false;
    worker->unsettled++;
    worker->client = 0;
    close_fd(&worker->turn);
    worker->hooks->ended(worker->owner, worker->attempt.ending, &outcome);
}

static void run_attempt(struct chore *chore)
{
    attempt_run(&worker_of(chore)->attempt);
}

void worker_run(struct worker *worker, const struct assignment *assignment)
{
    assign(worker, assignment);
    if (assignment->is_foreground) {
        int ends[2] = {-1, -1}, r = turn_open(ends);
        worker->attempt.turn = r < 0 ? r : ends[0];
        worker->turn = ends[1];
    }
    worker->timeout_is_fixed = assignment->pool->cluster;
    attempt_begin(&worker->attempt);
    occupy(worker, run_attempt, attempt_ended);
}

static void run_watch(struct chore *chore)
{
    attempt_watch(&worker_of(chore)->attempt);
}

void worker_adopt(struct worker *worker, const struct runner_handle *runner,
                  const struct note *started)
{
    worker->timeout_is_fixed = !(started->flags & NOTE_TIMEOUT_MOVES);
    worker->client = (pid_t)note_extras(started).keeper;
    worker->attempt.runner = *runner;
    worker->attempt.runner_pid = runner_pid(runner);
    worker->attempt.sequence = started->sequence;
    worker->attempt.spent = true;
    worker->attempt.is_pending = started->flags & NOTE_PENDING;
    worker->attempt.usage.pid = started->pid;
    worker->attempt.composer.assignment.id = started->id;
    worker->attempt.composer.assignment.attempt = started->attempt;
    occupy(worker, run_watch, attempt_ended);
}

void worker_settle(struct worker *worker)
{
    worker->unsettled--;
    worker_proceed(worker);
}

static void run_warm(struct chore *chore)
{
    attempt_warm(&worker_of(chore)->attempt);
}

static void warmed(struct chore *chore)
{
    struct worker *worker = worker_of(chore);
    worker->occupied = false;
    AUTO_FREE char *failure = TAKE(worker->attempt.outcome.error);
    worker->hooks->warmed(worker->owner, failure);
    worker_proceed(worker);
}

void worker_warm(struct worker *worker, const struct assignment *assignment)
{
    if (!worker_can_take(worker))
        return;
    assign(worker, assignment);
    attempt_begin(&worker->attempt);
    occupy(worker, run_warm, warmed);
}

void worker_cancel(struct worker *worker, bool warn)
{
    attempt_interrupt(&worker->attempt,
                      (struct interruption){.cancel = !warn, .warn_and_cancel = warn});
}

bool worker_can_set_timeout(const struct worker *worker)
{
    return !worker->timeout_is_fixed;
}

void worker_set_timeout(struct worker *worker, double timeout)
{
    attempt_interrupt(&worker->attempt, (struct interruption){.timeout = timeout});
}

void worker_truncate(struct worker *worker)
{
    attempt_interrupt(&worker->attempt, (struct interruption){.truncate = true});
}

void worker_set_max_output(struct worker *worker, int64_t bytes)
{
    attempt_interrupt(&worker->attempt, (struct interruption){.max_output = bytes});
}

void worker_signal(struct worker *worker, int signal)
{
    attempt_interrupt(&worker->attempt, (struct interruption){.signal = signal});
}

bool worker_type(struct worker *worker, const struct buffer *keys, struct window window)
{
    return attempt_type(&worker->attempt, keys, window);
}

void worker_put_usage(struct worker *worker, struct buffer *out)
{
    attempt_put_usage(&worker->attempt, out);
}

void worker_measure(struct worker *worker, double *cpu_time, double *memory)
{
    attempt_measure(&worker->attempt, cpu_time, memory);
}

void worker_leave(struct worker *worker)
{
    attempt_interrupt(&worker->attempt, (struct interruption){.leave = true});
}

void worker_retire(struct worker *worker)
{
    /* It has no job, so only a handler that is still loading can occupy it. */
    if (worker->occupied)
        worker_leave(worker);
    worker->retiring = true;
    worker_proceed(worker);
}
