#include "server/selection.h"

#include "server/params.h"

/* A search for so few ids is quick. */
#define FEW_IDS_BYTES 1024

void selection_init(struct selection *selection, struct request *request)
{
    const json_t *json = request->json;
    const struct caller *caller = &request->connection->caller;

    selection->request = request;
    if (json_get(json, "ids"))
        json_print(&selection->ids, json_get(json, "ids"));
    selection->filter = (struct filter){
        .uid = caller->admin && !json_get_bool(json, "all") ? ANY_USER : caller->uid,
        .ids = selection->ids.data,
        .pool = json_string_value(json_get(json, "pool")),
        .label = json_string_value(json_get(json, "label")),
        .states = states_of(json_get(json, "state")),
        .except = json_get_integer(json, "except"),
    };
}

static void search(struct read *read, struct db *db)
{
    struct selection *selection = CONTAINER_OF(read, struct selection, read);
    selection->missing = search_missing_id(db, &selection->filter);
    if (selection->missing)
        return;
    search_jobs(db, &selection->filter, &selection->matches);
    if (selection->extend)
        selection->extend(selection, db);
}

static void searched(struct read *read, const char *failure)
{
    struct selection *selection = CONTAINER_OF(read, struct selection, read);
    struct request *request = selection->request;

    selection->charged = selection->matches.count * sizeof(struct match);
    request->connection->held_bytes += selection->charged;
    server_charge(request->connection);

    if (failure)
        refuse_for_storage(&request->refusal, failure);
    else if (selection->missing)
        refuse_unknown_job(&request->refusal, selection->missing);
    else if (request->connection->fd < 0)
        refuse(&request->refusal, ERROR_QUOTA, "the connection was closed");
    if (request->refusal.error)
        request_refuse(request, &request->refusal);
    else
        selection->selected(selection);
}

void selection_run(struct selection *selection, void (*selected)(struct selection *selection))
{
    bool quick = selection->filter.ids && selection->ids.size <= FEW_IDS_BYTES;
    selection->selected = selected;
    store_read(selection->request->connection->server->store, &selection->read,
               READ_FRESH | (quick ? 0 : READ_SLOW), search, searched);
}

void selection_free(struct selection *selection)
{
    selection->request->connection->held_bytes -= selection->charged;
    buffer_free(&selection->ids);
    free(selection->matches.items);
}
