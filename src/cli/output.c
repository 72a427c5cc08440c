#include "cli/output.h"

static void take(struct output *output, const json_t *event)
{
    AUTO_BUFFER struct buffer data = {0};
    enum stream stream = position_advance(&output->position, event, &data);
    output->error = output->write(output, stream, &data, event);
}

/* After a reconnect the log starts over, and what was already written is passed over. */
static bool is_news(const struct position *have, json_t *event)
{
    int64_t attempt = json_get_integer(event, "attempt");
    struct position after = *have;
    AUTO_BUFFER struct buffer data = {0};
    int64_t offset = json_get_integer(event, "offset");
    if (attempt != have->attempt)
        return attempt > have->attempt;

    enum stream stream = position_advance(&after, event, &data);
    int64_t known = have->offsets[stream] - offset;
    if (known > 0 && known < (int64_t)data.size) {
        json_object_set_new(event, "data",
                            json_from_bytes(data.data + known, data.size - (size_t)known));
        json_object_set_new(event, "offset", json_integer(have->offsets[stream]));
    }
    return known < (int64_t)data.size;
}

static json_t *resume_request(const struct output *output)
{
    json_t *request = output->request;
    if (!output->position.attempt)
        return json_incref(request);
    /* Only `follow` goes on from one attempt to the next. */
    if (json_get(request, "follow") && !json_get(request, "attempt") &&
        !json_get(request, "stream"))
        return position_resume(&output->position, json_get_integer(request, "id"));
    json_t *again = json_copy(request);
    json_object_del(again, "tail");
    json_object_set_new(again, "attempt", json_integer(output->position.attempt));
    return again;
}

json_t *output_fetch(struct output *output)
{
    json_object_set_new(output->request, "op", json_string("log"));
    client_send(output->client, output->request);

    for (bool resumed = false; !output->error;) {
        AUTO_JSON json_t *line = client_receive(output->client);
        if (!line) {
            AUTO_JSON json_t *request = resume_request(output);
            client_reconnect(output->client);
            client_send(output->client, request);
            resumed = true;
        } else if (json_get(line, "job") || json_is_false(json_get(line, "ok"))) {
            return TAKE(line);
        } else if (json_get(line, "data") && (!resumed || is_news(&output->position, line))) {
            take(output, line);
        }
    }
    return NULL;
}

bool output_is_deleted(const json_t *request, const json_t *job)
{
    int64_t last_run = json_get_integer(job, "attempt") - !json_get(job, "started_at");
    int64_t shown = json_get(request, "attempt") ? json_get_integer(request, "attempt") : last_run;
    return json_get_bool(job, "output_deleted") ||
           (shown > 0 && shown <= json_get_integer(job, "deleted_attempts"));
}
