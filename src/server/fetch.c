/* Reading one job for a request. Another user's job looks the same as none. */
#include "server/internal.h"

struct fetch {
    struct query query;
    struct request *request;
    fetched_fn *fetched;
    bool optional;
};

static void job_read(struct query *query)
{
    struct fetch *fetch = CONTAINER_OF(query, struct fetch, query);
    struct request *request = fetch->request;
    struct server *server = request->connection->server;
    const struct job_summary *job = query->job.id ? &query->job : NULL;
    struct job_view view;

    /* It finished after it was read. So a job that is handed over as unfinished can be watched. */
    if (!query->refusal.error && job && !job_state_is_final(job->state) &&
        !retention_view(jobs_retention(server->jobs), job->id, &view)) {
        store_query(server->store, query, QUERY_JOB, job_read);
        return;
    }
    if (!query->refusal.error && !job && query->filter.key_prefix)
        refuse(&query->refusal, ERROR_NOT_FOUND, "you have no job with the key \"%s\"",
               query->filter.key_prefix);
    if (!query->refusal.error && !job && !fetch->optional)
        refuse_unknown_job(&query->refusal, query->filter.after_id);
    if (query->refusal.error)
        request_refuse(request, &query->refusal);
    else
        fetch->fetched(request, job, query->json.data);
    query_free(query);
    free(fetch);
}

/* Labels and keys are not shared, so they select only the caller's own. */
void request_share(const struct request *request, struct query *query)
{
    const struct connection *connection = request->connection;

    if (json_get_bool(request->json, "shared") && !connection->caller.admin &&
        !query->filter.label && !query->filter.key_prefix && !query->filter.where &&
        !json_get_bool(request->json, "all") &&
        dispatch_config(jobs_dispatch(connection->server->jobs))->daemon.show_jobs == SHOW_ALL) {
        query->filter.uid = ANY_USER;
        query->viewer = &connection->caller.uid;
    }
}

static void start(struct request *request, int64_t id, fetched_fn *fetched, bool optional)
{
    struct fetch *fetch = xmalloc(sizeof(*fetch));
    *fetch = (struct fetch){{.filter = {.uid = request_visible_user(request), .after_id = id}},
                            request,
                            fetched,
                            optional};
    if (!id) {
        fetch->query.filter.uid = request->connection->caller.uid;
        fetch->query.filter.key_prefix = json_get_text(request->json, "key");
    }
    fetch->query.with_stdin = json_get_bool(request->json, "with_stdin");
    if (!fetch->query.with_stdin)
        request_share(request, &fetch->query);
    store_query(request->connection->server->store, &fetch->query, QUERY_JOB, job_read);
}

void request_fetch(struct request *request, int64_t id, fetched_fn *fetched)
{
    start(request, id, fetched, false);
}

void request_try_fetch(struct request *request, int64_t id, fetched_fn *fetched)
{
    start(request, id, fetched, true);
}
