/* usage: the ledger's sums, and those of the attempts that are running. */
#include <math.h>

#include "base/text.h"
#include "server/ops/ops.h"

/* In the order of the bits of enum ledger_key. */
static const char *const key_names[] = {"user", "pool", "day", NULL};

static bool is_days(const struct value_type *type, const json_t *value)
{
    double before = -1;
    size_t i;
    json_t *day;

    json_array_foreach(value, i, day) {
        if (!value_time.accepts(&value_time, day) || json_number_value(day) <= before)
            return false;
        before = json_number_value(day);
    }
    return json_array_size(value) > 0 && (double)json_array_size(value) <= type->max;
}

const struct value_type value_days = {
    .accepts = is_days,
    .must_be = "a rising list of 1 to 10000 times, in Unix seconds",
    .max = 10000,
};

static void release(struct request *request)
{
    ledger_query_free(&((struct usage_request *)request->state)->query);
}

struct ledger_query *usage_begin(struct request *request, unsigned keys, size_t period_count)
{
    const struct config *config = dispatch_config(jobs_dispatch(request->connection->server->jobs));
    struct usage_request *usage = request_state(request, sizeof(*usage), release);

    usage->request = request;
    usage->query = (struct ledger_query){
        .viewer = config->daemon.show_jobs == SHOW_ALL ? ANY_USER : request_visible_user(request),
        .keys = keys,
        .bounds = xcalloc(period_count + 1, sizeof(double)),
        .period_count = period_count,
    };
    usage->query.bounds[period_count] = INFINITY;
    return &usage->query;
}

static void put_row(struct buffer *out, const struct ledger_row *row, const json_t *day)
{
    json_open_object(out, NULL);
    if (row->user)
        json_put_text(out, "user", row->user);
    if (row->pool)
        json_put_text(out, "pool", row->pool);
    if (day)
        json_put(out, "day", day);
    for (enum ledger_sum sum = 0; sum < SUM_COUNT; sum++) {
        double value = row->ended[sum] + row->running[sum];
        if (sum <= SUM_ATTEMPTS)
            json_put_integer(out, ledger_sum_names[sum], (int64_t)value);
        else
            json_put_number(out, ledger_sum_names[sum], value);
    }
    json_put_integer(out, "running", (int64_t)row->held[HELD_JOBS]);
    json_close_object(out);
}

static void send_usage(struct ledger_query *query)
{
    struct request *request = CONTAINER_OF(query, struct usage_request, query)->request;

    if (query->refusal.error) {
        request_refuse(request, &query->refusal);
        return;
    }
    struct buffer *out = request_begin_reply(request);
    json_open_list(out, "usage");
    for (size_t i = 0; i < query->row_count; i++)
        put_row(out, &query->rows[i], json_array_get(json_get(request->json, "days"), i));
    json_close_list(out);
    json_put_number(out, "first_at", query->first_at);
    request_reply(request);
}

/* Each day ends where the next begins, and is cut to what lies between `since` and `until`. */
static void start_query(struct request *request, unsigned keys, double since, double until)
{
    const json_t *days = json_get(request->json, "days");
    struct ledger_query *query = usage_begin(request, keys, MAX(json_array_size(days), 1));

    for (size_t i = 0; i < query->period_count; i++)
        query->bounds[i] = fmin(fmax(json_number_value(json_array_get(days, i)), since), until);
    query->bounds[query->period_count] = until;
    jobs_measure(request->connection->server->jobs, query);
    if (strcmp(json_get_text(request->json, "user"), ALL_USERS) != 0)
        query->user = json_c_string(json_get(request->json, "user"));
    ledger_query(request->connection->server->store, query, READ_FRESH | READ_SLOW, send_usage);
}

void op_usage(struct request *request)
{
    const json_t *json = request->json;
    int by = json_get(json, "by") ? text_find(key_names, json_get_text(json, "by")) : 0;
    double since = json_get_number(json, "since");
    double until = json_get(json, "until") ? json_get_number(json, "until") : INFINITY;

    if (by < 0)
        request_fail(request, ERROR_BAD_REQUEST, "\"by\" must be user, pool or day");
    else if ((1 << by == LEDGER_BY_PERIOD) != (json_get(json, "days") != NULL))
        request_fail(request, ERROR_BAD_REQUEST,
                     "\"by\":\"day\" goes with \"days\", the times at which your days begin");
    else if (until <= since)
        request_fail(request, ERROR_BAD_REQUEST, "\"until\" must be after \"since\"");
    else
        start_query(request, 1U << by, since, until);
}
