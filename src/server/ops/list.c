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

/* Only the first so many get one, because each may take a look at every running job. */
static void add_reasons(struct selection *selection)
{
    struct query *query = &selection->query;
    struct buffer explained = {0};
    size_t copied = 0;

    for (size_t i = 0, reasons = 0; i < query->record_count && reasons < REASONS_MAX; i++) {
        if (query->matches.items[i].state >= JOB_RUNNING)
            continue;
        buffer_add(&explained, query->json.data + copied, query->ends[i] - copied);
        copied = query->ends[i];
        record_put_reason(&explained, selection->request, query->matches.items[i].id);
        reasons++;
    }
    if (copied == 0)
        return;
    buffer_add(&explained, query->json.data + copied, query->json.size - copied);
    buffer_free(&query->json);
    query->json = explained;
}

static void send_jobs(struct selection *selection)
{
    add_reasons(selection);
    begin_page(selection, "jobs", selection->query.more);
    request_reply(selection->request);
}

static void send_ids(struct selection *selection)
{
    struct query *query = &selection->query;
    bool more = query->matches.count > PAGE_IDS_MAX;

    for (size_t i = 0; i < query->matches.count - more; i++)
        json_put_integer(&query->json, NULL, query->matches.items[i].id);
    begin_page(selection, "ids", more);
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
