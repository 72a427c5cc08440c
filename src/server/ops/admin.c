/* pause, resume, set and reload. */
#include "base/log.h"
#include "server/ops.h"

static const char *pool_name(const struct request *request)
{
    return json_get(request->json, "pool") ? json_get_text(request->json, "pool") : DEFAULT_POOL;
}

static void refuse_pool(struct request *request)
{
    request_fail(request, ERROR_NOT_FOUND, "there is no pool \"%s\"", pool_name(request));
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
        request_reply_text(request, "");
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

/* New configs are made on the slow reader, each from the last, and take effect in that order. */
struct reconfiguration {
    struct read read;
    struct server *server;
    struct request *request; /* NULL for SIGHUP */
    const char *pool;        /* NULL for a reload */
    struct buffer changes;
    bool dry_run;

    struct config *config;
    struct buffer report;
};

static void make_config(struct read *read, struct db *db UNUSED)
{
    struct reconfiguration *change = CONTAINER_OF(read, struct reconfiguration, read);
    struct server *server = change->server;
    struct config **latest = &server->latest_config;

    change->config =
        change->pool
            ? config_amend(*latest, change->pool, &change->changes, &change->report)
            : config_load((*latest)->path, server->setup.config_is_optional, &change->report);
    if (change->config && !change->dry_run) {
        config_unref(latest);
        *latest = config_ref(change->config);
    }
}

static void warn_of_restart(struct reconfiguration *change)
{
    const struct daemon_config *started = &change->server->setup.config->daemon;
    const struct daemon_config *now = &change->config->daemon;
    if (strcmp(started->socket, now->socket) != 0 ||
        strcmp(started->state_dir, now->state_dir) != 0)
        buffer_printf(&change->report, "%s: warning: a new socket or state_dir needs a restart\n",
                      change->config->path);
}

static void answer(struct reconfiguration *change)
{
    struct buffer *report = &change->report;
    buffer_resize(report, report->size - (report->size > 0));
    if (!change->config) {
        request_fail(change->request, ERROR_BAD_CONFIG, "%s", buffer_text(report));
        return;
    }
    json_t *members = json_object();
    if (report->size > 0)
        json_object_set_new(members, "warnings", json_message(report->data));
    if (change->pool)
        json_object_set_new(members, "pool",
                            pool_settings_json(config_find_pool(change->config, change->pool)));
    request_reply(change->request, members);
}

static void config_made(struct read *read, const char *failure UNUSED)
{
    AUTO_FREE struct reconfiguration *change = CONTAINER_OF(read, struct reconfiguration, read);
    const struct server_setup *setup = &change->server->setup;

    if (!change->pool) {
        if (change->config)
            warn_of_restart(change);
        log_report(change->config ? LEVEL_WARNING : LEVEL_ERROR, buffer_text(&change->report));
        log_at(change->config ? LEVEL_INFO : LEVEL_ERROR, "%s",
               change->config ? "reloaded the config"
                              : "the reload failed, and nothing has changed");
    }
    if (!change->dry_run)
        setup->reloaded(setup->data, change->config);
    if (change->request)
        answer(change);
    config_unref(&change->config);
    buffer_free(&change->changes);
    buffer_free(&change->report);
}

static void reload(struct server *server, struct request *request)
{
    struct reconfiguration *change = xmalloc(sizeof(*change));
    *change = (struct reconfiguration){.server = server, .request = request};
    server->setup.reloading(server->setup.data);
    store_read(server->store, &change->read, READ_SLOW, make_config, config_made);
}

void server_reload(struct server *server)
{
    reload(server, NULL);
}

void op_reload(struct request *request)
{
    reload(request->connection->server, request);
}

void op_set(struct request *request)
{
    if (!request_pool(request))
        return;
    struct reconfiguration *change = xmalloc(sizeof(*change));
    *change = (struct reconfiguration){
        .server = request->connection->server,
        .request = request,
        .pool = pool_name(request),
        .dry_run = json_get_bool(request->json, "dry_run"),
    };
    const char *key;
    json_t *value;
    json_object_foreach(json_get(request->json, "values"), key, value) {
        buffer_add_string(&change->changes, key);
        buffer_add_string(&change->changes, json_string_value(value));
    }
    store_read(change->server->store, &change->read, READ_SLOW, make_config, config_made);
}
