/* wait: for the jobs that are selected when it starts, each of which is counted once. */
#include <math.h>
#include <sys/param.h>

#include "server/ops.h"
#include "server/selection.h"
#include "store/records.h"

#define JOBS_PER_TURN 5000
#define RECORD_BYTES_MAX (64 * MIB)

struct lookout {
    struct watcher watcher;
    struct wait *wait; /* NULL once its job is counted */
};

struct wait {
    struct selection selection;
    struct request *request;
    bool with_records;
    double deadline;

    struct deferred *proceed;
    struct lookout *lookouts; /* one for each match */
    size_t attached;
    size_t unfinished;
    size_t counts[JOB_STATE_COUNT];

    struct read read;
    struct matches missed; /* they finished between the selection and the watch */
    struct buffer records;
};

/* Records are read at the end, and until then the watch keeps their jobs from being deleted. */
static void on_news(struct watcher *watcher, struct job_view view, const char *record UNUSED)
{
    struct lookout *lookout = CONTAINER_OF(watcher, struct lookout, watcher);
    struct wait *wait = lookout->wait;
    if (!wait || !job_state_is_final(view.state))
        return;
    lookout->wait = NULL;
    if (!wait->with_records)
        jobs_unwatch(watcher);
    wait->counts[view.state]++;
    if (--wait->unfinished == 0 && wait->request->parked)
        deferred_soon(wait->proceed);
}

static void attach(struct wait *wait, const struct match *match, struct lookout *lookout)
{
    *lookout = (struct lookout){.watcher.notify = on_news, .wait = wait};
    if (jobs_watch(wait->request->connection->server->jobs, match->id, &lookout->watcher))
        wait->unfinished++;
    else if (job_state_is_final(match->state))
        wait->counts[match->state]++;
    else
        *APPEND(wait->missed.items, wait->missed.count) = *match;
}

static void read_results(struct read *read, struct db *db)
{
    struct wait *wait = CONTAINER_OF(read, struct wait, read);
    const struct matches *matches = &wait->selection.matches;

    for (size_t i = 0; i < wait->missed.count; i++) {
        struct job_row row;
        wait->missed.items[i].state =
            row_read(db, wait->missed.items[i].id, &row) ? row.state : JOB_LOST;
    }
    for (size_t i = 0; wait->with_records && i < matches->count; i++)
        if (wait->records.size <= RECORD_BYTES_MAX &&
            record_add(db, matches->items[i].id, &wait->records))
            buffer_add_text(&wait->records, ",");
}

static void reply(struct read *read, const char *failure)
{
    struct wait *wait = CONTAINER_OF(read, struct wait, read);
    struct request *request = wait->request;
    if (failure)
        refuse_for_storage(&request->refusal, failure);
    if (wait->records.size > RECORD_BYTES_MAX)
        refuse(&request->refusal, ERROR_TOO_LARGE,
               "the jobs have finished, but their records exceed 64 MiB; ask for fewer ids");
    if (request->refusal.error) {
        request_refuse(request, &request->refusal);
        return;
    }

    AUTO_JSON json_t *counts = json_object();
    AUTO_BUFFER struct buffer members = {0};
    for (size_t i = 0; i < wait->missed.count; i++)
        wait->counts[wait->missed.items[i].state]++;
    for (enum job_state state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++)
        if (wait->counts[state] > 0)
            json_object_set_new(counts, job_state_names[state],
                                json_integer((json_int_t)wait->counts[state]));
    buffer_add_text(&members, "\"counts\":");
    json_print(&members, counts);
    if (wait->with_records)
        buffer_printf(&members, ",\"jobs\":[%.*s]", (int)MAX(wait->records.size, 1) - 1,
                      buffer_text(&wait->records));
    request_reply_text(request, members.data);
}

static void proceed(void *data)
{
    struct wait *wait = data;
    struct request *request = wait->request;
    const struct matches *matches = &wait->selection.matches;
    double left = wait->deadline - clock_seconds(CLOCK_MONOTONIC);

    for (size_t end = MIN(wait->attached + JOBS_PER_TURN, matches->count); wait->attached < end;
         wait->attached++)
        attach(wait, &matches->items[wait->attached], &wait->lookouts[wait->attached]);

    if (wait->attached < matches->count) {
        deferred_after(wait->proceed, 0);
    } else if (wait->unfinished == 0) {
        request->parked = false;
        store_read(request->connection->server->store, &wait->read,
                   matches->count > 100 ? READ_SLOW : 0, read_results, reply);
    } else if (left <= 0) {
        request_fail(request, ERROR_TIMEOUT, "the time ran out with %zu of %zu jobs unfinished",
                     wait->unfinished, matches->count);
    } else {
        request_park(request);
        deferred_after(wait->proceed, MIN(left, 86400));
    }
}

static void selected(struct selection *selection)
{
    struct wait *wait = CONTAINER_OF(selection, struct wait, selection);
    struct connection *connection = wait->request->connection;
    size_t size = selection->matches.count * sizeof(*wait->lookouts);

    wait->lookouts = xmalloc(size);
    selection->charged += size;
    connection->held_bytes += size;
    wait->proceed = deferred_new(connection->server->loop, proceed, wait);
    proceed(wait);
}

static void release(struct request *request)
{
    struct wait *wait = request->state;
    for (size_t i = 0; i < wait->attached; i++)
        jobs_unwatch(&wait->lookouts[i].watcher);
    deferred_free(wait->proceed);
    selection_free(&wait->selection);
    buffer_free(&wait->records);
    free(wait->missed.items);
    free(wait->lookouts);
}

void op_wait(struct request *request)
{
    struct wait *wait = request_state(request, sizeof(*wait), release);
    bool limited = json_get(request->json, "timeout");
    wait->request = request;
    wait->with_records = json_get(request->json, "ids");
    wait->deadline =
        limited ? clock_seconds(CLOCK_MONOTONIC) + json_get_number(request->json, "timeout")
                : INFINITY;
    selection_init(&wait->selection, request);
    selection_run(&wait->selection, selected);
}
