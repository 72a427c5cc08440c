/* The ops that change the settings of the daemon or a pool. */

#include "jobs/dispatch/deploy.h"
#include "server/ops/ops.h"
#include "wire/digest.h"

static const char *pool_name(const struct request *request)
{
    return json_get(request->json, "pool") ? json_get_text(request->json, "pool") : DEFAULT_POOL;
}

static void refuse_pool(struct request *request)
{
    refuse_unknown_pool(&request->refusal, pool_name(request));
    request_refuse(request, &request->refusal);
}

const struct pool_config *request_pool(struct request *request)
{
    const struct pool_config *pool = config_find_pool(
        dispatch_config(jobs_dispatch(request->connection->server->jobs)), pool_name(request));
    if (!pool)
        refuse_pool(request);
    return pool;
}

struct pending_reply {
    struct write barrier;
    struct request *request;
};

static void stored(struct write *barrier, const char *failure)
{
    struct request *request = CONTAINER_OF(barrier, struct pending_reply, barrier)->request;
    if (failure && !refuse_as_unstored(&request->refusal, failure))
        request_refuse(request, &request->refusal);
    else
        request_reply(request);
}

void request_reply_when_stored(struct request *request)
{
    struct pending_reply *pending = request_state(request, sizeof(*pending), NULL);
    pending->request = request;
    store_write(request->connection->server->store, &pending->barrier, WRITE_REFUSABLE, NULL,
                stored);
}

static void set_paused(struct request *request, bool paused)
{
    if (dispatch_pause(jobs_dispatch(request->connection->server->jobs), pool_name(request),
                       paused))
        request_reply_when_stored(request);
    else
        refuse_pool(request);
}

static void restarted(void *data, const char *failure)
{
    struct request *request = data;
    if (failure)
        request_fail(request, ERROR_WRONG_STATE, "%s", failure);
    else
        request_reply(request);
}

void op_restart(struct request *request)
{
    struct connection *connection = request->connection;
    struct dispatch *dispatch = jobs_dispatch(connection->server->jobs);
    const char *pool = json_string_value(json_get(request->json, "pool"));
    bool only_own = json_get_bool(request->json, "own");
    bool has_own =
        !pool && dispatch_restart_own(dispatch, connection->caller.uid,
                                      only_own ? digest_of_handler(&connection->defaults, 0) : NAN);

    if (!only_own &&
        deploy_restart(dispatch, &connection->caller, pool, json_get_bool(request->json, "force"),
                       restarted, request, &request->refusal))
        return;
    if (only_own || (has_own && request->refusal.error != ERROR_WRONG_STATE))
        request_reply(request);
    else
        request_refuse(request, &request->refusal);
}

void op_pause(struct request *request)
{
    set_paused(request, true);
}

void op_resume(struct request *request)
{
    set_paused(request, false);
}

void op_drain(struct request *request)
{
    const json_t *json = request->json;
    struct jobs *jobs = request->connection->server->jobs;

    dispatch_set_drain(
        jobs_dispatch(jobs),
        (struct drain){true, json_get(json, "by") ? json_get_number(json, "by") : NAN,
                       json_get_bool(json, "requeue"),
                       json_get(json, "message") ? xstrdup(json_get_text(json, "message")) : NULL});
    jobs_enforce_drain(jobs);
    request_reply_when_stored(request);
}

void op_undrain(struct request *request)
{
    dispatch_set_drain(jobs_dispatch(request->connection->server->jobs), (struct drain){0});
    request_reply_when_stored(request);
}

struct change {
    struct reconfiguration reconfiguration;
    struct request *request;
};

static void reconfigured(struct reconfiguration *done)
{
    struct request *request = CONTAINER_OF(done, struct change, reconfiguration)->request;
    struct buffer *report = &done->report;

    buffer_resize(report, report->size - (report->size > 0));
    if (!done->config) {
        request_fail(request, ERROR_BAD_CONFIG, "%s", buffer_text(report));
        return;
    }
    struct buffer *out = request_begin_reply(request);
    if (report->size > 0)
        json_put_text(out, "warnings", report->data);
    if (done->pool) {
        json_open_object(out, "pool");
        pool_put_settings(out, config_find_pool(done->config, done->pool));
        json_close_object(out);
    }
    request_reply(request);
}

static void release_change(struct request *request)
{
    struct reconfiguration *done = request->state;
    config_unref(&done->config);
    buffer_free(&done->changes);
    buffer_free(&done->report);
}

static void reconfigure(struct request *request, const char *pool)
{
    const struct server_setup *setup = &request->connection->server->setup;
    struct change *change = request_state(request, sizeof(*change), release_change);
    const char *key;
    json_t *value;

    *change =
        (struct change){{pool, .dry_run = json_get_bool(request->json, "dry_run"),
                         .force = json_get_bool(request->json, "force"), .done = reconfigured},
                        request};
    json_object_foreach(json_get(request->json, "values"), key, value) {
        buffer_add_string(&change->reconfiguration.changes, key);
        buffer_add_string(&change->reconfiguration.changes, json_string_value(value));
    }
    setup->reconfigure(setup->data, &change->reconfiguration);
}

void op_reload(struct request *request)
{
    reconfigure(request, NULL);
}

void op_set(struct request *request)
{
    if (request_pool(request))
        reconfigure(request, pool_name(request));
}
