/* The ops about one job: show, log, follow and edit. */
#include <inttypes.h>

#include "base/text.h"
#include "jobs/revise.h"
#include "server/fields.h"
#include "server/follow.h"
#include "server/ops.h"

static void show(struct request *request, const struct job_row *row, const char *record)
{
    AUTO_FREE char *reason = jobs_explain(request->connection->server->jobs, row->id);
    AUTO_JSON json_t *value = reason ? json_message(reason) : json_null();
    AUTO_BUFFER struct buffer members = {0};

    buffer_add_text(&members, "\"job\":");
    buffer_add(&members, record, strlen(record) - 1);
    buffer_add_text(&members, ",\"reason\":");
    json_print(&members, value);
    buffer_add_text(&members, "}");
    request_reply_text(request, members.data);
}

void op_show(struct request *request)
{
    request_fetch(request, json_get_integer(request->json, "id"), show);
}

/* Sets the attempt that the request names, if it does. */
static bool take_attempt(struct request *request, const struct job_row *row, struct follow *follow)
{
    int64_t attempt = json_get_integer(request->json, "attempt");
    if (attempt > row->attempt) {
        request_fail(request, ERROR_NOT_FOUND, "job %" PRId64 " has no attempt %" PRId64, row->id,
                     attempt);
        return false;
    }
    follow->id = row->id;
    follow->last_attempt = row->attempt;
    if (attempt)
        follow->attempt = (uint32_t)attempt;
    return true;
}

/* By default a log is of the last attempt that ran; or, if it is followed, of one about to. */
static void start_log(struct request *request, const struct job_row *row, const char *record UNUSED)
{
    const json_t *json = request->json;
    bool live = json_get_bool(json, "follow");
    bool blank = !row->ran && row->attempt > 1 && !(live && !job_state_is_final(row->state));
    int only =
        json_get(json, "stream") ? text_find(stream_names, json_get_text(json, "stream")) : -1;
    struct follow follow = {
        .attempt = row->attempt - blank,
        .from_tail = json_get(json, "tail"),
        .one_attempt = json_get(json, "attempt"),
        .snapshot = !live,
        .request = request,
    };
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        follow.offsets[stream] = json_get_integer(json, follow.from_tail ? "tail" : "offset");
        follow.muted[stream] = only >= 0 && only != stream;
    }
    if (take_attempt(request, row, &follow))
        follow_start(request->connection, &follow);
}

static bool offsets_are_sane(struct request *request)
{
    static const char *const names[] = {"offset", "stdout_offset", "stderr_offset"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (json_get_integer(request->json, names[i]) > INT64_MAX / 2)
            return refuse(&request->refusal, ERROR_BAD_REQUEST, "\"%s\" is too large", names[i]);
    return !json_get(request->json, "tail") || !json_get(request->json, "offset") ||
           refuse(&request->refusal, ERROR_BAD_REQUEST, "give \"offset\" or \"tail\", not both");
}

static void fetch_for_output(struct request *request, fetched_fn *start)
{
    if (offsets_are_sane(request))
        request_fetch(request, json_get_integer(request->json, "id"), start);
    else
        request_refuse(request, &request->refusal);
}

void op_log(struct request *request)
{
    fetch_for_output(request, start_log);
}

static void start_follow(struct request *request, const struct job_row *row,
                         const char *record UNUSED)
{
    struct follow follow = {
        .attempt = 1,
        .offsets = {json_get_integer(request->json, "stdout_offset"),
                    json_get_integer(request->json, "stderr_offset")},
    };
    if (!take_attempt(request, row, &follow))
        return;
    request_reply(request, json_pack("{sIss}", "id", (json_int_t)row->id, "state",
                                     job_state_names[row->state]));
    follow_start(request->connection, &follow);
}

void op_follow(struct request *request)
{
    fetch_for_output(request, start_follow);
}

struct edit {
    struct revision revision;
    struct request *request;
    struct spec spec;
};

static void edited(struct revision *revision)
{
    struct request *request = CONTAINER_OF(revision, struct edit, revision)->request;
    if (revision->refusal.error)
        request_refuse(request, &revision->refusal);
    else
        op_show(request);
}

static void start_edit(struct request *request, const struct job_row *row,
                       const char *record UNUSED)
{
    struct edit *edit = request->state;
    struct connection *connection = request->connection;
    jobs_edit(connection->server->jobs, &edit->revision, &connection->caller, row, &edit->spec);
}

static void release_edit(struct request *request)
{
    struct edit *edit = request->state;
    spec_free(&edit->spec);
    refusal_clear(&edit->revision.refusal);
}

void op_edit(struct request *request)
{
    struct edit *edit = request_state(request, sizeof(*edit), release_edit);
    edit->request = request;
    edit->revision.done = edited;

    if (spec_read(&edit->spec, request->json, &request->refusal))
        for (enum field field = FIELD_KEY; field < FIELD_COUNT; field++)
            if (spec_has(&edit->spec, field))
                refuse(&request->refusal, ERROR_BAD_REQUEST, "\"%s\" cannot be edited",
                       job_fields[field].name);
    if (request->refusal.error)
        request_refuse(request, &request->refusal);
    else
        request_fetch(request, json_get_integer(request->json, "id"), start_edit);
}
