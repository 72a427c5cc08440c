#include "store/items.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "store/db.h"
#include "store/parts.h"
#include "wire/digest.h"

/* These take the uid and the batch's label as their first values. */
#define OF_BATCH " FROM jobs INDEXED BY jobs_by_item WHERE uid = ?1 AND batch = ?2"
#define CURRENT OF_BATCH " AND replaced IS NULL"
/* A job that joins a batch without a row of cells is named for its digest, after this. */
#define BY_DIGEST "char(29) || "

#define LACKS_LABELS(list)                                                                         \
    "EXISTS (SELECT 1 FROM json_each(" list                                                        \
    ") WHERE value NOT IN (SELECT value FROM json_each(labels)))"

enum {
    COLUMN_IS_OWN = 9,
    COLUMN_IS_SAME,
    COLUMN_HAS_SAME_PARENTS,
    COLUMN_HAS_LOST_PARENT,
    COLUMN_HAS_MOVED,
};

/* Whether a job that the spec names as a parent has finished after that time, or is going to. */
static bool has_later_parent(struct db *db, const struct spec *spec, double time)
{
    FOR_EACH_FIELD_OF(field, spec)
        if ((DEPENDENCY_FIELDS >> field & 1) &&
            db_run(
                db,
                "SELECT 1 FROM json_each(?1) CROSS JOIN jobs ON jobs.id = value WHERE ifnull(finished_at > ?2, 1) LIMIT 1",
                SQL_TEXT(spec_text(spec, field)), SQL_REAL(time)))
            return true;
    return false;
}

/* How and when a job runs, as against what it does. */
static bool is_option(enum field field)
{
    return field_is(field, FOR_SCHEDULING | IS_START_TIME) && !field_is(field, DAEMONS_OWN) &&
           field != FIELD_LABELS;
}

static void write_same_options(struct buffer *sql)
{
    buffer_add_text(sql, "SELECT 1 FROM jobs WHERE id = ?");
    FOR_EACH_FIELD(field)
        if (is_option(field))
            buffer_printf(sql, " AND %s IS ?", field_column(field));
}

static bool has_same_options(struct db *db, int64_t id, const struct spec *spec)
{
    struct bound values[FIELD_COUNT + 2] = {SQL_INT(id)};
    size_t count = 1;

    FOR_EACH_FIELD(field)
        if (is_option(field))
            values[count++] = parts_bind(db, 0, spec, field);

    sqlite3_stmt *row = db_prepare_written(db, write_same_options, values);
    bool is_same = db_next(db, row);
    sqlite3_reset(row);
    return is_same;
}

/* A job that is ready counts as started, since it may have by now. */
static const char *find_cause(struct db *db, sqlite3_stmt *job, const struct item *item,
                              const struct spec *spec)
{
    enum job_state state = db_state(job, 2);
    double started_at = db_real(job, 4), finished_at = db_real(job, 6);
    double ready_at = isnan(started_at) && state == JOB_QUEUED ? db_real(job, 7) : started_at;

    if (sqlite3_column_int(job, COLUMN_IS_OWN))
        return NULL;
    if (item->forces)
        return "it is forced";
    if (!sqlite3_column_int(job, COLUMN_IS_SAME))
        return "its command, directory, --env, input or output file has changed";
    if (state == JOB_CANCELLED || sqlite3_column_int(job, 8) == TO_CANCEL)
        return "it was cancelled";
    if (state > JOB_SUCCEEDED && !item->keeps_failure)
        return state == JOB_SKIPPED || state == JOB_UNNEEDED ? "it was skipped" : "it failed";
    if (isnan(started_at) && !sqlite3_column_int(job, COLUMN_HAS_SAME_PARENTS))
        return "it waits for other jobs";
    if (state < JOB_RUNNING && !has_same_options(db, sqlite3_column_int64(job, 0), spec))
        return "it has not started, and has other options";
    if (!isnan(ready_at) && has_later_parent(db, spec, ready_at))
        return "a job that it waits for has run since";
    if (sqlite3_column_int(job, COLUMN_HAS_LOST_PARENT))
        return "it waits for other jobs";
    if (ready_at < item->changed_at)
        return "what it reads or waits for is missing, or has changed since it started";
    return finished_at < item->missing_at ? "a file that it makes is missing" : NULL;
}

struct verdict items_judge(struct db *db, uint32_t uid, const struct item *item,
                           const struct spec *spec)
{
    struct verdict verdict = {.cause = "it is new"};

    FOR_EACH_ROW(
        job, db,
        "SELECT id, number, state, attempt, started_at, pool, finished_at, queued_at, cancelling * (state = " RUNNING
        "),"
        " call = ?5, digest = ?4 AND NOT ifnull(edited, 0), (after, after_any, after_failure) IS (?6, ?7, ?8),"
        " after IS NOT ?6 AND json_type(?6, '$[0]') = 'integer' AND EXISTS (SELECT 1 FROM json_each(after)"
        "  WHERE type = 'integer' AND value NOT IN (SELECT value FROM json_each(?6))),"
        " (item, number, columns) IS NOT (?3, ?9, ?10) OR (labels IS NOT ?12 AND " LACKS_LABELS(
            "?12") ")" OF_BATCH " AND item IN (?3, " BY_DIGEST
                   "?4 || ?11) AND (replaced IS NULL OR call = ?5) ORDER BY call IS ?5 DESC, id DESC LIMIT 1",
        SQL_INT(uid), SQL_TEXT(spec_text(spec, FIELD_BATCH)), SQL_TEXT(item->name),
        SQL_INT((int64_t)spec_number(spec, FIELD_DIGEST)), SQL_INT(item->call ? item->call : -1),
        SQL_TEXT(spec_text(spec, FIELD_AFTER)), SQL_TEXT(spec_text(spec, FIELD_AFTER_ANY)),
        SQL_TEXT(spec_text(spec, FIELD_AFTER_FAILURE)), SQL_INT(item->number),
        SQL_TEXT(spec_text(spec, FIELD_COLUMNS)), SQL_TEXT(strchrnul(item->name, '\n')),
        SQL_TEXT(spec_text(spec, FIELD_LABELS))) {
        verdict = (struct verdict){find_cause(db, job, item, spec),
                                   sqlite3_column_int64(job, 0),
                                   sqlite3_column_int64(job, 1),
                                   db_state(job, 2),
                                   (uint32_t)sqlite3_column_int(job, 3),
                                   db_real(job, 4),
                                   .is_own = sqlite3_column_int(job, COLUMN_IS_OWN),
                                   .has_moved = sqlite3_column_int(job, COLUMN_HAS_MOVED)};
        snprintf(verdict.pool, sizeof(verdict.pool), "%s", db_text(job, 5));
    }
    return verdict;
}

void items_move(struct store *store, int64_t id, const struct item *item, const struct spec *spec)
{
    store_run(
        store, WRITE_LAZY,
        "UPDATE jobs SET item = ?2, number = ?3, columns = ?4, template = NULL, labels = iif(" LACKS_LABELS(
            "?5") ","
                  " (SELECT json_group_array(value) FROM (SELECT value FROM json_each(labels) UNION SELECT value FROM json_each(?5))), labels),"
                  " input_size = input_size + ifnull(length(?4), 0) - ifnull(length(columns), 0) WHERE id = ?1 AND replaced IS NULL",
        SQL_INT(id), SQL_TEXT(item->name), SQL_INT(item->number),
        SQL_TEXT(spec_text(spec, FIELD_COLUMNS)), SQL_TEXT(spec_text(spec, FIELD_LABELS)));
    store_run(
        store, WRITE_LAZY,
        "INSERT OR IGNORE INTO labels SELECT value, jobs.id FROM jobs, json_each(labels) WHERE jobs.id = ?",
        SQL_INT(id));
}

void items_replace(struct db *db, int64_t old_id, const char *name, int64_t id)
{
    parts_remove_labels(db, old_id);
    FOR_EACH_ROW(row, db,
                 "UPDATE jobs SET replaced = ?2, item = ?3, template = NULL,"
                 " labels = (SELECT json_group_array(value || '" REPLACED_SUFFIX
                 "') FROM json_each(labels)) WHERE id = ?1 RETURNING labels",
                 SQL_INT(old_id), SQL_INT(id), SQL_TEXT(name))
        parts_add_labels(db, old_id, db_text(row, 0));
}

#define BATCH_VALUES(batch) SQL_INT((batch)->uid), SQL_TEXT((batch)->label)
/* A batch that was given a name keeps its jobs, whatever other labels they have. */
#define STRAYS                                                                                                                 \
    "SELECT id FROM labels CROSS JOIN jobs ON id = job WHERE label = ?2 AND uid = ?1 AND replaced IS NULL AND subject IS NULL" \
    " AND (batch IS NULL OR (batch != ?2 AND batch GLOB " MADE_UP_LABEL                                                        \
    ")) UNION ALL SELECT id FROM jobs WHERE uid = ?1 AND batch = 'key ' || ?3"

static void gather(struct db *db, const struct recollection *recollection)
{
    const struct batch_row *batch = &recollection->batch;

    db_run(db,
           "INSERT INTO batches VALUES (?1, ?2, NULL, NULL, NULL, NOT " IS_INCOMPLETE(
               "?2", "?1") ", ?3, NULL)"
                           " ON CONFLICT DO UPDATE SET complete = excluded.complete",
           BATCH_VALUES(batch), SQL_REAL(clock_seconds(CLOCK_REALTIME)));
    db_run(
        db,
        "UPDATE batches SET complete = 1 WHERE uid = ?1 AND label != ?2 AND label GLOB " MADE_UP_LABEL
        " AND ?2 IN (SELECT value FROM json_each(labels))",
        BATCH_VALUES(batch));
    db_run(
        db,
        "UPDATE jobs SET batch = ?2, number = ifnull(number, place), transient = NULL, template = NULL,"
        " labels = iif(batch = 'key ' || ?3, json_insert(labels, '$[#]', ?2), labels)"
        " FROM (SELECT id AS stray, row_number() OVER (ORDER BY id) AS place FROM (" STRAYS
        ")) WHERE id = stray",
        BATCH_VALUES(batch), SQL_TEXT(recollection->key));
    db_run(db, "INSERT OR IGNORE INTO labels SELECT ?2, id" CURRENT, BATCH_VALUES(batch));

    /*
     * Of the jobs that several batches had for one item, the last has left its files. A job of
     * format 3 has no item yet, but its key ends with the count of its row among those that are
     * alike.
     */
    FOR_EACH_ROW(
        row, db,
        "SELECT id, item, last FROM (SELECT id, item, state, name, max(id) OVER (PARTITION BY name) AS last FROM (SELECT id, item, state,"
        " ifnull(item, iif(key GLOB 'resume-*', columns || substr(key, length(rtrim(key, '0123456789'))), NULL)) AS name" CURRENT
        ")) WHERE name IS NOT NULL AND id < last AND state" FINISHED " ORDER BY id",
        BATCH_VALUES(batch))
        items_replace(db, sqlite3_column_int64(row, 0), db_text(row, 1),
                      sqlite3_column_int64(row, 2));
}

static char *name_of(json_t *columns, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!json_object_get(columns, json_string_value(json_array_get(names, i))))
            return NULL;
    return item_name_of_row(columns, names);
}

/*
 * A job that lacks one of the columns is named for its digest. Items that come out alike are
 * counted in the order of their numbers, as a client counts them. Tells whether there were any
 * such.
 */
static bool rename_items(struct db *db, const struct batch_row *batch, const char *id_columns)
{
    AUTO_JSON json_t *names = json_loads(id_columns, 0, NULL);
    AUTO_IDS struct ids ids = {0};

    FOR_EACH_ROW(row, db, "SELECT id" CURRENT " AND columns IS NOT NULL", BATCH_VALUES(batch))
        ids_add(&ids, sqlite3_column_int64(row, 0));
    for (size_t i = 0; i < ids.count && json_array_size(names) > 0; i++) {
        AUTO_JSON json_t *columns = NULL;
        FOR_EACH_ROW(row, db, "SELECT columns FROM jobs WHERE id = ?", SQL_INT(ids.items[i]))
            columns = json_loads(db_text(row, 0), 0, NULL);
        AUTO_FREE char *name = name_of(columns, names);
        db_run(db, "UPDATE jobs SET item = ? WHERE id = ?", SQL_TEXT(name), SQL_INT(ids.items[i]));
    }
    db_run(db,
           "UPDATE jobs SET item = " BY_DIGEST
           "ifnull(digest, '') WHERE uid = ?1 AND batch = ?2 AND item IS NULL",
           BATCH_VALUES(batch));
    return db_run(
        db,
        "UPDATE jobs SET item = item || char(10) || count FROM (SELECT id AS job, row_number() OVER"
        " (PARTITION BY item ORDER BY number, id) AS count" CURRENT
        ") WHERE id = job AND count > 1 RETURNING 1",
        BATCH_VALUES(batch));
}

/* Those of the client's columns that all jobs have. */
static char *find_id_columns(struct db *db, const struct batch_row *batch)
{
    char *found = NULL;

    FOR_EACH_ROW(
        row, db,
        "SELECT json_group_array(wanted.value) FROM json_each(?3) AS wanted WHERE NOT EXISTS (SELECT 1" CURRENT
        " AND columns IS NOT NULL AND wanted.value NOT IN (SELECT key FROM json_each(columns)))",
        BATCH_VALUES(batch), SQL_TEXT(batch->id_columns))
        explain(&found, 0, "%s", db_text(row, 0));
    return found ? found : xstrdup("[]");
}

bool items_recall(struct db *db, struct recollection *recollection, bool may_write)
{
    const struct batch_row *batch = &recollection->batch;
    bool is_named_so = false,
         has_jobs = db_run(db, "SELECT 1" CURRENT " LIMIT 1", BATCH_VALUES(batch));

    free(TAKE(recollection->directory));
    explain(&recollection->id_columns, 0, "%s", batch->id_columns);
    FOR_EACH_ROW(row, db,
                 "SELECT directory, id_columns = ?3 FROM batches WHERE uid = ?1 AND label = ?2",
                 BATCH_VALUES(batch), SQL_TEXT(batch->id_columns)) {
        if (has_jobs && *db_text(row, 0))
            explain(&recollection->directory, 0, "%s", db_text(row, 0));
        is_named_so = sqlite3_column_int(row, 1);
    }
    if (!has_jobs)
        FOR_EACH_ROW(row, db,
                     "SELECT directory FROM batches WHERE uid = ?1 AND directory IS NOT NULL"
                     " AND label = (SELECT batch FROM jobs WHERE id = (SELECT max(id) FROM (" STRAYS
                     ")))",
                     BATCH_VALUES(batch))
            explain(&recollection->directory, 0, "%s", db_text(row, 0));
    if (recollection->directory && batch->directory &&
        strcmp(recollection->directory, batch->directory) != 0)
        return true;

    if (db_run(db, STRAYS " LIMIT 1", BATCH_VALUES(batch), SQL_TEXT(recollection->key)) ||
        (has_jobs && !is_named_so)) {
        if (!may_write)
            return false;
        gather(db, recollection);

        AUTO_FREE char *shared = find_id_columns(db, batch);
        AUTO_JSON json_t *some = json_loads(shared, 0, NULL);
        AUTO_JSON json_t *all = json_loads(batch->id_columns, 0, NULL);
        /* Fewer columns will do only if they tell the jobs apart. */
        if (rename_items(db, batch, shared) && json_array_size(some) > 0 && !json_equal(some, all))
            rename_items(db, batch, batch->id_columns);
        else if (json_array_size(some) > 0)
            explain(&recollection->id_columns, 0, "%s", shared);
        db_run(db,
               "UPDATE batches SET id_columns = ?3, directory = ?4 WHERE uid = ?1 AND label = ?2",
               BATCH_VALUES(batch), SQL_TEXT(recollection->id_columns),
               SQL_TEXT(recollection->directory));
    }
    recollection->last_number = db_run(db, "SELECT max(number)" CURRENT, BATCH_VALUES(batch));
    return true;
}
