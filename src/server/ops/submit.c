/* submit and defaults. */
#include <inttypes.h>

#include "jobs/admit.h"
#include "server/claim.h"
#include "server/fields.h"
#include "server/follow.h"
#include "server/ops.h"

struct submit {
    struct submission submission;
    struct request *request;
    struct claim *claims[2]; /* of its `key` and its `unique` */
    struct claim_waiter waiter;
    struct claim *candidate; /* the claim whose job is being fetched */
    int64_t candidate_job;
};

static void reply(struct submit *submit, int64_t id, enum job_state state, const char *pool,
                  const char *extra)
{
    struct request *request = submit->request;
    AUTO_FREE char *members = xasprintf("\"id\":%" PRId64 ",\"state\":\"%s\",\"pool\":\"%s\"%s", id,
                                        job_state_names[state], pool, extra);
    request_reply_text(request, members);
}

static bool follows(const struct submit *submit)
{
    return spec_number(&submit->submission.spec, FIELD_FOLLOW) > 0;
}

static void stored(struct submission *submission)
{
    struct submit *submit = CONTAINER_OF(submission, struct submit, submission);
    if (submission->refusal.error) {
        request_refuse(submit->request, &submission->refusal);
        return;
    }
    AUTO_FREE char *evicted =
        submission->victim ? xasprintf(",\"discarded\":%" PRId64, submission->victim) : NULL;
    reply(submit, submission->job.id, submission->job.state,
          spec_text(&submission->spec, FIELD_POOL), evicted ? evicted : "");
    if (follows(submit))
        follow_start(submit->request->connection,
                     &(struct follow){.id = submission->job.id, .attempt = 1, .brand_new = true});
}

static void try_submit(struct submit *submit);

static void candidate_fetched(struct request *request, const struct job_row *row,
                              const char *record UNUSED)
{
    struct submit *submit = request->state;
    if (row && !(submit->candidate->unique && job_state_is_final(row->state))) {
        reply(submit, row->id, row->state, row->pool, ",\"duplicate\":true");
        if (follows(submit))
            follow_start(
                request->connection,
                &(struct follow){.id = row->id, .attempt = 1, .last_attempt = row->attempt});
        return;
    }
    if (submit->candidate->job == submit->candidate_job)
        submit->candidate->job = 0;
    try_submit(submit);
}

/* Tells whether no job has the claim. If one may, the submission goes on when that is known. */
static bool is_free(struct submit *submit, struct claim *claim)
{
    if (!claim->known) {
        claim_await(claim, &submit->waiter);
    } else if (claim->failure) {
        refuse_for_storage(&submit->request->refusal, claim->failure);
        request_refuse(submit->request, &submit->request->refusal);
    } else if (claim->job) {
        submit->candidate = claim;
        submit->candidate_job = claim->job;
        request_try_fetch(submit->request, claim->job, candidate_fetched);
    } else {
        return true;
    }
    return false;
}

static void try_submit(struct submit *submit)
{
    struct request *request = submit->request;
    request->parked = request->connection->server->frozen;
    if (request->parked)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(submit->claims); i++)
        if (submit->claims[i] && !is_free(submit, submit->claims[i]))
            return;

    switch (jobs_submit(request->connection->server->jobs, &submit->submission)) {
    case ADMISSION_REFUSED:
        request_refuse(request, &submit->submission.refusal);
        break;
    case ADMISSION_BLOCKED:
        request_park(request);
        break;
    case ADMISSION_STORING:
        for (size_t i = 0; i < ARRAY_SIZE(submit->claims); i++)
            if (submit->claims[i])
                submit->claims[i]->job = submit->submission.job.id;
        request_proceed(request);
        break;
    }
}

static void unblocked(struct submission *submission)
{
    try_submit(CONTAINER_OF(submission, struct submit, submission));
}

static void claim_known(struct claim_waiter *waiter)
{
    try_submit(CONTAINER_OF(waiter, struct submit, waiter));
}

static void release(struct request *request)
{
    struct submit *submit = request->state;
    jobs_withdraw(&submit->submission);
    spec_free(&submit->submission.spec);
    refusal_clear(&submit->submission.refusal);
    for (size_t i = 0; i < ARRAY_SIZE(submit->claims); i++)
        claim_put(submit->claims[i]);
}

void submit_prepare(struct request *request)
{
    struct connection *connection = request->connection;
    struct submit *submit = request_state(request, sizeof(*submit), release);
    struct spec *spec = &submit->submission.spec;
    submit->request = request;
    submit->waiter.ready = claim_known;
    submit->submission.caller = &connection->caller;
    submit->submission.stored = stored;
    submit->submission.unblocked = unblocked;

    if (!spec_read(spec, request->json, &request->refusal))
        return;
    spec_inherit(spec, &connection->defaults);
    if (spec_count_work(spec) == 0) {
        refuse(&request->refusal, ERROR_BAD_REQUEST,
               "submit needs one of \"argv\", \"command\" and \"payload\"");
        return;
    }
    /* A handler never sees the environment, so its secrets are not stored. */
    if (spec_has(spec, FIELD_PAYLOAD))
        spec_unset(spec, FIELD_ENV);
    for (enum field field = FIELD_KEY; field <= FIELD_UNIQUE; field++)
        if (spec_has(spec, field))
            submit->claims[field - FIELD_KEY] =
                claim_get(connection->server, connection->caller.uid, spec_text(spec, field),
                          field == FIELD_UNIQUE);
}

void op_submit(struct request *request)
{
    try_submit(request->state);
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
    request_reply_text(request, "");
}
