/* The ops that change selected jobs and reply with a count. */
#include <sys/param.h>

#include "jobs/revise.h"
#include "server/ops.h"
#include "server/selection.h"

#define JOBS_PER_STEP 1000
#define UNFINISHED (1U << JOB_WAITING | 1U << JOB_QUEUED | 1U << JOB_RUNNING)

struct act {
    struct selection selection;
    struct revision revision;
    struct write barrier;
    bool (*change)(struct jobs *jobs, int64_t id); /* NULL to send the signal */
    size_t next;
};

static void reply(struct revision *revision)
{
    struct request *request = CONTAINER_OF(revision, struct act, revision)->selection.request;
    if (revision->refusal.error)
        request_refuse(request, &revision->refusal);
    else
        request_reply(request, json_pack("{sI}", "count", (json_int_t)revision->count));
}

/* A job may have left the state that it was selected for. */
static bool act_on(struct act *act, struct server *server, int64_t id)
{
    struct job_view view;
    if (!jobs_view(server->jobs, id, &view) || !(act->selection.filter.states & 1U << view.state))
        return false;
    if (act->change)
        return act->change(server->jobs, id);
    return jobs_signal(server->jobs, id,
                       signal_of(json_get(act->selection.request->json, "signal")));
}

/* Each step is committed before the next, and the last before the reply. */
static void step(struct write *barrier, const char *failure)
{
    struct act *act = CONTAINER_OF(barrier, struct act, barrier);
    struct server *server = act->selection.request->connection->server;
    const struct matches *matches = &act->selection.matches;

    if (act->next == matches->count) {
        if (failure)
            refuse(&act->revision.refusal, ERROR_STORAGE,
                   "done, but it cannot be stored yet and a restart would undo it: %s", failure);
        reply(&act->revision);
        return;
    }
    for (size_t end = MIN(act->next + JOBS_PER_STEP, matches->count); act->next < end; act->next++)
        act->revision.count += act_on(act, server, matches->items[act->next].id);
    store_write(server->store, barrier, WRITE_REFUSABLE, NULL, step);
}

static void release(struct request *request)
{
    struct act *act = request->state;
    selection_free(&act->selection);
    refusal_clear(&act->revision.refusal);
}

/* Of the selected jobs, only those in `states` can be acted on. */
static struct act *act_new(struct request *request, unsigned states)
{
    struct act *act = request_state(request, sizeof(*act), release);
    struct filter *filter = &act->selection.filter;
    act->revision.done = reply;
    selection_init(&act->selection, request);
    if (filter->states && !(filter->states & states))
        filter->after_id = INT64_MAX;
    filter->states = filter->states ? filter->states & states : states;
    return act;
}

static void start_steps(struct selection *selection)
{
    step(&CONTAINER_OF(selection, struct act, selection)->barrier, NULL);
}

static void change_each(struct request *request, bool (*change)(struct jobs *, int64_t),
                        enum search_order order)
{
    struct act *act = act_new(request, UNFINISHED);
    act->change = change;
    act->selection.filter.order = order;
    selection_run(&act->selection, start_steps);
}

/* Newest first, so that a freed worker does not start a job that is about to be cancelled. */
void op_cancel(struct request *request)
{
    change_each(request, jobs_cancel, ORDER_NEWEST);
}

void op_hold(struct request *request)
{
    change_each(request, jobs_hold, ORDER_BY_ID);
}

void op_release(struct request *request)
{
    change_each(request, jobs_release, ORDER_BY_ID);
}

void op_signal(struct request *request)
{
    change_each(request, NULL, ORDER_BY_ID);
}

static void start_retry(struct selection *selection)
{
    struct connection *connection = selection->request->connection;
    jobs_retry(connection->server->jobs, &CONTAINER_OF(selection, struct act, selection)->revision,
               &connection->caller, &selection->matches);
}

void op_retry(struct request *request)
{
    selection_run(&act_new(request, ~UNFINISHED)->selection, start_retry);
}

static void start_clean(struct selection *selection)
{
    jobs_clean(selection->request->connection->server->jobs,
               &CONTAINER_OF(selection, struct act, selection)->revision, &selection->matches);
}

void op_clean(struct request *request)
{
    selection_run(&act_new(request, ~UNFINISHED)->selection, start_clean);
}
