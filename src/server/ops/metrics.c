/* metrics, in Prometheus's text format. Of the labels, only users' names can need an escape. */
#include "server/ops/ops.h"

struct sample {
    struct buffer *out;
    const char *metric;
    const struct pool_state *pool;
};

/* `labels` is empty, or starts with a comma. */
static void add(const struct sample *sample, const char *suffix, const char *labels, double value)
{
    buffer_printf(sample->out, "tpoold_%s%s{pool=\"%s\"%s} %.15g\n", sample->metric, suffix,
                  sample->pool->settings->name, labels, value);
}

static void add_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP tpoold_%s %s\n# TYPE tpoold_%s %s\n", name, help, name, type);
}

static void add_labelled(const struct sample *sample, const char *suffix, const char *label,
                         const char *text, uint64_t value)
{
    AUTO_FREE char *labels = xasprintf(",%s=\"%s\"", label, text);
    add(sample, suffix, labels, (double)value);
}

static void add_histogram(const struct sample *sample, const struct histogram *histogram)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        AUTO_FREE char *bound = xasprintf("%g", histogram_bounds[i]);
        add_labelled(sample, "_bucket", "le", bound, histogram->at_most[i]);
    }
    add_labelled(sample, "_bucket", "le", "+Inf", histogram->count);
    add(sample, "_sum", "", histogram->sum);
    add(sample, "_count", "", (double)histogram->count);
}

static void add_waits(const struct sample *sample)
{
    add_histogram(sample, &sample->pool->stats->wait);
}

static void add_runs(const struct sample *sample)
{
    add_histogram(sample, &sample->pool->stats->run);
}

static void add_outcomes(const struct sample *sample)
{
    for (enum job_state state = JOB_SUCCEEDED; state < JOB_STATES_NAMED; state++)
        add_labelled(sample, "", "outcome", job_state_names[state],
                     sample->pool->stats->finished[state] +
                         (state == JOB_SKIPPED ? sample->pool->stats->finished[JOB_UNNEEDED] : 0));
}

static void add_resizes(const struct sample *sample)
{
    for (enum resize_reason reason = 0; reason < RESIZE_REASON_COUNT; reason++)
        add_labelled(sample, "", "reason", resize_reason_names[reason],
                     sample->pool->stats->resizes[reason]);
}

#define PLAIN(name, value)                                                                         \
    static void name(const struct sample *sample)                                                  \
    {                                                                                              \
        const struct pool_state *pool = sample->pool;                                              \
        add(sample, "", "", (double)(value));                                                      \
    }

PLAIN(add_workers, pool_counts(pool->queue.sched.workers).workers)
PLAIN(add_busy, pool_counts(pool->queue.sched.workers).busy)
PLAIN(add_min, pool->settings->policy.min)
PLAIN(add_max, pool->settings->policy.max)
PLAIN(add_target, pool->settings->policy.kind == POLICY_ADAPTIVE ? pool->adaptive.target
                                                                 : pool->settings->policy.max)
PLAIN(add_queued, pool_queued(pool))
PLAIN(add_oldest, pool_longest_wait(pool))
PLAIN(add_waiting, pool->queue.waiting)
PLAIN(add_paused, pool->paused)
PLAIN(add_faulty, pool->fault != NULL)
PLAIN(add_submitted, pool->stats->submitted)
PLAIN(add_rejected, pool->stats->rejected)
PLAIN(add_retried, pool->stats->retried)

static const struct {
    const char *name, *type, *help;
    void (*add)(const struct sample *sample);
} metrics[] = {
    {"workers", "gauge", "Workers, busy and idle.", add_workers},
    {"workers_busy", "gauge", "Workers that have a job.", add_busy},
    {"workers_min", "gauge", "The pool's min.", add_min},
    {"workers_max", "gauge", "The pool's max.", add_max},
    {"workers_target", "gauge", "How many workers may be busy.", add_target},
    {"jobs_queued", "gauge", "Jobs that are ready but have not started.", add_queued},
    {"oldest_queued_job_age_seconds", "gauge", "How long it has been queued, or 0.", add_oldest},
    {"jobs_waiting", "gauge", "Jobs that wait for a time, a job or a release.", add_waiting},
    {"pool_paused", "gauge", "Whether the pool is paused.", add_paused},
    {"pool_faulty", "gauge", "Whether a worker or handler cannot be started.", add_faulty},
    {"jobs_submitted_total", "counter", "Jobs that were accepted.", add_submitted},
    {"jobs_rejected_total", "counter", "Jobs that a full pool refused.", add_rejected},
    {"jobs_retried_total", "counter", "Attempts that were followed by a retry.", add_retried},
    {"jobs_finished_total", "counter", "Jobs that reached a final state.", add_outcomes},
    {"pool_resizes_total", "counter", "Changes in the number of workers.", add_resizes},
    {"job_wait_seconds", "histogram", "Time from being ready to starting.", add_waits},
    {"job_run_seconds", "histogram", "Time that an attempt ran.", add_runs},
};

/* The config keeps the names of resources and devices to characters that need no escape. */
static void add_resources(struct buffer *out, const json_t *resources)
{
    static const char *const members[][2] = {{"total", "The budget of each resource."},
                                             {"used", "How much of it is held."}};
    size_t i, j, k;
    json_t *resource, *device, *id;

    for (size_t m = 0; m < ARRAY_SIZE(members); m++) {
        const char *metric = m == 0 ? "budget" : "used";
        buffer_printf(out, "# HELP tpoold_resource_%s %s\n# TYPE tpoold_resource_%s gauge\n",
                      metric, members[m][1], metric);
        json_array_foreach(resources, i, resource)
            buffer_printf(out, "tpoold_resource_%s{resource=\"%s\"} %.15g\n", metric,
                          json_get_text(resource, "name"),
                          json_get_number(resource, members[m][0]));
    }
    for (int by_job = 0; by_job < 2; by_job++) {
        buffer_add_text(
            out,
            by_job
                ? "# HELP tpoold_gpu_job A job that has the GPU.\n# TYPE tpoold_gpu_job gauge\n"
                : "# HELP tpoold_gpu_used The share of each GPU that is held.\n# TYPE tpoold_gpu_used gauge\n");
        json_array_foreach(resources, i, resource)
            json_array_foreach(json_get(resource, "devices"), j, device) {
                const char *name = json_get_text(device, "name");
                if (!by_job)
                    buffer_printf(out, "tpoold_gpu_used{device=\"%s\"} %g\n", name,
                                  json_get_number(device, "used"));
                json_array_foreach(by_job ? json_get(device, "jobs") : NULL, k, id)
                    buffer_printf(out, "tpoold_gpu_job{device=\"%s\",id=\"%lld\"} 1\n", name,
                                  json_integer_value(id));
            }
    }
}

/* A counter must never fall, so it leaves out the attempts that are running. */
static const struct user_metric {
    const char *name, *help;
    int index; /* enum ledger_sum for a counter, and enum ledger_held for a gauge */
    bool is_gauge;
} user_metrics[] = {
    {"user_jobs_total", "First attempts that have ended.", SUM_JOBS, false},
    {"user_attempts_total", "Attempts that have ended.", SUM_ATTEMPTS, false},
    {"user_run_seconds_total", "Time that they ran.", SUM_RUN, false},
    {"user_cpu_reserved_seconds_total", "CPU time that they reserved.", SUM_CPU, false},
    {"user_cpu_used_seconds_total", "CPU time that they used.", SUM_CPU_USED, false},
    {"user_cpu_unused_seconds_total", "Reserved CPU time that they left idle.", SUM_CPU_UNUSED,
     false},
    {"user_memory_reserved_byte_seconds_total", "Memory that they reserved, by time.", SUM_MEMORY,
     false},
    {"user_memory_used_byte_seconds_total", "Their peak memory, by time.", SUM_MEMORY_USED, false},
    {"user_memory_unused_byte_seconds_total", "Reserved memory above that peak, by time.",
     SUM_MEMORY_UNUSED, false},
    {"user_gpu_reserved_seconds_total", "GPU time that they reserved.", SUM_GPU, false},
    {"user_gpu_unused_seconds_total", "GPU time that they reserved and left idle.", SUM_GPU_UNUSED,
     false},
    {"user_jobs_running", "Jobs that are running.", HELD_JOBS, true},
    {"user_cpus_reserved", "CPUs that running jobs hold.", HELD_CPUS, true},
    {"user_memory_reserved_bytes", "Memory that running jobs hold.", HELD_MEMORY, true},
    {"user_gpus_reserved", "GPUs that running jobs hold.", HELD_GPUS, true},
};

/* A name from a directory service may be DOMAIN\name. */
static void add_user_sample(struct buffer *out, const struct user_metric *metric,
                            const struct ledger_row *row)
{
    buffer_printf(out, "tpoold_%s{user=\"", metric->name);
    for (const char *at = row->user; *at; at++) {
        buffer_add_text(out, strchr("\\\"\n", *at) ? "\\" : "");
        buffer_add(out, *at == '\n' ? "n" : at, 1);
    }
    buffer_printf(out, "\",pool=\"%s\"} %.15g\n", row->pool,
                  (metric->is_gauge ? row->held : row->ended)[metric->index]);
}

static void add_users(struct buffer *out, const struct ledger_query *query)
{
    for (size_t m = 0; m < ARRAY_SIZE(user_metrics); m++) {
        const struct user_metric *metric = &user_metrics[m];
        add_heading(out, metric->name, metric->is_gauge ? "gauge" : "counter", metric->help);
        for (size_t i = 0; i < query->row_count; i++)
            add_user_sample(out, metric, &query->rows[i]);
    }
}

/* A store that cannot be read costs only the metrics by user. */
static void send_metrics(struct ledger_query *query)
{
    struct request *request = CONTAINER_OF(query, struct usage_request, query)->request;
    struct dispatch *dispatch = jobs_dispatch(request->connection->server->jobs);
    AUTO_BUFFER struct buffer text = {0};

    for (size_t m = 0; m < ARRAY_SIZE(metrics); m++) {
        add_heading(&text, metrics[m].name, metrics[m].type, metrics[m].help);
        for (const struct pool_state *pool = NULL; (pool = dispatch_next_pool(dispatch, pool));)
            metrics[m].add(&(struct sample){&text, metrics[m].name, pool});
    }
    AUTO_JSON json_t *resources = dispatch_report_resources(dispatch, &request->connection->caller);
    add_resources(&text, resources);
    if (!query->refusal.error)
        add_users(&text, query);
    json_put_text(request_begin_reply(request), "text", text.data);
    request_reply(request);
}

/* The read waits for no write, so that a disk that hangs can still be watched. */
void op_metrics(struct request *request)
{
    struct ledger_query *query = usage_begin(request, LEDGER_BY_USER | LEDGER_BY_POOL, 1);

    query->with_trimmed = true;
    ledger_query(request->connection->server->store, query, READ_SLOW, send_metrics);
}
