/* pause, resume, set and reload. */

#include "server/ops/ops.h"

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
    const struct pool_config *pool =
        config_find_pool(jobs_config(request->connection->server->jobs), pool_name(request));
    if (!pool)
        refuse_pool(request);
    return pool;
}

struct pause {
    struct write barrier;
    struct request *request;
};

static void pause_stored(struct write *barrier, const char *failure)
{
    struct request *request = CONTAINER_OF(barrier, struct pause, barrier)->request;
    if (failure)
        request_fail(request, ERROR_STORAGE,
                     "done, but it cannot be stored yet and a restart would undo it: %s", failure);
    else
        request_reply(request);
}

static void set_paused(struct request *request, bool paused)
{
    struct server *server = request->connection->server;
    if (!jobs_pause(server->jobs, pool_name(request), paused)) {
        refuse_pool(request);
        return;
    }
    struct pause *pause = request_state(request, sizeof(*pause), NULL);
    pause->request = request;
    store_write(server->store, &pause->barrier, WRITE_REFUSABLE, NULL, pause_stored);
}

void op_pause(struct request *request)
{
    set_paused(request, true);
}

void op_resume(struct request *request)
{
    set_paused(request, false);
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

    *change = (struct change){
        {pool, .dry_run = json_get_bool(request->json, "dry_run"), .done = reconfigured}, request};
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
