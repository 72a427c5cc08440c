/* The event stream. A subscriber that falls too far behind is dropped, and never waited for. */
#include "server/ops/ops.h"

#define BACKLOG_MAX (32 * MIB)

void op_events(struct request *request)
{
    struct connection *connection = request->connection;
    if (!connection->subscribed)
        LIST_INSERT_HEAD(&connection->server->subscribers, connection, subscriber_link);
    connection->subscribed = true;
    request_reply(request);
}

void events_unsubscribe(struct connection *connection)
{
    if (!connection->subscribed)
        return;
    LIST_REMOVE(connection, subscriber_link);
    connection->subscribed = false;
    connection_wake(connection);
}

static bool keeps_up(struct connection *connection)
{
    if (evbuffer_get_length(connection->output) > BACKLOG_MAX)
        connection_close(connection, NULL);
    return !connection->hung_up;
}

static bool wants_records(void *data)
{
    return !LIST_EMPTY(&((struct server *)data)->subscribers);
}

static void job_changed(void *data, uid_t owner, const char *record)
{
    struct connection *connection;
    LIST_FOREACH(connection, &((struct server *)data)->subscribers, subscriber_link)
        if ((connection->caller.admin || connection->caller.uid == owner) && keeps_up(connection)) {
            connection_send_job(connection, record, false);
            server_charge(connection);
        }
}

static void job_progressed(void *data, uid_t owner, int64_t id, const char *progress)
{
    struct connection *connection;
    LIST_FOREACH(connection, &((struct server *)data)->subscribers, subscriber_link)
        if (connection->caller.admin || connection->caller.uid == owner)
            connection_send_progress(connection, id, progress);
}

static void pool_resized(void *data, const char *pool, enum resize_reason reason, unsigned from,
                         unsigned to)
{
    AUTO_BUFFER struct buffer line = {0};
    json_open_object(&line, NULL);
    json_put_word(&line, "event", "pool");
    json_put_word(&line, "pool", pool);
    json_put_word(&line, "reason", resize_reason_names[reason]);
    json_put_integer(&line, "from", from);
    json_put_integer(&line, "to", to);
    json_put_number(&line, "at", clock_seconds(CLOCK_REALTIME));
    json_end_line(&line);
    struct connection *connection;
    LIST_FOREACH(connection, &((struct server *)data)->subscribers, subscriber_link)
        if (keeps_up(connection))
            connection_send(connection, &line);
}

void events_observe(struct server *server)
{
    jobs_observe(server->jobs, (struct observer){server, wants_records, job_changed, job_progressed,
                                                 pool_resized});
}
