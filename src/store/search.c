#include "store/search.h"

/* So many of a user's jobs expire in one pass; the next pass follows at once. */
#define EXPIRED_MAX 50000

static void add_state_test(const struct filter *filter, bool by_index, struct buffer *sql)
{
    AUTO_BUFFER struct buffer list = {0};
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        if (filter->states & 1U << state)
            buffer_printf(&list, "%s%u", list.size ? "," : "", state);
    if (list.size)
        buffer_printf(sql, " AND %sstate IN (%s)", by_index ? "" : "+", list.data);
}

/* Ids or a label lead the search where there are any, because they are the narrowest. */
static void write_query(const struct filter *filter, struct buffer *sql)
{
    bool by_label = filter->label && !filter->ids;
    bool by_finish = filter->order == ORDER_LAST_FINISHED;
    const char *id = by_label ? "job" : "id";

    buffer_printf(sql, "SELECT id, state FROM %s WHERE %s%s > ?1 AND id != ?2",
                  by_label ? "labels CROSS JOIN jobs ON id = job" : "jobs", by_finish ? "+" : "",
                  id);
    if (filter->ids)
        buffer_add_text(sql, " AND id IN (SELECT value FROM json_each(?3))");
    if (filter->label)
        buffer_add_text(sql, by_label ? " AND label = ?4"
                                      : " AND EXISTS (SELECT 1 FROM labels"
                                        " WHERE label = ?4 AND job = id)");
    if (filter->pool)
        buffer_add_text(sql, " AND pool = lower(?5)");
    if (filter->uid != ANY_USER)
        buffer_add_text(sql, by_finish ? " AND uid = ?6" : " AND +uid = ?6");
    else if (by_finish)
        buffer_add_text(sql, " AND uid IN (SELECT uid FROM usage)");
    add_state_test(filter, !filter->ids && !by_label && !by_finish, sql);

    if (by_finish)
        buffer_add_text(sql, " AND finished_at IS NOT NULL ORDER BY finished_at DESC");
    else
        buffer_printf(sql, " ORDER BY %s%s", id, filter->order == ORDER_NEWEST ? " DESC" : "");
    buffer_add_text(sql, " LIMIT ?7");
}

void search_jobs(struct db *db, const struct filter *filter, struct matches *matches)
{
    AUTO_BUFFER struct buffer sql = {0};
    write_query(filter, &sql);
    sqlite3_stmt *row = db_prepare_once(
        db, sql.data,
        SQL_VALUES(SQL_INT(filter->after_id), SQL_INT(filter->except), SQL_TEXT(filter->ids),
                   SQL_TEXT(filter->label), SQL_TEXT(filter->pool), SQL_INT(filter->uid),
                   SQL_INT(filter->limit ? filter->limit : -1)));
    while (db_next(db, row))
        *APPEND(matches->items, matches->count) =
            (struct match){sqlite3_column_int64(row, 0), db_state(row, 1)};
    sqlite3_finalize(row);
}

int64_t search_missing_id(struct db *db, const struct filter *filter)
{
    if (!filter->ids)
        return 0;
    return db_run(db,
                  "SELECT value FROM json_each(?1) WHERE NOT EXISTS"
                  " (SELECT 1 FROM jobs WHERE jobs.id = value AND ?2 IN (uid, -1)) LIMIT 1",
                  SQL_TEXT(filter->ids), SQL_INT(filter->uid));
}

int64_t search_key(struct db *db, uint32_t uid, const char *key, bool unique)
{
    return db_run(db,
                  unique ? "SELECT id FROM jobs WHERE uid = ? AND unique_key = ?"
                           " AND finished_at IS NULL"
                         : "SELECT id FROM jobs WHERE uid = ? AND key = ?",
                  SQL_INT(uid), SQL_TEXT(key));
}

/* Walks from the oldest, for as long as any limit is still exceeded. */
static void expire_for_user(struct db *db, const struct retention *limits, sqlite3_stmt *usage,
                            struct matches *jobs, struct matches *outputs)
{
    int64_t count = sqlite3_column_int64(usage, 1) - limits->max_finished;
    int64_t input = sqlite3_column_int64(usage, 2) - limits->max_input;
    int64_t output = sqlite3_column_int64(usage, 3) - limits->max_output;
    size_t most = jobs->count + outputs->count + EXPIRED_MAX;
    sqlite3_stmt *row = db_query(db,
                                 "SELECT id, finished_at, input_size, output_size FROM jobs"
                                 " WHERE uid = ? AND finished_at IS NOT NULL ORDER BY finished_at",
                                 SQL_INT(sqlite3_column_int64(usage, 0)));

    while (jobs->count + outputs->count < most && db_next(db, row)) {
        int64_t output_size = sqlite3_column_int64(row, 3);
        if (count > 0 || input > 0 || db_real(row, 1) < limits->finished_before) {
            APPEND(jobs->items, jobs->count)->id = sqlite3_column_int64(row, 0);
            count--;
            input -= sqlite3_column_int64(row, 2);
        } else if (output <= 0) {
            break;
        } else if (output_size > 0) {
            APPEND(outputs->items, outputs->count)->id = sqlite3_column_int64(row, 0);
        }
        output -= output_size;
    }
    sqlite3_reset(row);
}

void search_expired(struct db *db, const struct retention *limits, struct matches *jobs,
                    struct matches *outputs)
{
    sqlite3_stmt *usage = db_query(db, "SELECT uid, finished, input, output FROM usage");
    while (db_next(db, usage))
        expire_for_user(db, limits, usage, jobs, outputs);
}

int64_t search_last_id(struct db *db)
{
    return db_run(db,
                  "SELECT max(last_deleted_id, ifnull((SELECT max(id) FROM jobs), 0)) FROM meta");
}

bool search_same_boot(struct db *db, const char *boot_id)
{
    return db_run(db, "SELECT boot_id = ? FROM meta", SQL_TEXT(boot_id));
}

bool search_pool(struct db *db, const char *name, struct buffer *settings)
{
    bool paused = false;
    sqlite3_stmt *row =
        db_query(db, "SELECT paused, settings FROM pools WHERE name = ?", SQL_TEXT(name));
    while (db_next(db, row)) {
        paused = sqlite3_column_int(row, 0);
        buffer_add_text(settings, db_text(row, 1));
    }
    return paused;
}
