#include "server/follow.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/files.h"
#include "store/records.h"

#define CHUNK_SIZE (64 * KIB)
#define UNREAD_MAX (256 * KIB)
#define READS_MAX 4

struct follower {
    LIST_ENTRY(follower) link;
    TAILQ_ENTRY(follower) ready_link;
    struct connection *connection;
    struct watcher watcher;
    struct follow follow;
    char *record; /* the final one, once it is known */
    bool finished;
    bool unread; /* the files may hold more */
    bool ready;  /* it is in line for a read */
    struct reading *reading;
};

/* One read of both streams. It outlives a follower that is dropped. */
struct reading {
    struct read read;
    struct connection *connection;
    struct follower *follower;
    int directory;
    struct follow follow;
    bool last; /* nothing comes after the end of these files */

    struct buffer lines;
    struct buffer record;
    bool more;
    int error;
};

static size_t footprint(const struct follower *follower)
{
    return sizeof(*follower) + (follower->record ? strlen(follower->record) : 0);
}

static void follower_free(struct follower *follower)
{
    struct connection *connection = follower->connection;
    if (follower->ready)
        TAILQ_REMOVE(&connection->ready_followers, follower, ready_link);
    if (follower->reading)
        follower->reading->follower = NULL;
    LIST_REMOVE(follower, link);
    connection->held_bytes -= footprint(follower);
    jobs_unwatch(&follower->watcher);
    free(follower->record);
    free(follower);
    connection_wake(connection);
}

static void finish(struct follower *follower, const char *record)
{
    if (follower->follow.request) {
        AUTO_FREE char *members = xasprintf("\"job\":%s", record);
        request_reply_text(follower->follow.request, members);
    } else {
        connection_send_job(follower->connection, record);
    }
    follower_free(follower);
}

/* Without a request to refuse, closing is the only way to say that output is missing. */
static void give_up(struct follower *follower, struct refusal *refusal)
{
    if (follower->follow.request)
        request_refuse(follower->follow.request, refusal);
    else
        connection_close(follower->connection, refusal);
    refusal_clear(refusal);
    follower_free(follower);
}

static void advance(struct follower *follower)
{
    bool behind = follower->unread || follower->follow.attempt < follower->follow.last_attempt;
    if (follower->reading || follower->ready)
        return;
    if (!behind && follower->record) {
        finish(follower, follower->record);
    } else if (behind || follower->finished) {
        follower->ready = true;
        TAILQ_INSERT_TAIL(&follower->connection->ready_followers, follower, ready_link);
        connection_wake(follower->connection);
    }
}

static void on_news(struct watcher *watcher, struct job_view view, const char *record)
{
    struct follower *follower = CONTAINER_OF(watcher, struct follower, watcher);
    if (follower->finished)
        return;
    follower->follow.last_attempt = view.attempt;
    follower->unread = follower->unread || view.has_output;
    follower->finished = job_state_is_final(view.state);
    if (record) {
        follower->record = xstrdup(record);
        follower->connection->held_bytes += strlen(record);
    }
    advance(follower);
}

static void read_stream(struct reading *reading, enum stream stream)
{
    struct follow *follow = &reading->follow;
    struct output_name name = output_name(follow->id, follow->attempt, stream);
    int64_t *offset = &follow->offsets[stream];
    AUTO_BUFFER struct buffer chunk = {0};

    if (follow->from_tail)
        *offset = output_tail(reading->directory, name, *offset);
    int r = output_read(reading->directory, name, *offset, CHUNK_SIZE, &chunk);
    if (r < 0)
        reading->error = r;
    if (chunk.size == 0)
        return;
    if (chunk.size == CHUNK_SIZE) {
        reading->more = true;
        chunk.size = text_whole_characters(chunk.data, chunk.size);
    }
    AUTO_JSON json_t *data = json_from_bytes(chunk.data, chunk.size);
    buffer_printf(&reading->lines,
                  "{\"event\":\"output\",\"id\":%" PRId64 ",\"attempt\":%" PRIu32
                  ",\"stream\":\"%s\",\"offset\":%" PRId64 ",\"data\":",
                  follow->id, follow->attempt, stream_names[stream], *offset);
    json_print(&reading->lines, data);
    buffer_add_text(&reading->lines, "}\n");
    *offset += (int64_t)chunk.size;
}

static void read_files(struct read *read, struct db *db)
{
    struct reading *reading = CONTAINER_OF(read, struct reading, read);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (!reading->follow.muted[stream])
            read_stream(reading, stream);
    if (reading->last && !reading->more)
        record_add(db, reading->follow.id, &reading->record);
}

static void take_reading(struct follower *follower, const struct reading *reading,
                         const char *failure)
{
    struct follow *follow = &follower->follow;
    struct refusal refusal = {0};
    bool over = reading->last && !reading->more;

    follower->reading = NULL;
    connection_send(follower->connection, &reading->lines);
    if (failure || reading->error)
        refuse_for_storage(&refusal, failure ? failure : strerror(-reading->error));
    else if (over && reading->record.size == 0)
        refuse_unknown_job(&refusal, follow->id);
    if (refusal.error) {
        give_up(follower, &refusal);
        return;
    }
    if (over) {
        finish(follower, follower->record ? follower->record : reading->record.data);
        return;
    }

    bool next_attempt = !reading->more && follow->attempt < reading->follow.last_attempt;
    follow->from_tail = false;
    follow->attempt += next_attempt;
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        follow->offsets[stream] = next_attempt ? 0 : reading->follow.offsets[stream];
    follower->unread = follower->unread || reading->more || next_attempt;
    advance(follower);
}

static void files_read(struct read *read, const char *failure)
{
    AUTO_FREE struct reading *reading = CONTAINER_OF(read, struct reading, read);
    if (reading->follower)
        take_reading(reading->follower, reading, failure);
    reading->connection->reads_underway--;
    connection_wake(reading->connection);
    buffer_free(&reading->lines);
    buffer_free(&reading->record);
}

/* Whether the files are complete is settled before they are read, so no last byte is missed. */
static void start_reading(struct follower *follower)
{
    struct connection *connection = follower->connection;
    const struct follow *follow = &follower->follow;
    bool superseded = follow->attempt < follow->last_attempt;

    struct reading *reading = follower->reading = xmalloc(sizeof(*reading));
    *reading = (struct reading){
        .connection = connection,
        .follower = follower,
        .directory = store_directories(connection->server->store)->output,
        .follow = *follow,
        .last = follow->snapshot || (superseded ? follow->one_attempt : follower->finished),
    };
    follower->unread = false;
    connection->reads_underway++;
    store_read(connection->server->store, &reading->read, follow->from_tail ? READ_SLOW : 0,
               read_files, files_read);
}

void followers_pump(struct connection *connection)
{
    struct follower *follower;
    while (connection->reads_underway < READS_MAX &&
           evbuffer_get_length(connection->output) < UNREAD_MAX &&
           (follower = TAILQ_FIRST(&connection->ready_followers))) {
        TAILQ_REMOVE(&connection->ready_followers, follower, ready_link);
        follower->ready = false;
        start_reading(follower);
    }
}

void followers_drop(struct connection *connection)
{
    struct follower *follower, *next;
    LIST_FOREACH_SAFE(follower, &connection->followers, link, next)
        follower_free(follower);
}

void follow_start(struct connection *connection, const struct follow *follow)
{
    struct jobs *jobs = connection->server->jobs;
    struct follower *follower = xmalloc(sizeof(*follower));
    *follower = (struct follower){
        .connection = connection,
        .watcher = {.notify = on_news, .wants_record = true},
        .follow = *follow,
        .unread = !follow->brand_new,
    };
    LIST_INSERT_HEAD(&connection->followers, follower, link);
    connection->held_bytes += footprint(follower);

    struct job_view view;
    if (jobs_view(jobs, follow->id, &view))
        follower->follow.last_attempt = view.attempt;
    follower->finished = !jobs_watch(jobs, follow->id, &follower->watcher);
    if (follow->request)
        request_park(follow->request);
    advance(follower);
}
