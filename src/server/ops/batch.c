/* The ops about a batch as a whole: batch, recall, limit and hook. */
#include "server/ops/ops.h"

/* The JSON of a request's members, for as long as a row refers to it. */
struct batch_texts {
    char *labels, *directory, *id_columns;
};

static char *printed(const struct request *request, const char *member)
{
    return json_get(request->json, member) ? json_printed(json_get(request->json, member)) : NULL;
}

static struct batch_row read_row(const struct request *request, struct batch_texts *texts)
{
    *texts = (struct batch_texts){printed(request, "labels"), printed(request, "directory"),
                                  printed(request, "id_columns")};
    return (struct batch_row){request->connection->caller.uid,
                              json_get_text(request->json, "label"), texts->labels,
                              texts->directory, texts->id_columns};
}

static void batch_texts_free(struct batch_texts *texts)
{
    free(texts->labels);
    free(texts->directory);
    free(texts->id_columns);
}

/* That a batch is open is stored with its first job, at the latest. */
void op_batch(struct request *request)
{
    struct batch_texts texts;
    struct batch_row row = read_row(request, &texts);
    bool complete = json_get_bool(request->json, "complete");

    batches_save(request->connection->server->store, &row, complete);
    batch_texts_free(&texts);
    (complete ? request_reply_when_stored : request_reply)(request);
}

struct recall {
    struct read read;
    struct write write;
    struct request *request;
    struct batch_texts texts;
    struct recollection recollection;
    bool is_done;
};

static void reply(struct recall *recall, const char *failure)
{
    struct request *request = recall->request;
    const struct recollection *found = &recall->recollection;

    if (failure && !refuse_for_storage(&request->refusal, failure)) {
        request_refuse(request, &request->refusal);
        return;
    }

    struct buffer *out = request_begin_reply(request);
    json_put_stored(out, "directory", found->directory ? found->directory : "");
    json_put_stored(out, "id_columns", found->id_columns);
    json_put_integer(out, "last_number", found->last_number);
    request_reply(request);
}

static void apply_recall(struct write *write, struct db *db)
{
    items_recall(db, &CONTAINER_OF(write, struct recall, write)->recollection, true);
}

static void recall_stored(struct write *write, const char *failure)
{
    reply(CONTAINER_OF(write, struct recall, write), failure);
}

static void try_recall(struct read *read, struct db *db)
{
    struct recall *recall = CONTAINER_OF(read, struct recall, read);

    recall->is_done = items_recall(db, &recall->recollection, false);
}

static void recall_tried(struct read *read, const char *failure)
{
    struct recall *recall = CONTAINER_OF(read, struct recall, read);

    if (failure || recall->is_done)
        reply(recall, failure);
    else
        store_write(recall->request->connection->server->store, &recall->write, WRITE_REFUSABLE,
                    apply_recall, recall_stored);
}

static void release_recall(struct request *request)
{
    struct recall *recall = request->state;

    batch_texts_free(&recall->texts);
    free(recall->recollection.directory);
    free(recall->recollection.id_columns);
}

/* A reader tries first, so that the writer is not held up by a batch that needs no change. */
void op_recall(struct request *request)
{
    struct recall *recall = request_state(request, sizeof(*recall), release_recall);

    recall->request = request;
    recall->recollection =
        (struct recollection){read_row(request, &recall->texts),
                              .key = json_string_value(json_get(request->json, "key"))};
    store_read(request->connection->server->store, &recall->read,
               READ_SLOW | READ_FRESH | READ_SNAPSHOT, try_recall, recall_tried);
}

void op_limit(struct request *request)
{
    const json_t *json = request->json;
    struct connection *connection = request->connection;

    if (dispatch_limit(jobs_dispatch(connection->server->jobs), &connection->caller,
                       json_string_value(json_get(json, "user")), json_get_text(json, "label"),
                       (size_t)MIN(json_get_integer(json, "most"), INT32_MAX),
                       json_get_bool(json, "for_batch"), &request->refusal))
        request_reply_when_stored(request);
    else
        request_refuse(request, &request->refusal);
}

struct hooks_request {
    struct revision revision;
    struct request *request;
};

static void hooked(struct revision *revision)
{
    struct request *request = CONTAINER_OF(revision, struct hooks_request, revision)->request;

    if (revision->refusal.error)
        request_refuse(request, &revision->refusal);
    else
        request_reply(request);
    refusal_clear(&revision->refusal);
}

void op_hook(struct request *request)
{
    struct connection *connection = request->connection;
    struct admission *admission = jobs_admission(connection->server->jobs);
    const char *label = json_get_text(request->json, "label");

    if (!json_get(request->json, "on_failure") && !json_get(request->json, "on_finish")) {
        admission_complete_batch(admission, connection->caller.uid, label);
        request_reply_when_stored(request);
        return;
    }
    struct hooks_request *hooks = request_state(request, sizeof(*hooks), NULL);
    *hooks = (struct hooks_request){.revision.done = hooked, .request = request};
    admission_hook_batch(admission, &hooks->revision, &connection->caller, connection, label,
                         request->json);
}
