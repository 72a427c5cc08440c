/* submit and defaults. */
#include "server/follow.h"
#include "server/ops/ops.h"

struct submit {
    struct submission submission;
    struct request *request;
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

    request_reply(submit->request);
    if (spec_number(spec, FIELD_FOLLOW) > 0)
        follow_start(submit->request->connection,
                     &(struct follow){
                         .position = {.id = submit->submission.id, .attempt = 1},
                         .last_attempt = last_attempt,
                         .limit = (int64_t)spec_number(spec, FIELD_FOLLOW_LIMIT),
                         .brand_new = brand_new,
                         .brief = brand_new && spec_number(spec, FIELD_FOLLOW_BRIEF) > 0,
                     });
}

static char *find_warning(struct dispatch *dispatch, const struct job *job, const struct spec *spec)
{
    const struct pool_config *pool = job_pool(job)->settings;
    const char *variable = dispatch_config(dispatch)->machine.gpu_variable;

    /* A job that waits has this as its reason. */
    if (job_pool(job)->fault && job->task.worker)
        return pool_explain_fault(job_pool(job));
    if (spec_has(spec, FIELD_PAYLOAD) && spec_has(spec, FIELD_STDIN))
        return xstrdup("a handler gets only the payload, so the job's input is not used");
    if (spec_has(spec, FIELD_WARN_SIGNAL) && !spec_has(spec, FIELD_TIMEOUT) &&
        isinf(pool->timeout) && !job->task.shape->preemptible)
        return xstrdup("the job has no timeout, so it is warned only if a drain requeues it");
    if (pool->needs.gpus > 0 && !spec_has(spec, FIELD_GPUS) && !pool->launcher) {
        AUTO_JSON json_t *variables = spec_json(spec, FIELD_SET_ENV);
        if (json_get(variables, variable))
            return xasprintf(
                "pool %s reserves GPUs for its jobs, and so overrides --env %s; to choose a GPU yourself, add --gpus 0",
                pool->name, variable);
    }
    return NULL;
}

/* What a submitter would not expect: why the job cannot start, and what will not be as asked. */
static void put_remarks(struct buffer *out, struct jobs *jobs, const struct submission *submission)
{
    const struct job *job = registry_find_open(jobs->registry, submission->id);
    if (!job)
        return;

    AUTO_FREE char *reason =
        job->task.class ? dispatch_explain_restraint(jobs->dispatch, job) : NULL;
    AUTO_FREE char *warning = find_warning(jobs->dispatch, job, &submission->spec);
    if (!reason && !warning)
        warning = drain_explain(dispatch_drain(jobs->dispatch));
    if (reason)
        json_put_text(out, "reason", reason);
    if (warning)
        json_put_text(out, "warning", warning);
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
    if (submission->evicted)
        json_put_integer(out, "discarded", submission->evicted);
    put_remarks(out, submit->request->connection->server->jobs, submission);
    reply_and_follow(submit, 1, true);
}

static void duplicate_fetched(struct request *request, const struct job_summary *job,
                              const char *record UNUSED)
{
    struct submit *submit = request->state;

    if (job && !(submit->submission.duplicate_of_unique && job_state_is_final(job->state))) {
        json_put_bool(begin_reply(submit, job->state, job->pool), "duplicate", true);
        reply_and_follow(submit, job->attempt, false);
    } else {
        submission_disown(&submit->submission);
        op_submit(request);
    }
}

void op_submit(struct request *request)
{
    struct submit *submit = request->state;

    if (request->input.size > 0)
        spec_set_bytes(&submit->submission.spec, FIELD_STDIN, request->input.data,
                       request->input.size);
    buffer_free(&request->input);
    request->parked = request->connection->server->frozen;
    if (request->parked)
        return;
    switch (admission_submit(request->connection->server->jobs->admission, &submit->submission)) {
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
    case SUBMIT_CHECKED:
        request_reply(request);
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
        !spec_has(spec, FIELD_PAYLOAD))
        spec_set_number(spec, FIELD_PREEMPTIBLE, 1);
}

void submit_prepare(struct request *request)
{
    struct connection *connection = request->connection;
    struct submit *submit = request_state(request, sizeof(*submit), release);
    struct spec *spec = &submit->submission.spec;
    submit->request = request;

    submit->submission.caller = &connection->caller;
    submit->submission.stored = stored;
    submit->submission.dry_run = json_get_bool(request->json, "dry_run");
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
    /* A handler never sees the environment, so its secrets are not stored. */
    if (spec_has(spec, FIELD_PAYLOAD))
        spec_unset(spec, FIELD_ENV);
    if (connection_within(connection))
        take_parent(spec,
                    registry_find_open(connection->server->jobs->registry, connection->within),
                    connection->within);
    admission_prepare(connection->server->jobs->admission, &submit->submission);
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
