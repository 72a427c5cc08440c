#include "store/records.h"

#include "wire/state.h"

/* Each column gives JSON, and is named for its member. The first is the state's number. */
#define ATTEMPT_COLUMNS                                                                            \
    "state, attempt, queued_at, started_at, finished_at, exit_code, signal,"                       \
    " json_quote(error) AS error, result, cpu_user, cpu_system, max_rss, stdout_bytes,"            \
    " stderr_bytes, iif(truncated, 'true', 'false') AS truncated"

static void add_members(sqlite3_stmt *row, struct buffer *out)
{
    buffer_add_text(out, "\"state\":\"");
    buffer_add_text(out, job_state_names[db_state(row, 0)]);
    buffer_add_text(out, "\"");
    for (int column = 1; column < sqlite3_column_count(row); column++) {
        const char *value = db_text(row, column);
        buffer_add_text(out, ",\"");
        buffer_add_text(out, sqlite3_column_name(row, column));
        buffer_add_text(out, "\":");
        buffer_add_text(out, *value ? value : "null");
    }
}

bool record_add(struct db *db, int64_t id, struct buffer *out)
{
    sqlite3_stmt *row = db_query(
        db,
        "SELECT " ATTEMPT_COLUMNS ", iif(output_deleted, 'true', 'false') AS output_deleted,"
        " json_quote(user_name(uid)) AS user, json_quote(pool) AS pool, json_quote(name) AS name,"
        " argv, command, payload, cwd, json_quote(umask) AS umask, ifnull(labels, '[]') AS labels,"
        " timeout, ifnull(priority, 0) AS priority, delay, at, ifnull(after, '[]') AS after,"
        " ifnull(after_any, '[]') AS after_any, ifnull(retries, 0) AS retries, retry_delay,"
        " json_quote(key) AS key, json_quote(unique_key) AS \"unique\","
        " iif(held AND state = 0, 'true', 'false') AS hold, submitted_at,"
        " iif(state = 0, due_at, NULL) AS due_at,"
        " iif(attempt = 1, '[]', (SELECT '[' || ifnull(group_concat(record), '') || ']' FROM"
        "   attempts WHERE job = id AND attempts.attempt >= jobs.attempt - 100)) AS attempts"
        " FROM jobs WHERE id = ?",
        SQL_INT(id));
    if (!db_next(db, row))
        return false;
    buffer_printf(out, "{\"id\":%lld,", (long long)id);
    add_members(row, out);
    buffer_add_text(out, "}");
    sqlite3_reset(row);
    return true;
}

bool record_add_attempt(struct db *db, int64_t id, struct buffer *out)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT " ATTEMPT_COLUMNS " FROM jobs WHERE id = ? AND started_at IS NOT NULL",
                 SQL_INT(id));
    if (!db_next(db, row))
        return false;
    buffer_add_text(out, "{");
    add_members(row, out);
    buffer_add_text(out, "}");
    sqlite3_reset(row);
    return true;
}

/* Times are whole microseconds, which are quicker to write and to read than fractions. */
int64_t record_add_history(struct db *db, const char *pool, double since, int64_t after_id,
                           int64_t limit, struct buffer *out)
{
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT id, format('[%d,%d,%d,%d,%d,%d,%d]', queued_at * 1e6,"
                 "  (started_at - queued_at) * 1e6, (finished_at - started_at) * 1e6,"
                 "  (ifnull(cpu_user, 0) + ifnull(cpu_system, 0)) * 1e6, max_rss, uid, priority)"
                 " FROM jobs WHERE id > ? AND pool = ? AND queued_at >= ? AND +state > 2"
                 " AND started_at IS NOT NULL ORDER BY id LIMIT ?",
                 SQL_INT(after_id), SQL_TEXT(pool), SQL_REAL(since), SQL_INT(limit));
    int64_t count = 0;

    buffer_add_text(out, "[");
    while (db_next(db, row)) {
        buffer_add_text(out, count++ ? "," : "");
        buffer_add_text(out, db_text(row, 1));
        after_id = sqlite3_column_int64(row, 0);
    }
    buffer_add_text(out, "]");
    return count == limit ? after_id : 0;
}
