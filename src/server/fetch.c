/* Reading one job for a request. Another user's job looks the same as none. */
#include "server/internal.h"
#include "store/records.h"

struct fetch {
    struct read read;
    struct request *request;
    fetched_fn *fetched;
    int64_t id;
    bool optional;

    bool found;
    struct job_row row;
    struct buffer record;
};

static void read_job(struct read *read, struct db *db)
{
    struct fetch *fetch = CONTAINER_OF(read, struct fetch, read);
    const struct caller *caller = &fetch->request->connection->caller;
    buffer_resize(&fetch->record, 0);
    fetch->found = row_read(db, fetch->id, &fetch->row) &&
                   (caller->admin || caller->uid == fetch->row.uid) &&
                   record_add(db, fetch->id, &fetch->record);
}

static void job_read(struct read *read, const char *failure)
{
    struct fetch *fetch = CONTAINER_OF(read, struct fetch, read);
    struct request *request = fetch->request;
    struct server *server = request->connection->server;
    struct job_view view;

    /* It finished after it was read. So a job that is handed over as unfinished can be watched. */
    if (!failure && fetch->found && !job_state_is_final(fetch->row.state) &&
        !jobs_view(server->jobs, fetch->id, &view)) {
        store_read(server->store, read, READ_FRESH, read_job, job_read);
        return;
    }
    if (failure)
        refuse_for_storage(&request->refusal, failure);
    else if (!fetch->found && !fetch->optional)
        refuse_unknown_job(&request->refusal, fetch->id);

    if (request->refusal.error)
        request_refuse(request, &request->refusal);
    else
        fetch->fetched(request, fetch->found ? &fetch->row : NULL, fetch->record.data);
    buffer_free(&fetch->record);
    free(fetch);
}

static void start(struct request *request, int64_t id, fetched_fn *fetched, bool optional)
{
    struct fetch *fetch = xmalloc(sizeof(*fetch));
    *fetch = (struct fetch){.request = request, .fetched = fetched, .id = id, .optional = optional};
    store_read(request->connection->server->store, &fetch->read, READ_FRESH, read_job, job_read);
}

void request_fetch(struct request *request, int64_t id, fetched_fn *fetched)
{
    start(request, id, fetched, false);
}

void request_try_fetch(struct request *request, int64_t id, fetched_fn *fetched)
{
    start(request, id, fetched, true);
}
