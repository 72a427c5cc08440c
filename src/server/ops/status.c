/* hello and status, which are answered from memory. */
#include <math.h>

#include "server/ops.h"

#define PROTOCOL 1

void op_hello(struct request *request)
{
    request_reply(request, json_pack("{sssiss}", "version", VERSION, "protocol", PROTOCOL,
                                     "store_id", store_id(request->connection->server->store)));
}

static json_t *seconds_or_null(double seconds)
{
    return isinf(seconds) ? json_null() : json_real(seconds);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

json_t *pool_settings_json(const struct pool_config *pool)
{
    const struct policy *policy = &pool->policy;
    json_t *json = json_pack("{ssss}", "name", pool->name, "policy", policy_names[policy->kind]);
    set_count(json, "min", policy->min);
    set_count(json, "max", policy->max);
    json_object_set_new(json, "queue",
                        policy->queue == QUEUE_UNBOUNDED ? json_null()
                                                         : json_integer((json_int_t)policy->queue));
    json_object_set_new(json, "when_full", json_string(when_full_names[policy->when_full]));
    json_object_set_new(json, "trim_interval", seconds_or_null(policy->trim_interval));
    json_object_set_new(json, "keep_alive", seconds_or_null(policy->keep_alive));
    json_object_set_new(json, "handler", json_boolean(pool->handler));
    json_object_set_new(json, "launcher", json_boolean(pool->launcher));
    json_object_set_new(json, "overflow",
                        pool->overflow ? json_message(pool->overflow) : json_null());
    return json;
}

static json_t *pool_json(const struct pool_report *report)
{
    json_t *json = pool_settings_json(report->config);
    uint64_t finished = 0;
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        finished += report->stats->finished[state];

    set_count(json, "workers", report->counts.workers);
    set_count(json, "busy", report->counts.busy);
    set_count(json, "idle", report->counts.workers - report->counts.busy);
    set_count(json, "queued", report->counts.queued);
    set_count(json, "waiting", report->waiting);
    json_object_set_new(json, "paused", json_boolean(report->paused));
    json_object_set_new(json, "removed", json_boolean(report->removed));
    json_object_set_new(json, "error", report->fault ? json_message(report->fault) : json_null());
    set_count(json, "started", report->stats->wait.count);
    set_count(json, "finished", finished);
    json_object_set_new(json, "waited", json_real(round(report->stats->wait.sum * 1e6) / 1e6));
    return json;
}

void op_status(struct request *request)
{
    const struct server *server = request->connection->server;
    const char *trouble = store_trouble(server->store);
    AUTO_FREE struct pool_report *reports = NULL;
    size_t count = jobs_report(server->jobs, &reports);

    json_t *pools = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(pools, pool_json(&reports[i]));
    request_reply(request,
                  json_pack("{sosfsiso}", "pools", pools, "tick",
                            jobs_config(server->jobs)->daemon.tick, "cpus", (int)usable_cpus(),
                            "storage_error", trouble ? json_message(trouble) : json_null()));
}
