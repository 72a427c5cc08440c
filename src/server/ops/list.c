/* list, batches and history: many jobs, a page at a time. */
#include <sys/param.h>

#include "base/text.h"
#include "server/ops/ops.h"
#include "server/selection.h"

#define PAGE_JOBS_MAX 1000
#define PAGE_BYTES_MAX (4 * MIB)
#define PAGE_IDS_MAX 10000
#define REASONS_MAX 100
#define HISTORY_PAGE 20000

static struct buffer *begin_page(const struct selection *selection, const char *key, bool more)
{
    struct buffer *out = request_begin_reply(selection->request);

    json_open_list(out, key);
    json_put_all(out, &selection->query.json);
    json_close_list(out);
    json_put_bool(out, "more", more);
    return out;
}

static void release(struct request *request)
{
    selection_free(request->state);
}

static struct selection *page_new(struct request *request, int64_t limit)
{
    struct selection *selection = request_state(request, sizeof(*selection), release);

    selection_init(selection, request);
    selection->query.filter.limit = limit;
    selection->query.filter.after_id = json_get_integer(request->json, "after_id");
    selection->query.max_bytes = PAGE_BYTES_MAX;
    return selection;
}

/* Whether a queued job may wait for more than a worker: for resources, a limit or a throttle. */
static bool is_constrained(struct jobs *jobs, int64_t id)
{
    const struct job *job = jobs_find(jobs, id);
    return job &&
           (job->stall || job_is_pending(job) ||
            (job->task.class && (job_pool(job)->overload || sched_is_constrained(&job->task))));
}

/* Only the first so many get a reason, because each may take a look at every running job. */
static void add_records(struct selection *selection, struct buffer *out, const char *ending)
{
    const struct query *query = &selection->query;
    size_t reasons = query->only ? 0 : REASONS_MAX;

    for (size_t i = 0, start = 0; i < query->record_count; start = query->ends[i++]) {
        start += *ending && query->json.data[start] == ',';
        buffer_add(out, query->json.data + start, query->ends[i] - start);
        if (reasons > 0 &&
            is_constrained(selection->request->connection->server->jobs,
                           query->matches.items[i].id) &&
            reasons--)
            record_put_reason(out, selection->request, query->matches.items[i].id);
        if (query->matches.items[i].state == JOB_RUNNING && query->ends[i] > start && !query->only)
            record_put_usage(out, selection->request, query->matches.items[i].id);
        buffer_add_text(out, ending);
    }
}

static void send_jobs(struct selection *selection)
{
    struct request *request = selection->request;
    const struct query *query = &selection->query;
    struct buffer *out = request_begin_reply(request);

    if (json_get_bool(request->json, "as_lines")) {
        add_records(selection, &request->trailer, "\n");
        json_put_integer(out, "size", (int64_t)request->trailer.size);
        json_put_integer(out, "last_id",
                         query->record_count ? query->matches.items[query->record_count - 1].id
                                             : 0);
    } else {
        json_open_list(out, "jobs");
        add_records(selection, out, "");
        json_close_list(out);
    }
    json_put_bool(out, "more", query->more);
    selection_put_missing(selection, out);
    request_reply(request);
}

static void send_ids(struct selection *selection)
{
    struct query *query = &selection->query;
    bool more = query->matches.count > PAGE_IDS_MAX;

    for (size_t i = 0; i < query->matches.count - more; i++)
        json_put_integer(&query->json, NULL, query->matches.items[i].id);
    struct buffer *out = begin_page(selection, "ids", more);
    selection_put_missing(selection, out);
    if (query->filter.label) {
        json_open_list(out, "expired_ids");
        for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
            if (query->expired.ids[state])
                json_put_integer(out, NULL, query->expired.ids[state]);
        json_close_list(out);
    }
    request_reply(selection->request);
}

void op_list(struct request *request)
{
    if (json_get_bool(request->json, "ids_only")) {
        selection_run(page_new(request, PAGE_IDS_MAX + 1), QUERY_IDS, send_ids);
        return;
    }
    int64_t limit = json_get_integer(request->json, "limit");
    int order = text_find(order_names, json_get_text(request->json, "order"));
    struct selection *selection =
        page_new(request, limit ? MIN(limit, PAGE_JOBS_MAX) : PAGE_JOBS_MAX);

    selection->query.filter.order = order < 0 ? ORDER_BY_ID : (enum search_order)order;
    selection->query.with_last_lines = json_get_bool(request->json, "last_line");
    selection->query.only = json_get(request->json, "only");
    request_share(request, &selection->query);
    selection_run(selection, QUERY_PAGE, send_jobs);
}

static void send_batches(struct selection *selection)
{
    begin_page(selection, "batches", selection->query.more);
    request_reply(selection->request);
}

void op_batches(struct request *request)
{
    selection_run(page_new(request, 0), QUERY_BATCHES, send_batches);
}

static void send_runs(struct selection *selection)
{
    int64_t last_id = selection->query.last_id;
    json_put_integer(begin_page(selection, "runs", last_id > 0), "last_id", last_id);
    request_reply(selection->request);
}

void op_history(struct request *request)
{
    if (!request_pool(request))
        return;

    struct selection *selection = page_new(request, HISTORY_PAGE);
    struct query *query = &selection->query;
    if (!query->filter.pool)
        query->filter.pool = DEFAULT_POOL;
    if (json_get(request->json, "since"))
        query->since = clock_seconds(CLOCK_REALTIME) - json_get_number(request->json, "since");
    selection_run(selection, QUERY_HISTORY, send_runs);
}
