#include "store/search.h"
#include "base/json.h"
#include <inttypes.h>

/* So many of a user's jobs expire in one pass; the next pass follows at once. */
#define EXPIRED_MAX 50000
/* As in the index jobs_by_finish. */
#define IS_KEPT "finished_at IS NOT NULL AND expired IS NULL"
#define IS_SPARED                                                                                  \
    "EXISTS (SELECT 1 FROM spared WHERE id BETWEEN first_id AND last_id AND until > ?2)"

static void add_state_test(const struct filter *filter, bool by_index, struct buffer *sql)
{
    AUTO_BUFFER struct buffer list = {0};
    bool only_held = (filter->states & STATES_HELD) && !(filter->states & 1U << JOB_WAITING);

    if (only_held)
        buffer_add_text(sql, " AND (held OR +state > " WAITING ")");
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        if (filter->states & 1U << state || (only_held && state == JOB_WAITING))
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
    if (filter->except_hooks)
        buffer_add_text(sql, " AND subject IS NULL");
    if (filter->except_replaced)
        buffer_add_text(sql, " AND replaced IS NULL");
    if (filter->pool)
        buffer_add_text(sql, " AND pool = lower(?5)");
    if (filter->key_prefix)
        buffer_add_text(sql, " AND id IN (SELECT id FROM jobs WHERE uid IN (SELECT uid FROM usage)"
                             " AND key >= ?8 AND key < ?8 || x'ff')");
    if (filter->user)
        buffer_add_text(sql, " AND +uid IN (" USER_NAMED("?9") ")");
    if (filter->where)
        buffer_add_text(
            sql,
            " AND NOT EXISTS (SELECT 1 FROM json_each(?11) AS wanted WHERE NOT EXISTS (SELECT 1 FROM json_each(columns)"
            " AS cell WHERE lower(cell.key) = lower(wanted.key) AND cell.value = wanted.value))");
    if (filter->call)
        buffer_add_text(sql, " AND call = ?12");
    if (filter->since > 0)
        buffer_add_text(sql, " AND submitted_at >= ?10");
    if (filter->uid != ANY_USER)
        buffer_add_text(sql, by_finish ? " AND uid = ?6" : " AND +uid = ?6");
    else if (by_finish)
        buffer_add_text(sql, " AND uid IN (SELECT uid FROM usage)");
    add_state_test(filter, !filter->ids && !by_label && !by_finish, sql);

    if (by_finish)
        buffer_add_text(sql, " AND " IS_KEPT " ORDER BY finished_at DESC");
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
                   SQL_INT(filter->limit ? filter->limit : -1), SQL_TEXT(filter->key_prefix),
                   SQL_TEXT(filter->user), SQL_REAL(filter->since), SQL_TEXT(filter->where),
                   SQL_INT(filter->call)));
    while (db_next(db, row))
        matches_add(matches, sqlite3_column_int64(row, 0), db_state(row, 1));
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

bool search_missing_pool(struct db *db, const struct filter *filter)
{
    return filter->pool &&
           db_run(db,
                  "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM pools WHERE name = lower(?1))"
                  " AND NOT EXISTS (SELECT 1 FROM jobs WHERE pool = lower(?1))",
                  SQL_TEXT(filter->pool));
}

bool search_missing_user(struct db *db, const struct filter *filter)
{
    return filter->user &&
           !db_run(db, "SELECT count(*) FROM (" USER_NAMED("?1") ") WHERE ?2 IN (uid, -1)",
                   SQL_TEXT(filter->user), SQL_INT(filter->uid));
}

int64_t search_descendants(struct db *db, const struct matches *matches)
{
    struct matches found = {0};
    int64_t unfinished = 0;

    FOR_EACH_ROW(
        row, db,
        "SELECT id, state, parent FROM jobs INDEXED BY jobs_of_jobs WHERE parent IS NOT NULL AND id > ? ORDER BY id",
        SQL_INT(matches->count ? matches->items[0].id : INT64_MAX)) {
        int64_t parent = sqlite3_column_int64(row, 2);
        if (!matches_find(matches, parent) && !matches_find(&found, parent))
            continue;
        matches_add(&found, sqlite3_column_int64(row, 0), db_state(row, 1));
        unfinished += !job_state_is_final(db_state(row, 1));
    }
    matches_free(&found);
    return unfinished;
}

/* For an object in `after`: whether either list has one of its jobs. `known` keeps the answers. */
static bool label_has_any(struct db *db, int64_t uid, const char *parent,
                          const struct matches *some, const struct matches *others, json_t *known)
{
    AUTO_FREE char *key = xasprintf("%" PRId64 " %s", uid, parent);

    if (json_object_get(known, key))
        return json_get_bool(known, key);

    bool has_any = false;
    FOR_EACH_ROW(
        row, db,
        "SELECT id FROM labels CROSS JOIN jobs ON id = job WHERE uid = ?1"
        " AND label = json_extract(?2, '$.label') AND job <= json_extract(?2, '$.last_id')",
        SQL_INT(uid), SQL_TEXT(parent))
        has_any = has_any || matches_find(some, sqlite3_column_int64(row, 0)) ||
                  matches_find(others, sqlite3_column_int64(row, 0));
    json_object_set_new(known, key, json_boolean(has_any));
    return has_any;
}

/* A parent is older than its dependents, so one pass in the order of ids finds them all. */
void search_skipped(struct db *db, struct matches *matches)
{
    struct matches found = {0};
    AUTO_JSON json_t *labels = json_object();

    if (matches->count == 0)
        return;
    matches_sort(matches);

    sqlite3_stmt *row = db_query(
        db,
        "SELECT jobs.id, parent.value, state, parent.type = 'object', uid FROM jobs, json_each(json_array(json(after), json(after_failure))) AS list,"
        " json_each(list.value) AS parent WHERE state IN (?, ?) AND jobs.id > ? AND replaced IS NULL ORDER BY jobs.id",
        SQL_INT(JOB_SKIPPED), SQL_INT(JOB_UNNEEDED), SQL_INT(matches->items[0].id));
    for (int64_t settled = 0; db_next(db, row);) {
        int64_t id = sqlite3_column_int64(row, 0), parent = sqlite3_column_int64(row, 1);
        bool is_cause = sqlite3_column_int(row, 3)
                            ? label_has_any(db, sqlite3_column_int64(row, 4), db_text(row, 1),
                                            matches, &found, labels)
                            : matches_find(matches, parent) || matches_find(&found, parent);
        if (id == settled || !is_cause)
            continue;
        settled = id;
        if (!matches_find(matches, id))
            *APPEND(found.items, found.count) = (struct match){id, db_state(row, 2), true};
    }
    for (size_t i = 0; i < found.count; i++)
        *APPEND(matches->items, matches->count) = found.items[i];
    matches_sort(matches);
    matches_free(&found);
}

struct label_progress search_label(struct db *db, uint32_t uid, const char *label, int64_t last_id)
{
    struct label_progress progress = {0};

    FOR_EACH_ROW(
        row, db,
        "SELECT id, state, 0 FROM labels CROSS JOIN jobs ON id = job WHERE label = ?2 AND job <= ?3 AND uid = ?1 AND state != ?4"
        " UNION ALL SELECT first_id, state, 0 FROM current_expired WHERE label = ?2 AND first_id <= ?3 AND uid = ?1 AND state != ?4"
        " UNION ALL SELECT id, ?5, 1 FROM labels CROSS JOIN jobs ON id = job"
        "  WHERE label = ?2 || '" REPLACED_SUFFIX "' AND job <= ?3 AND uid = ?1 AND replaced > ?3"
        "  AND EXISTS (SELECT 1 FROM jobs AS new INDEXED BY jobs_by_item WHERE new.uid = ?1"
        "   AND new.batch = jobs.batch AND new.item = jobs.item AND new.replaced IS NULL)",
        SQL_INT(uid), SQL_TEXT(label), SQL_INT(last_id), SQL_INT(JOB_SUCCEEDED),
        SQL_INT(JOB_CANCELLED)) {
        struct match job = {sqlite3_column_int64(row, 0), .state = db_state(row, 1)};
        if (!job_state_is_final(job.state)) {
            progress.last_unfinished = job.id;
        } else if (!progress.failure.id || progress.failure.state == JOB_UNNEEDED ||
                   sqlite3_column_int(row, 2)) {
            progress.failure = job;
            progress.is_replaced = sqlite3_column_int(row, 2);
        }
    }
    return progress;
}

bool search_leaves_admins_limit(struct db *db, int64_t id, bool is_retried, const char *new_labels)
{
    return db_run(
        db,
        "SELECT 1 FROM jobs, json_each(labels) CROSS JOIN limits ON limits.uid = jobs.uid AND label = value"
        " WHERE jobs.id = ?1 AND (?2 OR state" UNFINISHED
        ") AND by_admin AND label NOT IN (SELECT value FROM json_each(?3))",
        SQL_INT(id), SQL_INT(is_retried), SQL_TEXT(new_labels));
}

int64_t search_key(struct db *db, uint32_t uid, const char *key, bool unique)
{
    return db_run(db,
                  unique ? "SELECT id FROM jobs WHERE uid = ? AND unique_key = ?"
                           " AND finished_at IS NULL"
                         : "SELECT id FROM jobs WHERE uid = ? AND key = ?",
                  SQL_INT(uid), SQL_TEXT(key));
}

struct account_totals search_account(struct db *db, uint32_t uid)
{
    struct account_totals totals = {0};

    FOR_EACH_ROW(row, db, "SELECT unfinished, input FROM usage WHERE uid = ?", SQL_INT(uid))
        totals =
            (struct account_totals){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return totals;
}

/* By how much a user is over each limit. */
struct excess {
    int64_t count, input, output;
    double taken_until; /* all that had finished by then have been taken */
};

/* Walks from the oldest, for as long as the age, the input or the output is past its limit. */
static void expire_finished(struct db *db, const struct expiry *limits, int64_t uid,
                            struct excess *excess, struct ids *jobs, struct ids *outputs)
{
    size_t most = jobs->count + outputs->count + EXPIRED_MAX;
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT id, finished_at, input_size, output_size, " IS_SPARED " FROM jobs"
                 " WHERE uid = ?1 AND " IS_KEPT " ORDER BY finished_at",
                 SQL_INT(uid), SQL_REAL(clock_seconds(CLOCK_REALTIME)));

    while (db_next(db, row)) {
        bool whole = excess->input > 0 || db_real(row, 1) < limits->finished_before;
        int64_t output_size = sqlite3_column_int64(row, 3);
        if (jobs->count + outputs->count == most)
            excess->output = 0;
        if (jobs->count + outputs->count == most || (!whole && excess->output <= 0))
            break;
        if ((whole || output_size > 0) && !sqlite3_column_int(row, 4))
            ids_add(whole ? jobs : outputs, sqlite3_column_int64(row, 0));
        excess->count -= whole;
        excess->taken_until = whole ? db_real(row, 1) : excess->taken_until;
        excess->input -= whole ? sqlite3_column_int64(row, 2) : 0;
        excess->output -= output_size;
    }
    sqlite3_reset(row);
}

/* Successes go first, but not those among the latest tenth, or old failures would leave them no
 * room. */
static void expire_surplus(struct db *db, const struct expiry *limits, int64_t uid,
                           struct excess *excess, struct ids *jobs)
{
    excess->count = MIN(excess->count, EXPIRED_MAX);
    for (int successes = 1; successes >= 0 && excess->count > 0; successes--)
        FOR_EACH_ROW(
            row, db,
            "SELECT id, " IS_SPARED
            " FROM jobs INDEXED BY jobs_by_finish WHERE uid = ?1 AND " IS_KEPT
            " AND finished_at > ?3 AND (state = ?4) = ?5 AND finished_at <= (SELECT finished_at FROM jobs"
            "  WHERE uid = ?1 AND " IS_KEPT " ORDER BY finished_at DESC LIMIT 1 OFFSET ?6)"
            " ORDER BY finished_at LIMIT ?7",
            SQL_INT(uid), SQL_REAL(clock_seconds(CLOCK_REALTIME)), SQL_REAL(excess->taken_until),
            SQL_INT(JOB_SUCCEEDED), SQL_INT(successes), SQL_INT(limits->max_finished / 10),
            SQL_INT(excess->count)) {
            if (!sqlite3_column_int(row, 1))
                ids_add(jobs, sqlite3_column_int64(row, 0));
            excess->count--;
        }
}

#define EARLIER_OUTPUT                                                                             \
    " FROM jobs INDEXED BY jobs_with_earlier_output WHERE uid = ? AND output_size > 0 AND finished_at IS NULL"

static void expire_earlier_attempts(struct db *db, int64_t uid, int64_t excess, struct ids *outputs)
{
    sqlite3_stmt *row = db_query(db, "SELECT id, output_size" EARLIER_OUTPUT, SQL_INT(uid));

    for (; excess > 0 && db_next(db, row); excess -= sqlite3_column_int64(row, 1))
        ids_add(outputs, sqlite3_column_int64(row, 0));
    sqlite3_reset(row);
}

#define RECORDS " FROM jobs INDEXED BY expired_jobs WHERE expired IS NOT NULL AND uid = ?"

/* Adds the oldest jobs that have expired already, for so many bytes. Gives their size. */
static int64_t delete_records(struct db *db, int64_t uid, int64_t bytes, struct ids *jobs)
{
    sqlite3_stmt *row = db_query(db, "SELECT id, input_size" RECORDS " ORDER BY id LIMIT ?",
                                 SQL_INT(uid), SQL_INT(EXPIRED_MAX));
    int64_t taken = 0;

    for (; taken < bytes && db_next(db, row); taken += sqlite3_column_int64(row, 1))
        ids_add(jobs, sqlite3_column_int64(row, 0));
    sqlite3_reset(row);
    return taken;
}

void search_expired(struct db *db, const struct expiry *limits, struct ids *jobs,
                    struct ids *outputs)
{
    sqlite3_stmt *usage = db_query(db, "SELECT uid, finished, input, output FROM usage");

    while (db_next(db, usage)) {
        int64_t uid = sqlite3_column_int64(usage, 0);
        size_t before = jobs->count;
        struct excess excess = {
            sqlite3_column_int64(usage, 1) - limits->max_finished,
            sqlite3_column_int64(usage, 2) - limits->max_input,
            sqlite3_column_int64(usage, 3) - limits->max_output +
                db_run(db, "SELECT sum(output_size)" EARLIER_OUTPUT, SQL_INT(uid)),
            0,
        };
        for (size_t i = 0; i < limits->running_count; i++)
            excess.output += limits->running[i].uid == uid ? limits->running[i].bytes : 0;
        /* Bare records may take half of a user's room, and give way altogether to unfinished jobs.
         */
        if (excess.input > 0)
            excess.input -= delete_records(
                db, uid,
                db_run(db, "SELECT sum(input_size)" RECORDS, SQL_INT(uid)) - limits->max_input / 2,
                jobs);
        expire_finished(db, limits, uid, &excess, jobs, outputs);
        if (jobs->count == before)
            delete_records(db, uid, excess.input, jobs);
        expire_surplus(db, limits, uid, &excess, jobs);
        expire_earlier_attempts(db, uid, excess.output, outputs);
    }
    FOR_EACH_ROW(
        row, db,
        "SELECT id FROM jobs WHERE expired IS NOT NULL AND (batch IS NULL OR replaced IS NOT NULL) AND finished_at < ? LIMIT ?",
        SQL_REAL(limits->finished_before), SQL_INT(EXPIRED_MAX))
        ids_add(jobs, sqlite3_column_int64(row, 0));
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
