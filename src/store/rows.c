#include "store/rows.h"

#include <string.h>

#define SELECT_JOBS                                                                                \
    "SELECT id, uid, state, attempt, retries, retried, priority, retry_delay, due_at, queued_at,"  \
    " due_at = at, held, cancelling, typeof(payload) = 'text', pool, started_at > 0 FROM jobs "
#define SELECT_NEEDS                                                                               \
    "SELECT job, parent, coalesce((SELECT state FROM jobs WHERE id = parent), last_state), strict" \
    " FROM needs "

static void read_job(sqlite3_stmt *row, struct job_row *job)
{
    *job = (struct job_row){
        .id = sqlite3_column_int64(row, 0),
        .uid = (uint32_t)sqlite3_column_int64(row, 1),
        .state = db_state(row, 2),
        .attempt = (uint32_t)sqlite3_column_int(row, 3),
        .retries = (uint32_t)sqlite3_column_int(row, 4),
        .retried = (uint32_t)sqlite3_column_int(row, 5),
        .priority = sqlite3_column_int(row, 6),
        .retry_delay = db_real(row, 7),
        .due_at = db_real(row, 8),
        .queued_at = db_real(row, 9),
        .due_by_wall_clock = sqlite3_column_int(row, 10),
        .held = sqlite3_column_int(row, 11),
        .cancelling = sqlite3_column_int(row, 12),
        .is_payload = sqlite3_column_int(row, 13),
        .ran = sqlite3_column_int(row, 15),
    };
    strncpy(job->pool, db_text(row, 14), sizeof(job->pool) - 1);
}

static void add_needs(struct db *db, sqlite3_stmt *row, struct rows *rows)
{
    while (db_next(db, row))
        *APPEND(rows->needs, rows->need_count) = (struct need_row){
            .job = sqlite3_column_int64(row, 0),
            .parent = sqlite3_column_int64(row, 1),
            .parent_state = db_state(row, 2),
            .strict = sqlite3_column_int(row, 3),
        };
}

bool row_read(struct db *db, int64_t id, struct job_row *job)
{
    sqlite3_stmt *row = db_query(db, SELECT_JOBS "WHERE id = ?", SQL_INT(id));
    bool found = db_next(db, row);
    if (found)
        read_job(row, job);
    sqlite3_reset(row);
    return found;
}

void rows_add_job(struct db *db, int64_t id, struct rows *rows)
{
    struct job_row job;
    if (row_read(db, id, &job))
        *APPEND(rows->jobs, rows->job_count) = job;
    rows_add_needs(db, id, rows);
}

void rows_add_needs(struct db *db, int64_t id, struct rows *rows)
{
    add_needs(db, db_query(db, SELECT_NEEDS "WHERE job = ?", SQL_INT(id)), rows);
}

void rows_add_unfinished(struct db *db, struct rows *rows)
{
    sqlite3_stmt *row = db_query(db, SELECT_JOBS "WHERE +state <= 2 ORDER BY id");
    while (db_next(db, row))
        read_job(row, APPEND(rows->jobs, rows->job_count));
    add_needs(db, db_query(db, SELECT_NEEDS "WHERE (SELECT state FROM jobs WHERE id = job) = 0"),
              rows);
}

void rows_free(struct rows *rows)
{
    free(rows->jobs);
    free(rows->needs);
    *rows = (struct rows){0};
}
