#include "store/records.h"

#include <math.h>

#include "base/json_out.h"
#include "store/batches.h"
#include "wire/fields.h"

/* Each column gives JSON, and is named for its member. The first is the state's number. */
#define SHARED_ATTEMPT_COLUMNS                                                                     \
    "state, attempt, queued_at, started_at, finished_at,"                                          \
    " ifnull(json_extract(holding, '$.devices'), '[]') AS devices,"                                \
    " ifnull(json_extract(holding, '$.granted'), '{}') AS granted"
static const char attempt_columns[] = SHARED_ATTEMPT_COLUMNS
#define ATTEMPT(column, unset, json, value) ", " json " AS " column
#include "store/attempts.def"
    ", json_quote(act) AS act, json_quote(coalesce((SELECT name FROM usage WHERE uid = acted_by),"
    "   iif(acted_by = 0, 'root', acted_by || ''))) AS acted_by, ifnull(json_extract(holding, '$.cores'), '[]') AS cores";
#define SHARED_JOB_COLUMNS                                                                         \
    "json_quote(ifnull((SELECT name FROM usage WHERE usage.uid = jobs.uid), uid || '')) AS user,"  \
    " iif(held AND state = " WAITING ", 'true', 'false') AS hold, submitted_at,"                   \
    " iif(state = " WAITING ", due_at, NULL) AS due_at"

static void write_field(struct buffer *sql, enum field field)
{
    const struct job_field *row = &job_fields[field];

    if (row->type->storage == STORED_AS_TEXT)
        buffer_printf(sql, ", json_quote(%s)", field_column(field));
    else if (row->type->storage == STORED_AS_BOOL)
        buffer_printf(sql, ", iif(%s, 'true', 'false')", field_column(field));
    else if (row->unset)
        buffer_printf(sql, ", ifnull(%s, '%s')", field_column(field), row->unset);
    else
        buffer_printf(sql, ", %s", field_column(field));
    buffer_printf(sql, " AS \"%s\"", row->name);
}

static void write_record_query(struct buffer *sql)
{
    buffer_printf(sql, "SELECT %s, ", attempt_columns);
    buffer_add_text(
        sql, SHARED_JOB_COLUMNS
        ", iif(output_deleted, 'true', 'false') AS output_deleted, deleted_attempts,"
        " iif(frozen AND state = " RUNNING
        ", 'true', 'false') AS frozen, iif(edited, 'true', 'false') AS edited,"
        " iif(expired, 'true', 'false') AS expired, ifnull(preempted, 0) AS preempted, number,"
        " (SELECT id_columns FROM batches WHERE batches.uid = jobs.uid AND label = batch) AS id_columns");
    FOR_EACH_FIELD(field)
        if (!field_is(field, NOT_STORED | NOT_SHOWN))
            write_field(sql, field);
    buffer_add_text(
        sql, ", iif(attempt = 1, '[]', (SELECT '[' || ifnull(group_concat(record), '') || ']' FROM"
             "   attempts WHERE job = id AND attempts.attempt >= jobs.attempt - 100)) AS attempts"
             " FROM jobs WHERE id = ?");
}

/* It has only what is named as shared, so nothing new is shown to others by accident. */
static void write_shared_query(struct buffer *sql)
{
    buffer_add_text(sql,
                    "SELECT " SHARED_ATTEMPT_COLUMNS ", " SHARED_JOB_COLUMNS ", 'true' AS shared");
    FOR_EACH_FIELD(field)
        if (field_is(field, SHARED))
            write_field(sql, field);
    buffer_add_text(sql, " FROM jobs WHERE id = ? AND uid != ?");
}

/* While a job runs, its worker adds the first two. A query may add the third. */
static bool is_left_out(const char *name, const char *json)
{
    return !*json && (strcmp(name, "stdout_file") == 0 || strcmp(name, "stderr_file") == 0 ||
                      strcmp(name, "last_line") == 0);
}

static bool add_row(struct db *db, sqlite3_stmt *row, int64_t id, struct buffer *out)
{
    if (!db_next(db, row))
        return false;
    json_open_object(out, NULL);
    if (id)
        json_put_integer(out, "id", id);
    json_put_word(out, "state", job_state_names[db_state(row, 0)]);
    for (int column = 1, count = sqlite3_column_count(row); column < count; column++) {
        const char *name = sqlite3_column_name(row, column), *json = db_text(row, column);
        if (!is_left_out(name, json))
            json_put_stored(out, name, json);
    }
    json_close_object(out);
    sqlite3_reset(row);
    return true;
}

bool record_add(struct db *db, int64_t id, struct buffer *out)
{
    return add_row(db, db_prepare_written(db, write_record_query, SQL_VALUES(SQL_INT(id))), id,
                   out);
}

bool record_add_shared(struct db *db, int64_t id, uint32_t viewer, struct buffer *out)
{
    return add_row(
        db, db_prepare_written(db, write_shared_query, SQL_VALUES(SQL_INT(id), SQL_INT(viewer))),
        id, out);
}

/* The state, and then a column for each member. SQLite works out only what the outer query takes.
 */
static sqlite3_stmt *prepare_narrow(struct db *db, const json_t *members, const uint32_t *viewer)
{
    void (*write_query)(struct buffer *) = viewer ? write_shared_query : write_record_query;
    sqlite3_stmt *whole = db_prepare_written(db, write_query, SQL_VALUES(SQL_INT(0)));
    AUTO_BUFFER struct buffer sql = {0};

    buffer_add_text(&sql, "SELECT state");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const char *name = json_string_value(json_array_get(members, i));
        bool known = false;
        for (int column = 1; column < sqlite3_column_count(whole); column++)
            known |= strcmp(sqlite3_column_name(whole, column), name) == 0;
        if (known)
            buffer_printf(&sql, ", \"%s\"", name);
        else
            buffer_add_text(&sql, ", NULL");
    }
    buffer_add_text(&sql, " FROM (");
    write_query(&sql);
    buffer_add_text(&sql, ")");
    return db_prepare_once(db, sql.data, SQL_VALUES(SQL_INT(0), SQL_INT(viewer ? *viewer : 0)));
}

struct narrow_records narrow_begin(struct db *db, const json_t *members, const uint32_t *viewer)
{
    return (struct narrow_records){members, prepare_narrow(db, members, NULL),
                                   viewer ? prepare_narrow(db, members, viewer) : NULL,
                                   xcalloc(json_array_size(members) + 1, sizeof(struct buffer))};
}

static bool finds(struct db *db, sqlite3_stmt *row, int64_t id)
{
    return row && sqlite3_bind_int64(row, 1, id) == SQLITE_OK && db_next(db, row);
}

/* A member that is not known stays null, so its name, which is a client's text, is never written.
 */
bool narrow_add(struct narrow_records *records, struct db *db, int64_t id, struct buffer *out)
{
    sqlite3_stmt *row = finds(db, records->shared, id) ? records->shared
                        : finds(db, records->own, id)  ? records->own
                                                       : NULL;

    if (!row)
        return false;
    json_open_object(out, NULL);
    json_put_integer(out, "id", id);
    json_put_word(out, "state", job_state_names[db_state(row, 0)]);
    for (size_t i = 0; i < json_array_size(records->members); i++) {
        const char *json = db_text(row, (int)i + 1);
        struct buffer *last = &records->last[i];
        json = strcmp(json, "null") == 0 ? "" : json;
        if (strcmp(json, buffer_text(last)) == 0)
            continue;
        json_put_stored(out, json_string_value(json_array_get(records->members, i)), json);
        buffer_resize(last, 0);
        buffer_add_text(last, json);
    }
    json_close_object(out);
    sqlite3_reset(row);
    return true;
}

void narrow_end(struct narrow_records *records)
{
    for (size_t i = 0; i < json_array_size(records->members); i++)
        buffer_free(&records->last[i]);
    free(records->last);
    sqlite3_finalize(records->own);
    sqlite3_finalize(records->shared);
}

void record_put_counts(struct buffer *out, const char *key, const int64_t counts[JOB_STATE_COUNT])
{
    json_open_object(out, key);
    for (enum job_state state = 0; state < JOB_STATES_NAMED; state++) {
        int64_t count = counts[state] + (state == JOB_SKIPPED ? counts[JOB_UNNEEDED] : 0);
        if (count > 0)
            json_put_integer(out, job_state_names[state], count);
    }
    json_close_object(out);
}

static void write_attempt_query(struct buffer *sql)
{
    buffer_printf(sql, "SELECT %s FROM jobs WHERE id = ? AND started_at IS NOT NULL",
                  attempt_columns);
}

bool record_add_attempt(struct db *db, int64_t id, struct buffer *out)
{
    return add_row(db, db_prepare_written(db, write_attempt_query, SQL_VALUES(SQL_INT(id))), 0,
                   out);
}

/* Times are whole microseconds, which are quicker to write and to read than fractions. */
int64_t record_add_history(struct db *db, const char *pool, double since, int64_t after_id,
                           int64_t limit, struct buffer *out)
{
    sqlite3_stmt *row = db_query(
        db,
        "SELECT id, queued_at * 1e6, (started_at - queued_at) * 1e6, (finished_at - started_at) * 1e6,"
        "  (ifnull(cpu_user, 0) + ifnull(cpu_system, 0)) * 1e6, max_rss, uid, priority,"
        " program, timeout * 1e6, json_extract(holding, '$.granted')"
        " FROM jobs WHERE id > ? AND pool = lower(?) AND queued_at >= ? AND +state" FINISHED
        " AND started_at IS NOT NULL ORDER BY id LIMIT ?",
        SQL_INT(after_id), SQL_TEXT(pool), SQL_REAL(since), SQL_INT(limit));
    int64_t count = 0;

    for (; db_next(db, row); count++) {
        after_id = sqlite3_column_int64(row, 0);
        json_open_list(out, NULL);
        int last = sqlite3_column_count(row) - 1;
        for (int column = 1; column < last; column++)
            json_put_integer(out, NULL, sqlite3_column_int64(row, column));
        json_put_stored(out, NULL, db_text(row, last));
        json_close_list(out);
    }
    return count == limit ? after_id : 0;
}

/* The time left assumes that the rest take as long as those that have run, and run as many at once.
 */
bool record_add_batches(struct db *db, int64_t uid, const char *label, size_t max_bytes,
                        struct buffer *out)
{
    sqlite3_stmt *row = db_query(
        db,
        "WITH by_state AS (SELECT label, uid, state, count(*) AS count, max(id) AS last,"
        "  sum(ifnull(finished_at, ?3) - started_at) AS seconds, count(finished_at - started_at) AS runs, 0 AS expired, max(finished_at) AS finished_at"
        "  FROM labels CROSS JOIN jobs ON id = job WHERE label BETWEEN ifnull(?2, '') AND ifnull(?2, x'ff') AND ?1 IN (uid, -1)"
        "  GROUP BY label, uid, state UNION ALL SELECT label, uid, state, count, first_id, 0, 0, count, 0 FROM current_expired"
        "  WHERE label BETWEEN ifnull(?2, '') AND ifnull(?2, x'ff') AND ?1 IN (uid, -1))"
        " SELECT label, ifnull((SELECT name FROM usage WHERE uid = b.uid), uid),"
        "  (SELECT most FROM limits WHERE uid = b.uid AND label = b.label),"
        "  iif(min(state)" FINISHED ", 0, max(0, sum(count * (state" UNFINISHED
        ")) * sum(seconds * (state" FINISHED ")) / nullif(sum(runs), 0)"
        "    - total(seconds * (state = " RUNNING "))) / max(1, sum(count * (state = " RUNNING
        ")))),"
        "  group_concat(state || ' ' || count || ' ' || expired, ' '), " IS_INCOMPLETE(
            "b.label",
            "b.uid") ", max(last), iif(min(state)" FINISHED
                     ", max(finished_at), NULL) FROM by_state AS b GROUP BY label, uid ORDER BY max(last) DESC",
        SQL_INT(uid), SQL_TEXT(label), SQL_REAL(clock_seconds(CLOCK_REALTIME)));

    while (out->size < max_bytes && db_next(db, row)) {
        json_open_object(out, NULL);
        json_put_text(out, "label", db_text(row, 0));
        json_put_text(out, "user", db_text(row, 1));
        json_put_stored(out, "limit", db_text(row, 2));
        json_put_number(out, "time_left", db_real(row, 3));
        int64_t counts[JOB_STATE_COUNT] = {0}, expired[JOB_STATE_COUNT] = {0};
        for (char *at = (char *)db_text(row, 4); *at;) {
            unsigned long state = strtoul(at, &at, 10);
            counts[MIN(state, JOB_STATE_COUNT - 1)] += strtoll(at, &at, 10);
            expired[MIN(state, JOB_STATE_COUNT - 1)] += strtoll(at, &at, 10);
        }
        record_put_counts(out, "counts", counts);
        record_put_counts(out, "expired", expired);
        json_put_bool(out, "incomplete", sqlite3_column_int(row, 5));
        json_put_integer(out, "last_id", sqlite3_column_int64(row, 6));
        json_put_number(out, "finished_at", db_real(row, 7));
        json_put_number(out, "cleaned_at", label ? batches_cleaned_at(db, uid, label) : NAN);
        json_close_object(out);
    }
    sqlite3_reset(row);
    return out->size >= max_bytes;
}
