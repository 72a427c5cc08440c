/* submit and defaults. */
#include <inttypes.h>

#include "jobs/callers.h"
#include "jobs/explain.h"
#include "server/follow.h"
#include "server/ops/ops.h"
#include "wire/digest.h"

struct submit {
    struct submission submission;
    struct request *request;
    struct pipes pipes;
};

static struct buffer *begin_reply(struct submit *submit, enum job_state state, const char *pool)
{
    struct buffer *out = request_begin_reply(submit->request);

    json_put_integer(out, "id", submit->submission.id);
    json_put_word(out, "state", job_state_names[state]);
    json_put_word(out, "pool", pool);
    return out;
}

static void reply_and_follow(struct submit *submit, uint32_t last_attempt, bool brand_new)
{
    const struct spec *spec = &submit->submission.spec;
    struct request *request = submit->request;

    request_reply(request);
    if (!(spec_number(spec, FIELD_FOLLOW) > 0) || submit->submission.dry_run)
        return;
    follow_start(request->connection,
                 &(struct follow){
                     .position = {.id = submit->submission.id, .attempt = 1},
                     .last_attempt = last_attempt,
                     .limit = (int64_t)spec_number(spec, FIELD_FOLLOW_LIMIT),
                     .brand_new = brand_new,
                     .is_caller = spec_has(spec, FIELD_FOREGROUND),
                     .pipes = submit->pipes,
                     .brief = brand_new && spec_number(spec, FIELD_FOLLOW_BRIEF) > 0,
                     .after = request->is_sent ? NULL : request,
                 });
}

static void stored(struct submission *submission)
{
    struct submit *submit = CONTAINER_OF(submission, struct submit, submission);

    if (submission->refusal.error) {
        request_refuse(submit->request, &submission->refusal);
        return;
    }
    struct buffer *out =
        begin_reply(submit, submission->state, spec_text(&submission->spec, FIELD_POOL));
    if (submission->verdict.id) {
        json_put_integer(out, "replaces", submission->verdict.id);
        json_put_word(out, "cause", submission->verdict.cause);
    }
    if (submission->evicted)
        json_put_integer(out, "discarded", submission->evicted);
    AUTO_FREE char *reason =
        jobs_explain_briefly(submit->request->connection->server->jobs, submission->id);
    if (reason)
        json_put_text(out, "reason", reason);
    reply_and_follow(submit, 1, true);
}

static void duplicate_fetched(struct request *request, const struct job_summary *job,
                              const char *record UNUSED)
{
    struct submit *submit = request->state;

    const struct spec *spec = &submit->submission.spec;

    if (job && !submit->submission.duplicate_of_unique && !isnan(job->digest) &&
        job->digest != digest_of(spec)) {
        request_fail(
            request, ERROR_BAD_REQUEST,
            "job %" PRId64
            " has the key \"%s\", but another command, payload, directory, --env, input or output file; give this job another key, or free that one with: tpool clean %" PRId64,
            job->id, spec_text(spec, FIELD_KEY), job->id);
    } else if (job && !(submit->submission.duplicate_of_unique && job_state_is_final(job->state))) {
        json_put_bool(begin_reply(submit, job->state, job->pool), "duplicate", true);
        reply_and_follow(submit, job->attempt, false);
    } else {
        submission_disown(&submit->submission);
        op_submit(request);
    }
}

static void reply_as_kept(struct request *request, const struct job_summary *job,
                          const char *record UNUSED)
{
    struct submit *submit = request->state;
    const struct verdict *verdict = &submit->submission.verdict;
    struct buffer *out = begin_reply(submit, job ? job->state : verdict->state, verdict->pool);

    json_put_bool(out, "duplicate", true);
    json_put_bool(out, "kept", !verdict->is_own);
    json_put_integer(out, "number", verdict->number);
    json_put_number(out, "started_at", verdict->started_at);
    reply_and_follow(submit, job ? job->attempt : verdict->attempt, false);
}

static void reply_as_checked(struct request *request, const struct verdict *verdict)
{
    struct buffer *out = request_begin_reply(request);

    if (verdict->cause)
        json_put_word(out, "cause", verdict->cause);
    if (verdict->id) {
        json_put_integer(out, "replaces", verdict->id);
        json_put_integer(out, "number", verdict->number);
    }
    request_reply(request);
}

void op_submit(struct request *request)
{
    struct submit *submit = request->state;

    if (request->input.size > 0) {
        spec_set_bytes(&submit->submission.spec, FIELD_STDIN, request->input.data,
                       request->input.size);
        admission_prepare(jobs_admission(request->connection->server->jobs), &submit->submission);
    }
    buffer_free(&request->input);
    request->parked = request->connection->server->frozen;
    if (request->parked)
        return;
    switch (
        admission_submit(jobs_admission(request->connection->server->jobs), &submit->submission)) {
    case SUBMIT_REFUSED:
        request_refuse(request, &submit->submission.refusal);
        break;
    case SUBMIT_BLOCKED:
        request_park(request);
        break;
    case SUBMIT_ASKING:
        break;
    case SUBMIT_DUPLICATE:
        request_try_fetch(request, submit->submission.id, duplicate_fetched);
        break;
    case SUBMIT_KEPT:
        /* A job that is followed has to be at its right attempt. */
        if (spec_number(&submit->submission.spec, FIELD_FOLLOW) > 0 &&
            !job_state_is_final(submit->submission.verdict.state))
            request_fetch(request, submit->submission.id, reply_as_kept);
        else
            reply_as_kept(request, NULL, NULL);
        break;
    case SUBMIT_CHECKED:
        reply_as_checked(request, &submit->submission.verdict);
        break;
    case SUBMIT_STORING:
        request_proceed(request);
        break;
    }
}

static void unblocked(struct submission *submission)
{
    op_submit(CONTAINER_OF(submission, struct submit, submission)->request);
}

static void release(struct request *request)
{
    submission_free(&((struct submit *)request->state)->submission);
}

/* A job that could preempt its own parent would be submitted again by it, without end. */
static void take_parent(struct spec *spec, const struct job *parent, int64_t id)
{
    spec_set_number(spec, FIELD_PARENT, (double)id);
    if (parent && parent->task.shape->preemptible && !spec_has(spec, FIELD_PREEMPTIBLE) &&
        !spec_has(spec, FIELD_PAYLOAD) && !spec_has(spec, FIELD_FOREGROUND))
        spec_set_number(spec, FIELD_PREEMPTIBLE, 1);
}

static struct item read_item(const json_t *request)
{
    return (struct item){json_get(request, "item") ? xstrdup(json_get_text(request, "item")) : NULL,
                         json_get_integer(request, "number"),
                         json_get_integer(request, "call"),
                         json_get_bool(request, "resume"),
                         json_get_bool(request, "force"),
                         json_get_bool(request, "keep_failure"),
                         json_get_number(request, "changed_at"),
                         json_get_number(request, "missing_at")};
}

void submit_prepare(struct request *request)
{
    struct connection *connection = request->connection;
    struct submit *submit = request_state(request, sizeof(*submit), release);
    struct spec *spec = &submit->submission.spec;
    submit->request = request;
    submit->pipes = pipes_read(request->json);

    submit->submission.caller = &connection->caller;
    submit->submission.stored = stored;
    submit->submission.dry_run = json_get_bool(request->json, "dry_run");
    if (submit->submission.dry_run && json_get(request->json, "count"))
        submit->submission.others =
            MIN(json_get_integer(request->json, "count"), INT64_MAX / 2) - 1;
    submit->submission.unblocked = unblocked;

    if (request->missing > RAW_STDIN_MAX)
        refuse(&request->refusal, ERROR_TOO_LARGE, "\"stdin_size\" is above 32 MiB");
    if (request->refusal.error || !spec_read(spec, request->json, &request->refusal))
        return;
    spec_inherit(spec, &connection->defaults);
    if (spec_count(spec, IS_WORK) == 0) {
        refuse(&request->refusal, ERROR_BAD_REQUEST,
               "submit needs one of \"argv\", \"command\" and \"payload\"");
        return;
    }
    submit->submission.item = read_item(request->json);
    if (submit->submission.item.name
            ? !spec_has(spec, FIELD_BATCH)
            : spec_has(spec, FIELD_BATCH) || submit->submission.item.resumes) {
        refuse(&request->refusal, ERROR_BAD_REQUEST,
               "\"batch\" and \"item\" go together, and \"resume\" needs both");
        return;
    }
    if (spec_number(spec, FIELD_FOREGROUND) > 0)
        spec_set_number(spec, FIELD_FOLLOW, 1);
    else
        spec_unset(spec, FIELD_FOREGROUND);
    if (spec_has(spec, FIELD_FOREGROUND) && connection->pid == 0) {
        refuse(&request->refusal, ERROR_NOT_FOREGROUND,
               "a job cannot be the child of a caller whose processes the daemon cannot see");
        return;
    }
    /* A pool's handler never sees the environment, so its secrets are not stored. */
    if (spec_has(spec, FIELD_PAYLOAD) && !spec_has(spec, FIELD_HANDLER))
        spec_unset(spec, FIELD_ENV);
    else
        spec_inherit(spec, connection_process(connection));
    if (connection_within(connection))
        take_parent(spec, jobs_find(connection->server->jobs, connection->within),
                    connection->within);
    if (request->missing == 0)
        admission_prepare(jobs_admission(connection->server->jobs), &submit->submission);
}

void op_defaults(struct request *request)
{
    struct connection *connection = request->connection;
    struct spec spec = {0};
    if (!spec_read(&spec, request->json, &request->refusal)) {
        spec_free(&spec);
        request_refuse(request, &request->refusal);
        return;
    }
    connection->held_bytes += spec_size(&spec) - spec_size(&connection->defaults);
    spec_free(&connection->defaults);
    connection->defaults = spec;
    request_reply(request);
}
