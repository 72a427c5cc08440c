/* The ops that change selected jobs and reply with a count. */
#include "base/log.h"
#include "base/text.h"
#include "server/ops/ops.h"
#include "server/selection.h"
#include "store/batches.h"

#define JOBS_PER_STEP 1000

struct act {
    struct selection selection;
    struct revision revision;
    struct write barrier;
    job_action *action; /* NULL for a signal */
    int signal;
    struct spec changes;
    size_t next;
};

static void reply(struct revision *revision)
{
    struct request *request = CONTAINER_OF(revision, struct act, revision)->selection.request;
    const struct refusal *passed_over = &revision->passed_over;

    if (revision->refusal.error || (passed_over->error && revision->count == 0)) {
        request_refuse(request, revision->refusal.error ? &revision->refusal : passed_over);
        return;
    }
    struct buffer *out = request_begin_reply(request);
    json_put_integer(out, "count", (int64_t)revision->count);
    if (passed_over->error)
        json_put_text(out, "passed_over", passed_over->message);
    request_reply(request);
}

/* A job may have left the state that it was selected for. */
static bool act_on(struct act *act, struct server *server, int64_t id)
{
    struct job *job = jobs_find(server->jobs, id);
    const struct request *request = act->selection.request;
    const struct caller *caller = &request->connection->caller;

    if (!job || !(act->selection.query.filter.states &
                  (1U << job_state_of(job) | (job->held ? STATES_HELD : 0))))
        return false;
    return act->action
               ? act->action(server->jobs, job, caller, &act->revision.passed_over)
               : job_signal(server->jobs, job, caller, act->signal, &act->revision.passed_over);
}

/* Each step is committed before the next, and the last before the reply. */
static void step(struct write *barrier, const char *failure)
{
    struct act *act = CONTAINER_OF(barrier, struct act, barrier);
    struct server *server = act->selection.request->connection->server;
    const struct matches *matches = &act->selection.query.matches;

    if (act->next == matches->count) {
        if (failure)
            refuse_as_unstored(&act->revision.refusal, failure);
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
    spec_free(&act->changes);
    refusal_clear(&act->revision.refusal);
    refusal_clear(&act->revision.passed_over);
}

/* Of the selected jobs, only those in `states` can be acted on. */
static struct act *act_new(struct request *request, unsigned states)
{
    struct act *act = request_state(request, sizeof(*act), release);
    struct filter *filter = &act->selection.query.filter;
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

static void change_each(struct request *request, job_action *action, enum search_order order)
{
    struct act *act = act_new(request, STATES_UNFINISHED);
    act->action = action;
    act->signal = signal_of(json_get(request->json, "signal"));
    act->selection.query.filter.order = order;
    selection_run(&act->selection, QUERY_IDS, start_steps);
}

/* Newest first, so that a freed worker does not start a job that is about to be cancelled. */
void op_cancel(struct request *request)
{
    change_each(request, job_cancel, ORDER_NEWEST);
}

void op_hold(struct request *request)
{
    change_each(request, job_hold, ORDER_BY_ID);
}

void op_release(struct request *request)
{
    change_each(request, job_release, ORDER_BY_ID);
}

void op_requeue(struct request *request)
{
    change_each(request, job_requeue, ORDER_BY_ID);
}

void op_signal(struct request *request)
{
    change_each(request, NULL, ORDER_BY_ID);
}

/* Gives false, with the request refused, unless all of them can be edited. */
static bool read_changes(struct act *act)
{
    struct request *request = act->selection.request;
    json_t *fields = json_get(request->json, "changes");
    const char *name;
    json_t *value;

    if (spec_read(&act->changes, fields, &request->refusal))
        json_object_foreach(fields, name, value) {
            int field = field_find(name);
            if (field < 0)
                refuse(&request->refusal, ERROR_BAD_REQUEST,
                       "unknown field \"%.*s\" in \"changes\"", (int)text_prefix_size(name, 64),
                       name);
            else if (!json_is_null(value) && field_is((enum field)field, NOT_EDITABLE))
                refuse(&request->refusal, ERROR_BAD_REQUEST, "\"%s\" cannot be edited", name);
        }
    if (spec_count(&act->changes, WITH_COMMAND) > 0 && !spec_has(&act->changes, FIELD_COMMAND))
        refuse(&request->refusal, ERROR_BAD_REQUEST,
               "\"shell\" and \"parameters\" go with \"command\"");
    if (request->refusal.error)
        request_refuse(request, &request->refusal);
    return !request->refusal.error;
}

static void start_edit(struct selection *selection)
{
    struct act *act = CONTAINER_OF(selection, struct act, selection);
    struct connection *connection = selection->request->connection;

    admission_edit(jobs_admission(connection->server->jobs), &act->revision, &connection->caller,
                   &selection->query.matches, &act->changes);
}

/* Finished jobs are edited only if they are named by their ids or their states. */
void op_edit(struct request *request)
{
    bool named = json_get(request->json, "ids") || json_get(request->json, "state");
    struct act *act = act_new(request, STATES_UNFINISHED | (named ? STATES_FINISHED : 0));

    if (read_changes(act))
        selection_run(&act->selection, QUERY_IDS, start_edit);
}

void op_expedite(struct request *request)
{
    struct act *act = act_new(request, STATES_UNFINISHED & ~(1U << JOB_RUNNING));

    spec_set_number(&act->changes, FIELD_EXPEDITED, !json_get_bool(request->json, "undo"));
    selection_run(&act->selection, QUERY_IDS, start_edit);
}

static void start_retry(struct selection *selection)
{
    struct act *act = CONTAINER_OF(selection, struct act, selection);
    struct connection *connection = selection->request->connection;

    admission_retry(jobs_admission(connection->server->jobs), &act->revision, &connection->caller,
                    &selection->query.matches, &act->changes);
}

void op_retry(struct request *request)
{
    struct act *act = act_new(request, STATES_FINISHED);
    if (read_changes(act))
        selection_run(&act->selection, QUERY_IDS, start_retry);
}

static void cleaned(struct revision *revision)
{
    const struct selection *selection = &CONTAINER_OF(revision, struct act, revision)->selection;

    if (selection->query.filter.after_id == 0)
        batches_clean(selection->request->connection->server->store, &selection->query.filter);
    reply(revision);
}

static void start_clean(struct selection *selection)
{
    const struct connection *connection = selection->request->connection;

    if (selection->query.filter.uid == ANY_USER && selection->query.matches.count > 0)
        log_info("user %u is cleaning %zu jobs", connection->caller.uid,
                 selection->query.matches.count);
    retention_clean(jobs_retention(connection->server->jobs),
                    &CONTAINER_OF(selection, struct act, selection)->revision,
                    &selection->query.matches);
}

void op_clean(struct request *request)
{
    struct act *act = act_new(request, STATES_FINISHED);
    struct selection *selection = &act->selection;

    act->revision.done = cleaned;
    expired_forget(request->connection->server->store, &selection->query.filter);
    if (json_get_bool(request->json, "expired_only"))
        selection->query.filter.after_id = INT64_MAX;
    selection_run(selection, QUERY_IDS, start_clean);
}
