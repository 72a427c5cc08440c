/* hello and status, which are answered from memory. */
#include "server/ops/ops.h"

#define PROTOCOL 1

void op_hello(struct request *request)
{
    struct buffer *out = request_begin_reply(request);

    request->connection->takes_descriptors = json_get_bool(request->json, "descriptors");
    json_put_text(out, "version", VERSION);
    json_put_integer(out, "protocol", PROTOCOL);
    json_put_text(out, "store_id", store_id(request->connection->server->store));
    request_reply(request);
}

void pool_put_settings(struct buffer *out, const struct pool_config *pool)
{
    const struct policy *policy = &pool->policy;

    json_put_text(out, "name", pool->name);
    json_put_text(out, "policy", policy_names[policy->kind]);
    json_put_integer(out, "min", policy->min);
    json_put_integer(out, "max", policy->max);
    json_put_new(out, "queue",
                 policy->queue == QUEUE_UNBOUNDED ? NULL : json_integer((json_int_t)policy->queue));
    json_put_text(out, "when_full", when_full_names[policy->when_full]);
    json_put_number(out, "trim_interval", policy->trim_interval);
    json_put_number(out, "keep_alive", policy->keep_alive);
    json_put_bool(out, "handler", pool->handler);
    json_put_bool(out, "launcher", pool->launcher);
    json_put_text(out, "overflow", pool->overflow);
}

static void put_pool(struct buffer *out, const struct pool_report *report)
{
    bool adaptive = report->config->policy.kind == POLICY_ADAPTIVE;
    uint64_t finished = 0;

    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        finished += report->stats->finished[state];
    json_open_object(out, NULL);
    pool_put_settings(out, report->config);
    json_put_integer(out, "workers", report->counts.workers);
    json_put_integer(out, "busy", report->counts.busy);
    json_put_integer(out, "idle", report->counts.workers - report->counts.busy);
    json_put_integer(out, "queued", (int64_t)report->counts.queued);
    json_put_integer(out, "waiting", (int64_t)report->waiting);
    json_put_new(out, "target", adaptive ? json_integer(report->adaptive->target) : NULL);
    json_put_text(out, "limited_by", adaptive ? limit_names[report->adaptive->limited_by] : NULL);
    json_put_bool(out, "paused", report->paused);
    json_put_bool(out, "removed", report->removed);
    json_put_text(out, "error", report->fault);
    json_put_text(out, "overload", report->overload);
    json_put_integer(out, "started", (int64_t)report->stats->wait.count);
    json_put_integer(out, "finished", (int64_t)finished);
    json_put_number(out, "waited", report->stats->wait.sum);
    json_close_object(out);
}

void op_status(struct request *request)
{
    const struct server *server = request->connection->server;
    AUTO_FREE struct pool_report *reports = NULL;
    size_t count = jobs_report(server->jobs, &reports);
    struct buffer *out = request_begin_reply(request);

    json_open_list(out, "pools");
    for (size_t i = 0; i < count; i++)
        put_pool(out, &reports[i]);
    json_close_list(out);
    json_put_new(out, "resources",
                 jobs_report_resources(server->jobs, request_visible_user(request)));
    json_put_number(out, "tick", jobs_config(server->jobs)->daemon.tick);
    json_put_integer(out, "cpus", usable_cpus());
    json_put_text(out, "storage_error", store_trouble(server->store));
    request_reply(request);
}
