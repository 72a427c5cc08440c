/* The ops about one job: show, log, follow and input. */
#include <inttypes.h>

#include "base/text.h"
#include "jobs/callers.h"
#include "jobs/explain.h"
#include "server/follow.h"
#include "server/ops/ops.h"

void record_put_reason(struct buffer *out, const struct request *request, int64_t id)
{
    double expected_at = INFINITY;
    AUTO_FREE char *reason = jobs_explain(request->connection->server->jobs, id,
                                          &request->connection->caller, &expected_at);

    json_reopen_object(out);
    json_put_text(out, "reason", reason);
    json_put_number(out, "expected_at", expected_at);
    json_close_object(out);
}

void record_put_usage(struct buffer *out, const struct request *request, int64_t id)
{
    const struct job *job = jobs_find(request->connection->server->jobs, id);
    int64_t viewer = request_visible_user(request);

    if (!job || !job_worker(job) || (viewer != ANY_USER && viewer != job_template(job)->user->uid))
        return;
    json_reopen_object(out);
    worker_put_usage(job_worker(job), out);
    json_close_object(out);
}

static void show(struct request *request, const struct job_summary *job, const char *record)
{
    struct buffer *out = request_begin_reply(request);

    json_put_stored(out, "job", record);
    record_put_reason(out, request, job->id);
    if (job->state == JOB_RUNNING)
        record_put_usage(out, request, job->id);
    request_reply(request);
}

void op_show(struct request *request)
{
    if (!json_get(request->json, "id") == !json_get(request->json, "key"))
        request_fail(request, ERROR_BAD_REQUEST, "show needs either \"id\" or \"key\"");
    else
        request_fetch(request, json_get_integer(request->json, "id"), show);
}

/* Sets the attempt that the request names, if it does. */
static bool take_attempt(struct request *request, const struct job_summary *row,
                         struct follow *follow)
{
    int64_t attempt = json_get_integer(request->json, "attempt");
    if (attempt > row->attempt) {
        request_fail(request, ERROR_NOT_FOUND, "job %" PRId64 " has no attempt %" PRId64, row->id,
                     attempt);
        return false;
    }
    follow->position.id = row->id;
    follow->last_attempt = row->attempt;
    if (attempt)
        follow->position.attempt = (uint32_t)attempt;
    return true;
}

/* By default a log is of the last attempt that ran; or, if it is followed, of one about to. */
static void start_log(struct request *request, const struct job_summary *row,
                      const char *record UNUSED)
{
    const json_t *json = request->json;
    bool live = json_get_bool(json, "follow");
    bool blank = !row->ran && row->attempt > 1 && !(live && !job_state_is_final(row->state));
    int only =
        json_get(json, "stream") ? text_find(stream_names, json_get_text(json, "stream")) : -1;
    struct follow follow = {
        .position.attempt = row->attempt - blank,
        .position.from_tail = json_get(json, "tail"),
        .one_attempt = json_get(json, "attempt"),
        .snapshot = !live,
        .request = request,
    };
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        follow.position.offsets[stream] =
            json_get_integer(json, follow.position.from_tail ? "tail" : "offset");
        follow.position.muted[stream] = only >= 0 && only != stream;
    }
    if (take_attempt(request, row, &follow))
        follow_start(request->connection, &follow);
}

void op_log(struct request *request)
{
    if (json_get(request->json, "tail") && json_get(request->json, "offset"))
        request_fail(request, ERROR_BAD_REQUEST, "give \"offset\" or \"tail\", not both");
    else
        request_fetch(request, json_get_integer(request->json, "id"), start_log);
}

static void start_follow(struct request *request, const struct job_summary *row,
                         const char *record UNUSED)
{
    struct follow follow = {
        .limit = json_get_integer(request->json, "follow_limit"),
        .is_caller = json_get_bool(request->json, "foreground") &&
                     row->uid == request->connection->caller.uid,
        .pipes = pipes_read(request->json),
        .position.attempt = 1,
        .position.offsets = {json_get_integer(request->json, "stdout_offset"),
                             json_get_integer(request->json, "stderr_offset")},
    };
    follow.position.from_tail = json_get(request->json, "tail");
    for (int stream = 0; stream < STREAM_COUNT && follow.position.from_tail; stream++)
        follow.position.offsets[stream] = json_get_integer(request->json, "tail");
    if (!take_attempt(request, row, &follow))
        return;
    struct buffer *out = request_begin_reply(request);
    json_put_integer(out, "id", row->id);
    json_put_word(out, "state", job_state_names[row->state]);
    request_reply(request);
    follow_start(request->connection, &follow);
}

void op_follow(struct request *request)
{
    request_fetch(request, json_get_integer(request->json, "id"), start_follow);
}

static void pass_input(struct request *request, const struct job_summary *job,
                       const char *record UNUSED)
{
    struct connection *connection = request->connection;
    const struct window window = {(uint16_t)json_get_integer(request->json, "tty_rows"),
                                  (uint16_t)json_get_integer(request->json, "tty_columns")};
    AUTO_BUFFER struct buffer keys = {0};

    json_to_bytes(json_get(request->json, "data"), &keys);
    if (job->uid != connection->caller.uid)
        request_fail(request, ERROR_DENIED, "only its owner may use the terminal of job %" PRId64,
                     job->id);
    else if (keys.size > KEYS_MAX)
        request_fail(request, ERROR_TOO_LARGE, "\"data\" is longer than %d bytes", KEYS_MAX);
    else if (jobs_type(connection->server->jobs, job->id, &keys, window, &request->refusal))
        request_reply(request);
    else
        request_refuse(request, &request->refusal);
}

void op_input(struct request *request)
{
    request_fetch(request, json_get_integer(request->json, "id"), pass_input);
}

void op_forget(struct request *request)
{
    followers_forget(request->connection, json_get_integer(request->json, "id"));
    request_reply(request);
}

void op_step(struct request *request)
{
    const struct server *server = request->connection->server;
    const struct job *job = jobs_find(server->jobs, json_get_integer(request->json, "id"));
    AUTO_FREE char *record = json_printed(json_get(request->json, "record"));

    if (!job || job_template(job)->user->uid != request->connection->caller.uid ||
        !phase_is_running(job->phase)) {
        request_fail(request, ERROR_WRONG_STATE, "that is no running job of yours");
    } else if (strlen(record) > KIB || !json_is_object(json_get(request->json, "record"))) {
        request_fail(request, ERROR_BAD_REQUEST, "a step's record is an object of up to 1 KiB");
    } else {
        change_queue_step(server->store, job->task.id, json_get_integer(request->json, "number"),
                          record);
        request_reply(request);
    }
}
