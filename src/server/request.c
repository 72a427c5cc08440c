/* One request, from its line to its reply. */
#include <errno.h>

#include "base/text.h"
#include "server/internal.h"
#include "server/ops.h"

/* What Jansson needs for a value, at the most. */
#define BYTES_PER_VALUE 256

struct request *request_parse(struct connection *connection, const char *line, size_t size)
{
    size_t bom = text_bom_size(line, size);
    line += bom;
    size -= bom;
    while (size > 0 && line[size - 1] && strchr(" \t\r\n", line[size - 1]) &&
           (size <= JSON_LINE_MAX + 1 || strchr("\r\n", line[size - 1])))
        size--;
    if (size == 0)
        return NULL;

    struct request *request = xcalloc(1, sizeof(*request));
    AUTO_FREE char *why = NULL;
    request->connection = connection;
    request->bytes = KIB;

    int r = json_parse(line, size, &request->json, &why);
    if (r < 0)
        refuse(&request->refusal, r == -E2BIG ? ERROR_TOO_LARGE : ERROR_BAD_REQUEST, "%s", why);
    else
        request->bytes += 2 * size + BYTES_PER_VALUE * json_count_values(line, size);
    connection->request_count++;
    connection->request_bytes += request->bytes;

    if (r == 0 && op_identify(request) && request->op->start == op_submit)
        submit_prepare(request);
    return request;
}

void request_start(struct request *request)
{
    request->started = true;
    if (request->refusal.error)
        request_refuse(request, &request->refusal);
    else
        request->op->start(request);
}

void request_free(struct request *request)
{
    if (request->release)
        request->release(request);
    request->connection->request_count--;
    request->connection->request_bytes -= request->bytes;
    json_decref(request->json);
    refusal_clear(&request->refusal);
    buffer_free(&request->reply);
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
    request_proceed(request);
    for (struct request *first;
         (first = TAILQ_FIRST(&connection->underway)) && first->reply.size;) {
        connection_send(connection, &first->reply);
        TAILQ_REMOVE(&connection->underway, first, link);
        TAILQ_INSERT_TAIL(&connection->spent, first, link);
    }
}

static void end_line(struct buffer *out, const json_t *tag)
{
    if (tag) {
        buffer_add_text(out, ",\"tag\":");
        json_print(out, tag);
    }
    buffer_add_text(out, "}\n");
}

void request_reply_text(struct request *request, const char *members)
{
    buffer_add_text(&request->reply, *members ? "{\"ok\":true," : "{\"ok\":true");
    buffer_add_text(&request->reply, members);
    end_line(&request->reply, json_object_get(request->json, "tag"));
    send_replies(request);
}

void request_reply(struct request *request, json_t *members)
{
    AUTO_BUFFER struct buffer text = {0};
    json_print(&text, members);
    json_decref(members);
    buffer_resize(&text, text.size - 1);
    request_reply_text(request, text.data + 1);
}

void refusal_print(struct buffer *out, const struct refusal *refusal, const json_t *tag)
{
    AUTO_JSON json_t *message = json_message(refusal->message);
    buffer_printf(out, "{\"ok\":false,\"error\":\"%s\",\"message\":", error_names[refusal->error]);
    json_print(out, message);
    end_line(out, tag);
}

void request_refuse(struct request *request, const struct refusal *refusal)
{
    refusal_print(&request->reply, refusal, json_object_get(request->json, "tag"));
    send_replies(request);
}
