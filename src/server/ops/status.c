/* hello and status, which are answered from memory. */
#include "server/ops/ops.h"

#define PROTOCOL 1

void op_hello(struct request *request)
{
    struct buffer *out = request_begin_reply(request);

    request->connection->takes_descriptors = json_get_bool(request->json, "descriptors");
    json_put_word(out, "version", VERSION);
    json_put_integer(out, "protocol", PROTOCOL);
    json_put_text(out, "store_id", store_id(request->connection->server->store));
    request_reply(request);
}

void pool_put_settings(struct buffer *out, const struct pool_config *pool)
{
    const struct policy *policy = &pool->policy;

    json_put_word(out, "name", pool->name);
    json_put_word(out, "policy", policy_names[policy->kind]);
    json_put_integer(out, "min", policy->min);
    json_put_integer(out, "max", policy->max);
    json_put_new(out, "queue",
                 policy->queue == QUEUE_UNBOUNDED ? NULL : json_integer((json_int_t)policy->queue));
    json_put_word(out, "when_full", when_full_names[policy->when_full]);
    json_put_number(out, "trim_interval", policy->trim_interval);
    json_put_number(out, "keep_alive", policy->keep_alive);
    json_put_number(out, "timeout", pool->timeout);
    json_put_number(out, "max_timeout", pool->max_timeout);
    json_put_bool(out, "handler", pool->handler);
    json_put_bool(out, "launcher", pool->launcher);
    json_put_text(out, "overflow", pool->overflow);
}

static void put_pool(struct buffer *out, const struct pool_state *report)
{
    struct pool_counts counts = pool_counts(report->queue.sched.workers);
    bool adaptive = report->settings->policy.kind == POLICY_ADAPTIVE;
    uint64_t finished = 0;

    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        finished += report->stats->finished[state];
    json_open_object(out, NULL);
    pool_put_settings(out, report->settings);
    json_put_integer(out, "workers", counts.workers);
    json_put_integer(out, "busy", counts.busy);
    json_put_integer(out, "idle", counts.workers - counts.busy);
    json_put_integer(out, "queued", (int64_t)pool_queued(report));
    json_put_integer(out, "waiting", (int64_t)report->queue.waiting);
    json_put_new(out, "target", adaptive ? json_integer(report->adaptive.target) : NULL);
    json_put_text(out, "limited_by", adaptive ? limit_names[report->adaptive.limited_by] : NULL);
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
    struct dispatch *dispatch = jobs_dispatch(server->jobs);
    const struct drain *drain = dispatch_drain(dispatch);
    const struct job_queue *hooks = &dispatch_hook_pool(dispatch)->queue;
    struct buffer *out = request_begin_reply(request);

    dispatch_ask_about_gpus(dispatch);
    json_open_list(out, "pools");
    for (const struct pool_state *pool = NULL; (pool = dispatch_next_pool(dispatch, pool));)
        put_pool(out, pool);
    json_close_list(out);
    json_put_new(out, "hooks",
                 json_pack("{sIsI}", "running", (json_int_t)hooks->running, "queued",
                           (json_int_t)hooks->sched.queued));
    json_put_new(out, "own_pools",
                 dispatch_report_own_pools(dispatch, &request->connection->caller));
    json_put_new(out, "resources",
                 dispatch_report_resources(dispatch, &request->connection->caller));
    json_put_new(out, "next", dispatch_report_next(dispatch, &request->connection->caller));
    json_put_new(out, "users", dispatch_report_users(dispatch, &request->connection->caller));
    json_put_new(out, "drain",
                 drain->is_on ? json_pack("{so?sbss?}", "by", json_real(drain->by), "requeue",
                                          drain->requeues, "message", drain->message)
                              : NULL);
    json_put_new(out, "stalls", jobs_report_stalls(server->jobs, &request->connection->caller));
    if (json_get_bool(request->json, "news"))
        json_put_integer(out, "lost_with_machine",
                         (int64_t)jobs_take_cut_off(server->jobs, request->connection->caller.uid));
    json_put_word(out, "show_jobs",
                  dispatch_config(dispatch)->daemon.show_jobs == SHOW_ALL ? "all" : "own");
    json_put_number(out, "tick", dispatch_config(dispatch)->daemon.tick);
    json_put_integer(out, "cpus", usable_cpus());
    json_put_text(out, "storage_error", store_trouble(server->store));
    request_reply(request);
}
