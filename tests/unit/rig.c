#include "rig.h"

#include <assert.h>
#include <event2/event.h>
#include <ftw.h>
#include <stdio.h>

#include "base/log.h"

struct rig rig;

struct worker {
    const struct worker_hooks *hooks;
    void *owner;
    bool occupied, cancelled, retiring;
    unsigned unsettled;
};

struct worker *worker_new(const struct worker_context *context UNUSED, unsigned slot UNUSED,
                          const struct worker_hooks *hooks, void *owner)
{
    struct worker *worker = xmalloc(sizeof(*worker));
    *worker = (struct worker){hooks, .owner = owner};
    return worker;
}

int worker_start(struct worker *worker, const char *pool UNUSED)
{
    *APPEND(rig.workers, rig.worker_count) = worker; /* NOLINT(bugprone-sizeof-expression) */
    return 0;
}

void worker_proceed(struct worker *worker UNUSED)
{
}

bool worker_can_take(const struct worker *worker)
{
    return !worker->occupied && !worker->retiring && worker->unsettled < 3;
}

bool worker_needs_commit(const struct worker *worker)
{
    return worker->unsettled > 1;
}

pid_t worker_root_pid(const struct worker *worker UNUSED)
{
    return 0;
}

int worker_give_turn(struct worker *worker UNUSED, pid_t client UNUSED)
{
    return -1;
}

void worker_run(struct worker *worker, const struct assignment *assignment)
{
    assert(worker_can_take(worker) && assignment->id > 0);
    worker->occupied = true;
    worker->cancelled = false;
}

void worker_settle(struct worker *worker)
{
    assert(worker->unsettled > 0);
    worker->unsettled--;
    if (worker_can_take(worker))
        worker->hooks->ready(worker->owner);
}

void worker_cancel(struct worker *worker, bool warn UNUSED)
{
    worker->cancelled = true;
}

void worker_retire(struct worker *worker)
{
    worker->retiring = true;
}

void worker_adopt(struct worker *worker UNUSED, const struct runner_handle *runner UNUSED,
                  const struct note *started UNUSED)
{
}
void worker_warm(struct worker *worker UNUSED, const struct assignment *assignment UNUSED)
{
}
void worker_signal(struct worker *worker UNUSED, int signal UNUSED)
{
}
bool worker_can_set_timeout(const struct worker *worker UNUSED)
{
    return true;
}
void worker_set_timeout(struct worker *worker UNUSED, double timeout UNUSED)
{
}
void worker_put_usage(struct worker *worker UNUSED, struct buffer *out UNUSED)
{
}

void worker_measure(struct worker *worker UNUSED, double *cpu_time, double *memory)
{
    *cpu_time = *memory = NAN;
}
void worker_set_max_output(struct worker *worker UNUSED, int64_t bytes UNUSED)
{
}

void worker_truncate(struct worker *worker UNUSED)
{
}
bool worker_type(struct worker *worker UNUSED, const struct buffer *keys UNUSED,
                 struct window window UNUSED)
{
    return true;
}

void worker_leave(struct worker *worker UNUSED)
{
}

void rig_end(struct worker *worker, enum ending ending, enum job_state state)
{
    if (!worker->occupied)
        return;
    struct outcome outcome = outcome_plain(
        worker->cancelled ? JOB_CANCELLED : state,
        ending == ENDING_NO_USER || ending == ENDING_NO_PLACE ? xstrdup("it is away") : NULL);
    outcome.ran = true;
    outcome.started_at = outcome.finished_at;
    worker->occupied = false;
    worker->unsettled++;
    worker->hooks->ended(worker->owner, ending, &outcome);
}

void rig_turn(void)
{
    event_base_loop(loop_base(rig.context.loop), EVLOOP_NONBLOCK | EVLOOP_ONCE);
    for (size_t i = rig.worker_count; i-- > 0;) {
        struct worker *worker = rig.workers[i];
        if (!worker->retiring || worker->occupied || worker->unsettled > 0)
            continue;
        rig.workers[i] = rig.workers[--rig.worker_count];
        worker->hooks->gone(worker->owner);
        free(worker);
    }
}

struct config *rig_config(const char *text)
{
    AUTO_BUFFER struct buffer file = {0};
    AUTO_BUFFER struct buffer problems = {0};

    buffer_printf(&file, "[machine]\ncpus = 1\n[daemon]\nsync = normal\ntick = 10ms\n%s", text);
    struct config *config = config_parse("test", &file, &problems);
    assert(config);
    return config;
}

static int no_progress(void *data UNUSED)
{
    return 0;
}

void rig_open(const char *directory, const char *text)
{
    const struct progress_hook progress = {no_progress, NULL};
    struct worker_context *context = &rig.context;
    AUTO_CONFIG struct config *config = rig_config(text);
    AUTO_FREE char *why = NULL;

    log_set_level(LEVEL_ERROR);
    rig = (struct rig){{.workers_max = 100, .sent_orders = -1}, .directory = xstrdup(directory)};
    if (loop_new(&context->loop) < 0 ||
        store_open(context->loop, rig.directory, progress, &context->store, &why) < 0)
        abort();
    context->directories = store_directories(context->store);
    if (jobs_start(context, config, progress, &rig.jobs, &why) < 0)
        abort();
}

void rig_start(const char *text)
{
    rig_open(mkdtemp((char[]){"/tmp/tpoold-rig-XXXXXX"}), text);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

void rig_remove(void)
{
    store_close(rig.context.store);
    nftw(rig.directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
