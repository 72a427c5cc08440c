/* list and history: many jobs, a page at a time. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "server/ops.h"
#include "server/selection.h"
#include "store/records.h"

#define PAGE_JOBS_MAX 1000
#define PAGE_BYTES_MAX (4 * MIB)
#define HISTORY_PAGE 20000

struct listing {
    struct selection selection;
    struct buffer members;
};

/* One job more than the page is matched, to tell whether there are more. */
static void add_page(struct selection *selection, struct db *db)
{
    struct buffer *out = &CONTAINER_OF(selection, struct listing, selection)->members;
    size_t most = MIN(selection->matches.count, (size_t)selection->filter.limit - 1);
    size_t taken = 0;

    buffer_add_text(out, "\"jobs\":[");
    for (; taken < most && out->size < PAGE_BYTES_MAX; taken++)
        if (record_add(db, selection->matches.items[taken].id, out))
            buffer_add_text(out, ",");
    buffer_resize(out, out->size - (out->data[out->size - 1] == ','));
    buffer_printf(out, "],\"more\":%s", taken < selection->matches.count ? "true" : "false");
}

static void send_page(struct selection *selection)
{
    request_reply_text(selection->request,
                       CONTAINER_OF(selection, struct listing, selection)->members.data);
}

static void release_listing(struct request *request)
{
    struct listing *listing = request->state;
    selection_free(&listing->selection);
    buffer_free(&listing->members);
}

void op_list(struct request *request)
{
    struct listing *listing = request_state(request, sizeof(*listing), release_listing);
    struct filter *filter = &listing->selection.filter;
    int64_t limit = json_get_integer(request->json, "limit");
    int order = text_find(order_names, json_get_text(request->json, "order"));

    selection_init(&listing->selection, request);
    filter->limit = (limit ? MIN(limit, PAGE_JOBS_MAX) : PAGE_JOBS_MAX) + 1;
    filter->after_id = json_get_integer(request->json, "after_id");
    filter->order = order < 0 ? ORDER_BY_ID : (enum search_order)order;
    listing->selection.extend = add_page;
    selection_run(&listing->selection, send_page);
}

struct history {
    struct read read;
    struct request *request;
    char pool[POOL_NAME_MAX + 1];
    double since;
    int64_t after_id;
    struct buffer members;
};

static void read_history(struct read *read, struct db *db)
{
    struct history *history = CONTAINER_OF(read, struct history, read);
    buffer_add_text(&history->members, "\"runs\":");
    int64_t last = record_add_history(db, history->pool, history->since, history->after_id,
                                      HISTORY_PAGE, &history->members);
    buffer_printf(&history->members, ",\"more\":%s,\"last_id\":%" PRId64, last ? "true" : "false",
                  last);
}

static void send_history(struct read *read, const char *failure)
{
    AUTO_FREE struct history *history = CONTAINER_OF(read, struct history, read);
    struct request *request = history->request;
    if (failure) {
        refuse_for_storage(&request->refusal, failure);
        request_refuse(request, &request->refusal);
    } else {
        request_reply_text(request, history->members.data);
    }
    buffer_free(&history->members);
}

void op_history(struct request *request)
{
    const struct pool_config *pool = request_pool(request);
    if (!pool)
        return;
    struct history *history = xmalloc(sizeof(*history));
    *history = (struct history){
        .request = request,
        .since = json_get(request->json, "since")
                     ? clock_seconds(CLOCK_REALTIME) - json_get_number(request->json, "since")
                     : 0,
        .after_id = json_get_integer(request->json, "after_id"),
    };
    memcpy(history->pool, pool->name, sizeof(history->pool));
    store_read(request->connection->server->store, &history->read, READ_SLOW | READ_FRESH,
               read_history, send_history);
}
