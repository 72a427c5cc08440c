#include "server/follow.h"
#include "jobs/callers.h"

#define UNREAD_MAX (256 * KIB)
#define READS_MAX 4
#define PASSING_BACKLOG_MAX 256

/* It keeps its job from being deleted until the client has all of it. */
struct follower {
    LIST_ENTRY(follower) link;
    TAILQ_ENTRY(follower) ready_link, done_link;
    struct connection *connection;
    struct watcher watcher;
    struct job_caller caller;
    struct follow follow;
    char *record; /* the final one, once it is known */
    bool finished;
    bool unread; /* the files may hold more */
    bool ready;  /* it is in line for a read */
    struct follower_read *read;
    uint64_t sent_at; /* the place of its last line in the connection's output */
};

/* It outlives a follower that is dropped. */
struct follower_read {
    struct reading reading;
    struct connection *connection;
    struct follower *follower;
    uint32_t last_attempt;
};

static void forget_record(struct follower *follower)
{
    follower->connection->held_bytes -= follower->record ? strlen(follower->record) : 0;
    free(TAKE(follower->record));
}

/* Nothing more is read or sent for it. */
static void stop(struct follower *follower)
{
    if (follower->ready)
        TAILQ_REMOVE(&follower->connection->ready_followers, follower, ready_link);
    if (follower->read)
        follower->read->follower = NULL;
    follower->finished = true;
    LIST_REMOVE(follower, link);
    forget_record(follower);
    connection_wake(follower->connection);
}

static void follower_free(struct follower *follower)
{
    follower->connection->held_bytes -= sizeof(*follower);
    caller_leave(follower->connection->server->jobs, &follower->caller);
    retention_unwatch(jobs_retention(follower->connection->server->jobs), &follower->watcher);
    free(follower);
}

static void finish(struct follower *follower, const char *record, bool output_kept)
{
    struct connection *connection = follower->connection;

    if (follower->follow.request) {
        json_put_stored(request_begin_reply(follower->follow.request), "job", record);
        request_reply(follower->follow.request);
    } else {
        connection_send_job(connection, record, output_kept);
    }
    stop(follower);
    follower->sent_at = connection->bytes_queued;
    if (output_kept)
        TAILQ_INSERT_TAIL(&connection->keeping_followers, follower, done_link);
    else
        TAILQ_INSERT_TAIL(&connection->unsent_followers, follower, done_link);
}

/* Without a request to refuse, closing is the only way to say that output is missing. */
static void give_up(struct follower *follower, const struct refusal *refusal)
{
    if (follower->follow.request)
        request_refuse(follower->follow.request, refusal);
    else
        connection_close(follower->connection, refusal);
    stop(follower);
    follower_free(follower);
}

/* A socket goes with the next bytes that are sent, so only one can be on its way. */
static void offer_turn(struct follower *follower)
{
    struct connection *connection = follower->connection;
    AUTO_CLOSE int turn = caller_take_turn(&follower->caller, connection->pid);
    AUTO_BUFFER struct buffer line = {0};

    if (turn < 0 || connection->passing.count > 0 || connection->hung_up)
        return;
    connection->passing.fds[connection->passing.count++] = take_fd(&turn);
    json_open_object(&line, NULL);
    json_put_word(&line, "event", "turn");
    json_put_integer(&line, "id", follower->follow.position.id);
    json_end_line(&line);
    connection_send(connection, &line);
}

static void advance(struct follower *follower)
{
    struct follow *follow = &follower->follow;

    if (!follow->after)
        offer_turn(follower);
    if (follow->limit)
        follow->position.attempt = follow->last_attempt;
    bool behind = follower->unread || follow->position.attempt < follow->last_attempt;
    if (follow->after || follower->read || follower->ready ||
        (follow->limit && !follower->finished))
        return;
    if (!behind && follower->record) {
        finish(follower, follower->record, false);
    } else if (behind || follower->finished) {
        follower->ready = true;
        TAILQ_INSERT_TAIL(&follower->connection->ready_followers, follower, ready_link);
        connection_wake(follower->connection);
    }
}

static void write_brief_record(struct buffer *out, int64_t id, struct job_view view)
{
    json_open_object(out, NULL);
    json_put_integer(out, "id", id);
    json_put_word(out, "state", job_state_names[view.state]);
    json_put_integer(out, "attempt", view.attempt);
    if (view.result)
        json_put_stored(out, "result", view.result);
    json_close_object(out);
}

static void on_news(struct watcher *watcher, struct job_view view, const char *record)
{
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);

    if (follower->finished)
        return;
    follower->follow.last_attempt = view.attempt;
    follower->unread = follower->unread || view.has_output;
    follower->finished = job_state_is_final(view.state);
    AUTO_BUFFER struct buffer brief = {0};
    if (follower->finished && watcher->is_brief && view.clean_success)
        write_brief_record(&brief, follower->follow.position.id, view);
    record = brief.data ? brief.data : record;
    if (record) {
        follower->record = xstrdup(record);
        follower->connection->held_bytes += strlen(record);
    }
    advance(follower);
}

static void on_progress(struct watcher *watcher, const char *progress)
{
    const struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);

    if (!follower->follow.after && !follower->follow.limit && !follower->follow.request)
        connection_send_progress(follower->connection, follower->follow.position.id, progress);
}

static void take_reading(struct follower *follower, struct follower_read *read)
{
    struct descriptors *passing = &follower->connection->passing;
    struct reading *reading = &read->reading;
    struct output_position *position = &follower->follow.position;
    AUTO_REFUSAL struct refusal refusal = {0};
    bool over = reading->last && !reading->more;

    follower->read = NULL;
    if (reading->file >= 0 && !follower->connection->hung_up) {
        passing->fds[passing->count++] = reading->file;
        reading->file = -1;
    }
    connection_send(follower->connection, &reading->lines);
    if (reading->failure)
        refuse_for_storage(&refusal, reading->failure);
    else if (over && reading->record.size == 0 && !follower->record)
        refuse_unknown_job(&refusal, position->id);
    if (refusal.error) {
        give_up(follower, &refusal);
        return;
    }
    if (over) {
        finish(follower, follower->record ? follower->record : reading->record.data,
               reading->too_much);
        return;
    }

    bool next_attempt = !reading->more && position->attempt < read->last_attempt;
    *position = reading->position;
    position->attempt += next_attempt;
    for (enum stream stream = 0; next_attempt && stream < STREAM_COUNT; stream++) {
        position->offsets[stream] = 0;
    }
    follower->unread = follower->unread || reading->more || next_attempt;
    advance(follower);
}

static void files_read(struct reading *reading)
{
    struct follower_read *read = CONTAINER_OF(reading, struct follower_read, reading);

    if (read->follower)
        take_reading(read->follower, read);
    read->connection->reads_underway--;
    connection_wake(read->connection);
    reading_free(reading);
    free(read);
}

/* Whether the files are complete is settled before they are read, so no last byte is missed. */
static void start_reading(struct follower *follower)
{
    struct connection *connection = follower->connection;
    const struct follow *follow = &follower->follow;
    bool superseded = follow->position.attempt < follow->last_attempt;
    struct follower_read *read = follower->read = xmalloc(sizeof(*read));

    *read = (struct follower_read){
        .reading.position = follow->position,
        .reading.last = follow->snapshot || (superseded ? follow->one_attempt : follower->finished),
        .reading.most = follow->limit,
        .reading.has_record = follower->record,
        /* A file goes with the next bytes that are sent, so with a backlog it would run ahead of
           its event. */
        .reading.may_pass_file = connection->takes_descriptors && connection->reads_underway == 0 &&
                                 evbuffer_get_length(connection->output) < PASSING_BACKLOG_MAX,
        .connection = connection,
        .follower = follower,
        .last_attempt = follow->last_attempt,
    };
    follower->unread = false;
    connection->reads_underway++;
    store_read_output(connection->server->store, &read->reading, files_read);
}

/* What the kernel has taken reaches the client even if the daemon dies. */
static void free_sent(struct connection *connection)
{
    uint64_t sent = connection->bytes_queued - evbuffer_get_length(connection->output);

    for (struct follower *first;
         (first = TAILQ_FIRST(&connection->unsent_followers)) && first->sent_at <= sent;) {
        TAILQ_REMOVE(&connection->unsent_followers, first, done_link);
        follower_free(first);
    }
}

static void release(const struct request *request)
{
    struct follower *follower;

    LIST_FOREACH(follower, &request->connection->followers, link)
        if (follower->follow.after == request) {
            follower->follow.after = NULL;
            advance(follower);
            return;
        }
}

void followers_pump(struct connection *connection)
{
    struct follower *follower;

    free_sent(connection);
    while (connection->reads_underway < READS_MAX && connection->passing.count == 0 &&
           evbuffer_get_length(connection->output) < UNREAD_MAX &&
           (follower = TAILQ_FIRST(&connection->ready_followers))) {
        TAILQ_REMOVE(&connection->ready_followers, follower, ready_link);
        follower->ready = false;
        start_reading(follower);
    }
}

void followers_forget(struct connection *connection, int64_t id)
{
    struct follower *follower;

    TAILQ_FOREACH(follower, &connection->keeping_followers, done_link)
        if (follower->follow.position.id == id) {
            TAILQ_REMOVE(&connection->keeping_followers, follower, done_link);
            follower_free(follower);
            return;
        }
}

void followers_drop(struct connection *connection)
{
    struct follower *follower, *next;

    LIST_FOREACH_SAFE(follower, &connection->followers, link, next) {
        stop(follower);
        follower_free(follower);
    }
    TAILQ_CONCAT(&connection->unsent_followers, &connection->keeping_followers, done_link);
    free_sent(connection);
}

struct pipes pipes_read(const json_t *request)
{
    const json_t *inodes = json_get(request, "pipes");

    return (struct pipes){json_integer_value(json_array_get(inodes, 0)),
                          json_integer_value(json_array_get(inodes, 1))};
}

void follow_start(struct connection *connection, const struct follow *follow)
{
    struct jobs *jobs = connection->server->jobs;
    struct follower *follower = xmalloc(sizeof(*follower));
    struct job_view view;

    *follower = (struct follower){
        .connection = connection,
        .watcher = {.notify = on_news,
                    .progressed = on_progress,
                    .within = follow->snapshot ? 0 : connection_within(connection),
                    .follows = !follow->snapshot,
                    .wants_record = true,
                    .is_brief = follow->brief},
        .follow = *follow,
        .unread = !follow->brand_new,
    };
    LIST_INSERT_HEAD(&connection->followers, follower, link);
    connection->held_bytes += sizeof(*follower);
    if (retention_view(jobs_retention(jobs), follow->position.id, &view))
        follower->follow.last_attempt = view.attempt;
    follower->finished = !jobs_watch(jobs, follow->position.id, &follower->watcher);
    if (follow->request)
        request_park(follow->request);
    if (follow->after)
        follow->after->sent = release;
    if (follow->is_caller)
        caller_arrive(jobs, &follower->caller, &follower->watcher, follow->pipes);
    advance(follower);
}
