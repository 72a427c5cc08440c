#include "store/query.h"

#include <math.h>
#include <stdio.h>

#include "base/json_out.h"
#include "store/batches.h"
#include "store/files.h"
#include "store/records.h"
#include "store/rows.h"
#include "store/search.h"

/* Up to these, a query is quick. */
#define FEW_IDS_BYTES 1024
#define FEW_JOBS 100

static void find_ids(struct query *query, struct db *db)
{
    int64_t missing = search_missing_id(db, &query->filter);

    if (missing)
        refuse_unknown_job(&query->refusal, missing);
    else if (search_missing_pool(db, &query->filter))
        refuse_unknown_pool(&query->refusal, query->filter.pool);
    else if (search_missing_user(db, &query->filter))
        refuse(&query->refusal, ERROR_NOT_FOUND, "no user \"%s\" has had jobs that you may select",
               query->filter.user);
    else
        search_jobs(db, &query->filter, &query->matches);
    query->expired = expired_read(db, &query->filter);
    query->incomplete = batches_lack_jobs(db, &query->filter);
    query->has_batch = query->matches.count == 0 && batches_know(db, &query->filter);
}

static void add_last_lines(struct query *query, struct db *db, int64_t id, enum job_state state)
{
    AUTO_BUFFER struct buffer line = {0};
    int64_t attempt =
        db_run(db, "SELECT attempt FROM jobs WHERE id = ? AND last_line IS NULL", SQL_INT(id));

    /* The record of a job whose output has been deleted has the line already. */
    if (!attempt)
        return;

    bool is_cut = output_is_cut(db, query->output_directory, id, (uint32_t)attempt, STREAM_STDOUT);

    if (!is_cut)
        output_last_line(query->output_directory, id, (uint32_t)attempt, STREAM_STDOUT, &line);
    json_reopen_object(&query->json);
    if (is_cut)
        json_put_bool(&query->json, "output_missing", true);
    json_put_new(&query->json, "last_line",
                 line.size ? json_from_bytes(line.data, line.size) : NULL);
    buffer_resize(&line, 0);
    if (job_state_is_failure(state))
        output_last_line(query->output_directory, id, (uint32_t)attempt, STREAM_STDERR, &line);
    if (line.size > 0)
        json_put_new(&query->json, "last_error", json_from_bytes(line.data, line.size));
    json_close_object(&query->json);
}

static bool add_shared(struct query *query, struct db *db, int64_t id)
{
    return query->viewer && record_add_shared(db, id, *query->viewer, &query->json);
}

/* Gives the number of matches that it got through. */
static size_t add_records(struct query *query, struct db *db, size_t most)
{
    struct narrow_records narrow =
        query->only ? narrow_begin(db, query->only, query->viewer) : (struct narrow_records){0};
    size_t taken = 0;

    for (; taken < query->matches.count && taken < most && query->json.size < query->max_bytes;
         taken++) {
        if (query->only)
            narrow_add(&narrow, db, query->matches.items[taken].id, &query->json);
        else if (!add_shared(query, db, query->matches.items[taken].id) &&
                 record_add(db, query->matches.items[taken].id, &query->json) &&
                 query->with_last_lines)
            add_last_lines(query, db, query->matches.items[taken].id,
                           query->matches.items[taken].state);
        *APPEND(query->ends, query->record_count) = query->json.size;
    }
    narrow_end(&narrow);
    return taken;
}

static void read_ends(struct query *query, struct db *db)
{
    query->incomplete &= batches_lack_jobs(db, &query->filter);
    query->descendants = search_descendants(db, &query->matches);
    if (query->max_bytes > 0)
        query->more = add_records(query, db, SIZE_MAX) < query->matches.count;
}

/* One job more than the page is matched, to tell whether there are more. */
static void read_page(struct query *query, struct db *db)
{
    size_t most = (size_t)query->filter.limit++;
    find_ids(query, db);
    query->more = add_records(query, db, most) < query->matches.count;
}

static void add_stdin(struct db *db, int64_t id, struct buffer *record)
{
    struct launch job = {0};

    if (launch_read(db, id, &job) && spec_has(&job.spec, FIELD_STDIN)) {
        json_reopen_object(record);
        json_put_new(record, "stdin",
                     json_from_bytes(spec_text(&job.spec, FIELD_STDIN),
                                     spec_text_size(&job.spec, FIELD_STDIN)));
        json_close_object(record);
    }
    spec_free(&job.spec);
}

static void read_job(struct query *query, struct db *db)
{
    struct job_row row = {0};
    int64_t uid = query->filter.uid;

    query->job = (struct job_summary){0};
    buffer_resize(&query->json, 0);
    if (query->filter.key_prefix)
        query->filter.after_id = search_key(db, (uint32_t)uid, query->filter.key_prefix, false);
    if (row_read(db, query->filter.after_id, &row) && (uid == ANY_USER || uid == row.uid) &&
        (add_shared(query, db, row.id) || record_add(db, row.id, &query->json))) {
        query->job = (struct job_summary){
            row.id,      row.uid, row.state,
            row.attempt, row.ran, .digest = spec_number_or(&row.spec, FIELD_DIGEST, NAN)};
        snprintf(query->job.pool, sizeof(query->job.pool), "%s", spec_text(&row.spec, FIELD_POOL));
        if (query->with_stdin)
            add_stdin(db, row.id, &query->json);
    }
    spec_free(&row.spec);
}

static void read_history(struct query *query, struct db *db)
{
    const struct filter *filter = &query->filter;
    query->last_id = record_add_history(db, filter->pool, query->since, filter->after_id,
                                        filter->limit, &query->json);
}

static void read_batches(struct query *query, struct db *db)
{
    query->more = record_add_batches(db, query->filter.uid, query->filter.label, query->max_bytes,
                                     &query->json);
}

static void run(struct read *read, struct db *db)
{
    static void (*const readers[])(struct query *, struct db *) = {
        [QUERY_IDS] = find_ids,         [QUERY_PAGE] = read_page,       [QUERY_JOB] = read_job,
        [QUERY_HISTORY] = read_history, [QUERY_BATCHES] = read_batches, [QUERY_ENDS] = read_ends,
    };
    struct query *query = CONTAINER_OF(read, struct query, read);

    readers[query->kind](query, db);
}

static void finish(struct read *read, const char *failure)
{
    struct query *query = CONTAINER_OF(read, struct query, read);
    if (failure)
        refuse_for_storage(&query->refusal, failure);
    query->done(query);
}

static bool is_quick(const struct query *query)
{
    if (query->kind == QUERY_ENDS)
        return query->matches.count <= FEW_JOBS;
    return query->kind == QUERY_JOB ||
           (query->filter.ids && strlen(query->filter.ids) <= FEW_IDS_BYTES);
}

void store_query(struct store *store, struct query *query, enum query_kind kind,
                 void (*done)(struct query *query))
{
    query->kind = kind;
    query->done = done;
    query->output_directory = store_directories(store)->output;
    /* A job must not go between being matched and being read. */
    store_read(store, &query->read, READ_FRESH | READ_SNAPSHOT | (is_quick(query) ? 0 : READ_SLOW),
               run, finish);
}

void query_free(struct query *query)
{
    refusal_clear(&query->refusal);
    matches_free(&query->matches);
    buffer_free(&query->json);
    free(TAKE(query->ends));
}
