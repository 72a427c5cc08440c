/* One request, from its start to its reply. */
#include "server/internal.h"

void request_free(struct request *request)
{
    if (request->release)
        request->release(request);
    request->connection->request_count--;
    request->connection->request_bytes -= request->bytes;
    json_decref(request->json);
    json_decref(request->tag);
    refusal_clear(&request->refusal);
    buffer_free(&request->reply);
    buffer_free(&request->input);
    buffer_free(&request->trailer);
    free(request->state);
    free(request);
}

void *request_state(struct request *request, size_t size, void (*release)(struct request *))
{
    request->release = release;
    return request->state = xcalloc(1, size);
}

void request_proceed(struct request *request)
{
    struct connection *connection = request->connection;
    request->parked = false;
    if (request->proceeded)
        return;
    request->proceeded = true;
    TAILQ_REMOVE(&connection->queued, request, link);
    TAILQ_INSERT_TAIL(&connection->underway, request, link);
    connection_wake(connection);
}

void request_park(struct request *request)
{
    request->parked = true;
    connection_wake(request->connection);
}

/* The request stays valid until the connection's next step. */
static void send_replies(struct request *request)
{
    struct connection *connection = request->connection;
    request->answered = true;
    request_proceed(request);
    for (struct request *first; (first = TAILQ_FIRST(&connection->underway)) && first->answered;) {
        connection_send(connection, &first->reply);
        connection_send(connection, &first->trailer);
        TAILQ_REMOVE(&connection->underway, first, link);
        TAILQ_INSERT_TAIL(&connection->spent, first, link);
        first->is_sent = true;
        if (first->sent)
            first->sent(first);
    }
}

struct buffer *request_begin_reply(struct request *request)
{
    json_open_object(&request->reply, NULL);
    json_put_bool(&request->reply, "ok", true);
    return &request->reply;
}

void request_reply(struct request *request)
{
    if (request->reply.size == 0)
        request_begin_reply(request);
    if (request->tag)
        json_put(&request->reply, "tag", request->tag);
    json_end_line(&request->reply);
    send_replies(request);
}

void request_refuse(struct request *request, const struct refusal *refusal)
{
    refusal_print(&request->reply, refusal, request->tag);
    send_replies(request);
}

int64_t request_visible_user(const struct request *request)
{
    const struct caller *caller = &request->connection->caller;
    return caller->admin ? ANY_USER : caller->uid;
}
