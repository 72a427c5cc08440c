/* wait: for the jobs that are selected when it starts, each of which is counted once. */
#include <math.h>
#include <sys/param.h>

#include <inttypes.h>

#include "server/ops/ops.h"
#include "server/selection.h"
#include "store/records.h"

#define JOBS_PER_TURN 5000
#define RECORD_BYTES_MAX (64 * MIB)

struct job_watch {
    struct watcher watcher;
    struct wait *wait; /* NULL once its job is counted */
};

struct wait {
    struct selection selection;
    struct retention *retention;
    bool with_records;
    double deadline;
    struct deferred *proceed;
    struct job_watch *watches; /* one for each match */
    size_t attached;
    size_t unfinished;
    bool has_waited;
    int64_t counts[JOB_STATE_COUNT];
    struct end_log ends; /* from before the selection until every job is watched */
    struct ids missed;   /* the store had them as unfinished, and memory does not */
};

/*
 * A job stays watched, and so undeleted, if its record is wanted at the end; or if it did not
 * succeed, so that a client that asks again after a restart still finds it.
 */
static void count(struct wait *wait, struct job_watch *watch, enum job_state state)
{
    watch->wait = NULL;
    wait->counts[state]++;
    if (!wait->with_records && state == JOB_SUCCEEDED)
        retention_unwatch(wait->retention, &watch->watcher);
}

static void on_news(struct watcher *watcher, struct job_view view, const char *record UNUSED)
{
    struct job_watch *watch = CONTAINER_OF(watcher, struct job_watch, watcher);
    struct wait *wait = watch->wait;

    if (!wait || !job_state_is_final(view.state))
        return;
    count(wait, watch, view.state);
    if (--wait->unfinished == 0 && wait->selection.request->parked)
        deferred_soon(wait->proceed);
}

static void attach(struct wait *wait, const struct match *match, struct job_watch *watch)
{
    struct connection *connection = wait->selection.request->connection;

    *watch =
        (struct job_watch){{.notify = on_news,
                            .within = connection_within(connection),
                            .has_deadline = json_get(wait->selection.request->json, "timeout")},
                           wait};
    if (jobs_watch(connection->server->jobs, match->id, &watch->watcher)) {
        wait->unfinished++;
    } else if (job_state_is_final(match->state)) {
        count(wait, watch, match->state);
    } else {
        watch->wait = NULL;
        ids_add(&wait->missed, match->id);
    }
}

/* Each has finished since it was selected; or else it was stored a moment ago, and is about to be
 * loaded. */
static void account_for_missed(struct wait *wait)
{
    const struct matches *matches = &wait->selection.query.matches;

    for (size_t i = 0; i < wait->missed.count; i++) {
        const struct match *end = matches_find(&wait->ends.ended, wait->missed.items[i]);
        if (end)
            wait->counts[end->state]++;
        else
            wait->watches[matches_find(matches, wait->missed.items[i]) - matches->items].wait =
                wait;
        wait->unfinished += !end;
    }
    ids_free(&wait->missed);
}

static void reply(struct selection *selection)
{
    struct wait *wait = CONTAINER_OF(selection, struct wait, selection);
    struct request *request = selection->request;

    if (selection->query.more) {
        request_fail(request, ERROR_TOO_LARGE,
                     "the jobs have finished, but their records exceed 64 MiB; ask for fewer ids");
        return;
    }

    struct buffer *out = request_begin_reply(request);
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        wait->counts[state] += selection->query.expired.counts[state];
    record_put_counts(out, "counts", wait->counts);
    if (wait->counts[JOB_UNNEEDED] > 0)
        json_put_integer(out, "unneeded", wait->counts[JOB_UNNEEDED]);
    if (wait->has_waited)
        json_put_bool(out, "waited", true);
    selection_put_missing(selection, out);
    if (selection->query.descendants > 0)
        json_put_integer(out, "left", selection->query.descendants);
    if (wait->with_records) {
        json_open_list(out, "jobs");
        json_put_all(out, &selection->query.json);
        json_close_list(out);
    }
    request_reply(request);
}

static void proceed(void *data)
{
    struct wait *wait = data;
    struct request *request = wait->selection.request;
    const struct matches *matches = &wait->selection.query.matches;
    double left = wait->deadline - clock_seconds(CLOCK_MONOTONIC);

    for (size_t end = MIN(wait->attached + JOBS_PER_TURN, matches->count); wait->attached < end;
         wait->attached++)
        attach(wait, &matches->items[wait->attached], &wait->watches[wait->attached]);
    if (wait->attached < matches->count) {
        deferred_after(wait->proceed, 0);
        return;
    }
    end_log_close(&wait->ends);
    account_for_missed(wait);
    if (wait->unfinished == 0) {
        request->parked = false;
        deferred_cancel(wait->proceed);
        selection_run(&wait->selection, QUERY_ENDS, reply);
    } else if (left <= 0) {
        request_fail(request, ERROR_TIMEOUT, "the time ran out with %zu of %zu jobs unfinished",
                     wait->unfinished, matches->count);
    } else {
        wait->has_waited = true;
        request_park(request);
        deferred_after(wait->proceed, MIN(left, 86400));
    }
}

/* A job leaves out the jobs that cannot end before it has. To name one of those is an error. */
static bool leave_out_waiters(struct selection *selection)
{
    struct request *request = selection->request;
    struct matches *matches = &selection->query.matches;
    int64_t within = connection_within(request->connection);
    AUTO_IDS struct ids waiters = {0};
    size_t kept = 0;

    if (!within)
        return true;
    jobs_list_waiters(request->connection->server->jobs, within, &waiters);
    for (size_t i = 0; i < matches->count; i++) {
        int64_t id = matches->items[i].id;
        if (!ids_have(&waiters, id))
            matches->items[kept++] = matches->items[i];
        else if (json_get(request->json, "ids"))
            return refuse(&request->refusal, ERROR_WRONG_STATE,
                          "job %" PRId64 " cannot end before job %" PRId64
                          " has, which is the one that would wait for it",
                          id, within);
    }
    matches->count = kept;
    return true;
}

static void selected(struct selection *selection)
{
    struct wait *wait = CONTAINER_OF(selection, struct wait, selection);
    struct connection *connection = selection->request->connection;
    if (!leave_out_waiters(selection)) {
        request_refuse(selection->request, &selection->request->refusal);
        return;
    }

    size_t size = selection->query.matches.count * sizeof(*wait->watches);

    wait->watches = xmalloc(size);
    selection->charged += size;
    connection->held_bytes += size;
    wait->proceed = deferred_new(connection->server->loop, proceed, wait);
    proceed(wait);
}

static void release(struct request *request)
{
    struct wait *wait = request->state;

    for (size_t i = 0; i < wait->attached; i++)
        retention_unwatch(wait->retention, &wait->watches[i].watcher);
    end_log_close(&wait->ends);
    deferred_free(wait->proceed);
    selection_free(&wait->selection);
    matches_free(&wait->ends.ended);
    ids_free(&wait->missed);
    free(wait->watches);
}

void op_wait(struct request *request)
{
    struct wait *wait = request_state(request, sizeof(*wait), release);
    const json_t *timeout = json_get(request->json, "timeout");

    wait->with_records = json_get(request->json, "ids");
    wait->deadline =
        timeout ? clock_seconds(CLOCK_MONOTONIC) + json_number_value(timeout) : INFINITY;
    wait->retention = jobs_retention(request->connection->server->jobs);
    retention_log_ends(wait->retention, &wait->ends);
    selection_init(&wait->selection, request);
    wait->selection.query.filter.except_hooks = !wait->with_records;
    wait->selection.query.max_bytes = wait->with_records ? RECORD_BYTES_MAX : 0;
    selection_run(&wait->selection, QUERY_IDS, selected);
}
