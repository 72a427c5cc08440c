#include <inttypes.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/flags.h"
#include "cli/record.h"

struct log {
    struct invocation *invocation;
    struct client client;
    struct position position;
};

static void write_event(struct log *log, const json_t *event)
{
    AUTO_BUFFER struct buffer data = {0};
    int fd = position_advance(&log->position, event, &data) == STREAM_STDERR ? STDERR_FILENO
                                                                             : STDOUT_FILENO;
    int r = 0;
    if (wants(log->invocation, "json"))
        print_json(event);
    else
        r = write_all(fd, data.data, data.size);
    if (r < 0)
        fail(log->invocation, EXIT_REFUSED, "cannot write the output: %s", strerror(-r));
}

/* After a reconnect the log starts over, and what was already written is passed over. */
static bool is_news(const struct log *log, json_t *event)
{
    const struct position *have = &log->position;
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

static json_t *resume_request(const struct log *log)
{
    json_t *request = log->invocation->request;
    if (!log->position.attempt)
        return json_incref(request);
    /* Only `follow` goes on from one attempt to the next. */
    if (json_get(request, "follow") && !json_get(request, "attempt") &&
        !json_get(request, "stream"))
        return position_resume(&log->position, json_get_integer(request, "id"));
    json_t *again = json_copy(request);
    json_object_del(again, "tail");
    json_object_set_new(again, "attempt", json_integer(log->position.attempt));
    return again;
}

static int show_log(struct invocation *invocation)
{
    struct log log = {.invocation = invocation, .client = client_open(invocation)};
    struct client *client = &log.client;
    bool resumed = false;

    client_greet(client);
    int64_t id = client_choose_job(client);
    json_object_set_new(invocation->request, "op", json_string("log"));
    json_object_set_new(invocation->request, "id", json_integer(id));
    client_send(client, invocation->request);

    for (;;) {
        AUTO_JSON json_t *line = client_receive(client);
        if (!line) {
            AUTO_JSON json_t *request = resume_request(&log);
            client_reconnect(client);
            client_send(client, request);
            resumed = true;
            continue;
        }
        client_check(client, line);
        if (json_get(line, "data") && (!resumed || is_news(&log, line)))
            write_event(&log, line);
        if (json_get_bool(json_get(line, "job"), "output_deleted"))
            say("the output of job %" PRId64 " has been deleted to save space", id);
        if (json_get(line, "job"))
            break;
    }
    client_close(client);
    return EXIT_SUCCESS;
}

static const struct flag flags[] = {
    {"follow", 'f', NULL, "go on until the job has finished", NULL, "follow"},
    {"tail", 'n', "N", "start with the last N lines of each stream", &value_count, "tail"},
    {"attempt", 0, "N", "this attempt, instead of the latest", &value_id, "attempt"},
    {"stream", 0, "NAME", "only stdout, or only stderr", &value_text, "stream"},
    {0},
};

const struct command command_log = {
    "log",
    "Print a job's output; without an id, your latest job's",
    "[OPTIONS] [ID]",
    "  tpool log -f\n  tpool log --tail 20 --attempt 1 7\n",
    {flags, json_flag},
    .run = show_log,
};
