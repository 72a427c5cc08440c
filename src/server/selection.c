#include "server/selection.h"

#include "server/ops/ops.h"

#include "store/records.h"

void selection_init(struct selection *selection, struct request *request)
{
    const json_t *json = request->json;

    selection->request = request;
    if (json_get(json, "ids"))
        json_print(&selection->ids, json_get(json, "ids"));
    if (json_get(json, "where"))
        json_print(&selection->where, json_get(json, "where"));

    const char *user = json_string_value(json_get(json, "user"));
    /* The admin changes, or waits for, other users' jobs only by naming them or their user. */
    bool is_own = !user && (json_get_bool(json, "all") ||
                            ((request->op->flags & OP_SELECTOR) && !json_get(json, "ids")));
    selection->query.filter = (struct filter){
        .uid = is_own ? request->connection->caller.uid : request_visible_user(request),
        .ids = selection->ids.data,
        .pool = json_string_value(json_get(json, "pool")),
        .label = json_string_value(json_get(json, "label")),
        .key_prefix = json_string_value(json_get(json, "key_prefix")),
        .user = user && strcmp(user, ALL_USERS) != 0 ? user : NULL,
        .where = selection->where.data,
        .call = json_get_integer(json, "call"),
        /* A job that was replaced no longer counts, unless it is named. */
        .except_replaced =
            (request->op->flags & OP_CURRENT) && !json_get(json, "ids") && !json_get(json, "label"),
        .since = json_get_number(json, "since"),
        .states = states_of(json_get(json, "state")),
        .except = json_get_integer(json, "except"),
    };
}

static void searched(struct query *query)
{
    struct selection *selection = CONTAINER_OF(query, struct selection, query);
    struct request *request = selection->request;

    request->connection->held_bytes -= selection->charged;
    selection->charged = query->matches.count * sizeof(struct match);
    request->connection->held_bytes += selection->charged;
    server_charge(request->connection);
    if (!query->refusal.error && request->connection->fd < 0)
        refuse(&query->refusal, ERROR_QUOTA, "the connection was closed");
    if (query->refusal.error)
        request_refuse(request, &query->refusal);
    else
        selection->selected(selection);
}

void selection_run(struct selection *selection, enum query_kind kind,
                   void (*selected)(struct selection *selection))
{
    selection->selected = selected;
    store_query(selection->request->connection->server->store, &selection->query, kind, searched);
}

void selection_put_missing(const struct selection *selection, struct buffer *out)
{
    if (selection->query.filter.label)
        record_put_counts(out, "expired", selection->query.expired.counts);
    if (selection->query.has_batch)
        json_put_bool(out, "batch", true);
    if (selection->query.incomplete)
        json_put_bool(out, "incomplete", true);
}

void selection_free(struct selection *selection)
{
    selection->request->connection->held_bytes -= selection->charged;
    buffer_free(&selection->ids);
    buffer_free(&selection->where);
    query_free(&selection->query);
}
