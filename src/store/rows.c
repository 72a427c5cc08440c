#include "store/rows.h"

#include <errno.h>

#include "base/json.h"
#include "store/store.h"

#define PROGRESS_COLUMNS 10
/* At the start, the fields of so many templates are remembered. */
#define TEMPLATES_KEPT 251

#define DEPENDENCY_COLUMNS "id, linked, after, after_any, after_failure"

/* In the order of those columns. */
static const struct {
    enum field field;
    unsigned accepted;
} dependency_kinds[] = {
    {FIELD_AFTER, 1U << JOB_SUCCEEDED},
    {FIELD_AFTER_ANY, STATES_FINISHED},
    {FIELD_AFTER_FAILURE, STATES_FINISHED & ~STATES_UNFAILED},
};

/* A column costs more to fetch than to compute, so the row's flags come as the bits of one. */
enum {
    ROW_BY_WALL_CLOCK = 1,
    ROW_RAN = 2,
    ROW_EXPIRED = 4,
    ROW_HELD = 8, /* these two are the units of numbers */
    ROW_INTERRUPTION = 32,
};

static void write_fields(struct buffer *sql, unsigned flags)
{
    FOR_EACH_FIELD(field) {
        if (!field_is(field, flags))
            continue;
        if (job_fields[field].type->storage == STORED_AS_BLOB)
            buffer_printf(sql, ", (SELECT data FROM blobs WHERE id = %s)", field_column(field));
        else
            buffer_printf(sql, ", %s", field_column(field));
    }
}

static void read_fields(sqlite3_stmt *row, int column, unsigned flags, struct spec *spec)
{
    FOR_EACH_FIELD(field) {
        if (!field_is(field, flags))
            continue;
        if (sqlite3_column_type(row, column) == SQLITE_NULL) {
            spec_unset(spec, field);
        } else if (job_fields[field].type->storage <= STORED_AS_BOOL) {
            spec_set_number(spec, field, sqlite3_column_double(row, column));
        } else {
            const char *data = db_text(row, column);
            size_t size = (size_t)sqlite3_column_bytes(row, column);
            /* Jobs in a row mostly say the same. */
            if (!spec_has(spec, field) || spec_text_size(spec, field) != size ||
                memcmp(spec_text(spec, field), data, size) != 0)
                spec_set_bytes(spec, field, data, size);
        }
        column++;
    }
}

static void write_select_progress(struct buffer *sql)
{
    buffer_printf(
        sql,
        "SELECT id, uid, state, attempt, retried, due_at, queued_at, memory_floor, started_at,"
        " iif(due_at = at, %d, 0) | (held * %d) | (cancelling * %d) | iif(started_at > 0, %d, 0) | iif(expired, %d, 0)",
        ROW_BY_WALL_CLOCK, ROW_HELD, ROW_INTERRUPTION, ROW_RAN, ROW_EXPIRED);
}

static void write_select_one(struct buffer *sql)
{
    write_select_progress(sql);
    buffer_add_text(sql, ", 0");
    FOR_EACH_FIELD(field)
        if (field_is(field, BY_PRESENCE))
            buffer_printf(sql, " | ((typeof(%s) != 'null') << %d)", field_column(field), field);
    write_fields(sql, FOR_SCHEDULING | FOR_ADMISSION);
    buffer_add_text(sql, " FROM jobs WHERE id = ?");
}

static void write_select_unfinished(struct buffer *sql)
{
    write_select_progress(sql);
    buffer_add_text(sql, ", template, priority FROM jobs WHERE +state" UNFINISHED " ORDER BY id");
}

static void read_progress(sqlite3_stmt *row, struct job_row *job)
{
    job->id = sqlite3_column_int64(row, 0);
    job->uid = (uint32_t)sqlite3_column_int64(row, 1);
    job->state = db_state(row, 2);
    job->attempt = (uint32_t)sqlite3_column_int(row, 3);
    job->retried = (uint32_t)sqlite3_column_int(row, 4);
    job->due_at = db_real(row, 5);
    job->queued_at = db_real(row, 6);
    job->memory_floor = sqlite3_column_double(row, 7);

    job->started_at = db_real(row, 8);

    int flags = sqlite3_column_int(row, 9);
    job->due_by_wall_clock = flags & ROW_BY_WALL_CLOCK;
    job->held = (enum hold)(flags % ROW_INTERRUPTION / ROW_HELD);
    job->interruption = (enum interrupt_cause)(flags / ROW_INTERRUPTION);
    job->ran = flags & ROW_RAN;
    job->has_expired = flags & ROW_EXPIRED;
}

bool row_read(struct db *db, int64_t id, struct job_row *job)
{
    sqlite3_stmt *row = db_prepare_written(db, write_select_one, SQL_VALUES(SQL_INT(id)));
    bool found = db_next(db, row);

    if (found) {
        uint64_t by_presence = (uint64_t)sqlite3_column_int64(row, PROGRESS_COLUMNS);
        read_progress(row, job);
        /* A field that is there only by its presence has no text to free. */
        job->spec.present = (job->spec.present & ~job->by_presence) | by_presence;
        job->by_presence = by_presence;
        read_fields(row, PROGRESS_COLUMNS + 1, FOR_SCHEDULING | FOR_ADMISSION, &job->spec);
    }
    sqlite3_reset(row);
    return found;
}

static int compare_dependencies(const void *left, const void *right)
{
    const struct dependency_row *a = left, *b = right;
    return COMPARE(a->parent, b->parent);
}

/* A parent that is named twice counts once, and must satisfy both namings. */
static void merge_repeats(struct rows *rows, size_t first)
{
    struct dependency_row *all = rows->dependencies;
    size_t kept = first + 1;

    if (rows->dependency_count <= kept)
        return;
    qsort(all + first, rows->dependency_count - first, sizeof(*all), compare_dependencies);
    for (size_t i = kept; i < rows->dependency_count; i++)
        if (all[i].parent != all[kept - 1].parent || all[i].label || all[kept - 1].label)
            all[kept++] = all[i];
        else
            all[kept - 1].accepted &= all[i].accepted;
    rows->dependency_count = kept;
}

static int64_t add_dependencies(struct db *db, int64_t id, int64_t uid, int64_t linked,
                                const char *const lists[], struct rows *rows)
{
    size_t first = rows->dependency_count;
    int64_t bad_parent = 0;

    for (size_t i = 0; i < ARRAY_SIZE(dependency_kinds); i++) {
        if (!lists[i] || !*lists[i])
            continue;
        sqlite3_stmt *row = db_query(
            db,
            "SELECT value, coalesce((SELECT state FROM undone_ends WHERE job = value AND number > ?2 ORDER BY number),"
            " state, (SELECT state FROM deleted_parents d WHERE d.id = value),"
            " (SELECT state FROM expired WHERE first_id = value), " SUCCEEDED "),"
            " coalesce(uid, (SELECT uid FROM expired WHERE first_id = value), -1)"
            " FROM json_each(?1) LEFT JOIN jobs ON jobs.id = value WHERE type != 'object'"
            " UNION ALL SELECT json_extract(value, '$.last_id'), 0, json_extract(value, '$.label') FROM json_each(?1) WHERE type = 'object'",
            SQL_TEXT(lists[i]), SQL_INT(linked));
        while (db_next(db, row)) {
            bool is_label = sqlite3_column_type(row, 2) == SQLITE_TEXT;
            struct dependency_row found = {id, sqlite3_column_int64(row, 0), db_state(row, 1),
                                           dependency_kinds[i].accepted,
                                           is_label ? xstrdup(db_text(row, 2)) : NULL};
            if (!bad_parent &&
                (found.parent >= id || (!is_label && sqlite3_column_int64(row, 2) != uid)))
                bad_parent = found.parent;
            if (!(found.accepted & 1U << found.parent_state))
                *APPEND(rows->dependencies, rows->dependency_count) = found;
        }
    }
    merge_repeats(rows, first);
    return bad_parent;
}

int64_t rows_add_new_dependencies(struct db *db, int64_t id, uint32_t uid, const struct spec *spec,
                                  struct rows *rows)
{
    const char *lists[ARRAY_SIZE(dependency_kinds)];

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        lists[i] = spec_text(spec, dependency_kinds[i].field);
    return add_dependencies(db, id, uid, INT64_MAX, lists, rows);
}

static void add_stored_dependencies(struct db *db, sqlite3_stmt *row, struct rows *rows)
{
    while (db_next(db, row))
        add_dependencies(db, sqlite3_column_int64(row, 0), 0, sqlite3_column_int64(row, 1),
                         (const char *const[]){db_text(row, 2), db_text(row, 3), db_text(row, 4)},
                         rows);
}

#define PREDECESSORS                                                                                                            \
    "SELECT new.id, old.id, old.state FROM jobs AS old INDEXED BY replaced_jobs CROSS JOIN jobs AS new INDEXED BY jobs_by_item" \
    " WHERE old.replaced IS NOT NULL AND old.finished_at IS NULL AND new.replaced IS NULL"                                      \
    " AND new.uid = old.uid AND new.batch = old.batch AND new.item = old.item"

static void add_predecessors(struct db *db, sqlite3_stmt *row, struct rows *rows)
{
    while (db_next(db, row))
        *APPEND(rows->dependencies, rows->dependency_count) =
            (struct dependency_row){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                    db_state(row, 2), STATES_FINISHED, NULL};
}

void rows_add_predecessors(struct db *db, int64_t id, struct rows *rows)
{
    add_predecessors(
        db,
        db_query(
            db,
            PREDECESSORS
            " AND (old.uid, old.batch, old.item) = (SELECT uid, batch, item FROM jobs WHERE id = ?)",
            SQL_INT(id)),
        rows);
}

void rows_add_job(struct db *db, int64_t id, struct rows *rows)
{
    struct job_row job = {0};

    if (row_read(db, id, &job))
        *APPEND(rows->jobs, rows->job_count) = job;
    add_stored_dependencies(
        db, db_query(db, "SELECT " DEPENDENCY_COLUMNS " FROM jobs WHERE id = ?", SQL_INT(id)),
        rows);
    rows_add_predecessors(db, id, rows);
}

/* Whether it has the texts that the daemon takes for granted. SQLite's check does not look. */
static bool is_whole(const struct spec *spec)
{
    AUTO_JSON json_t *labels = spec_json(spec, FIELD_LABELS);
    bool whole = spec_has(spec, FIELD_POOL) && *spec_text(spec, FIELD_POOL);

    for (size_t i = 0; i < json_array_size(labels); i++)
        whole = whole && json_is_string(json_array_get(labels, i));
    return whole;
}

bool rows_walk_unfinished(struct db *db, void (*take)(void *data, const struct job_row *row),
                          void *data, struct rows *rows)
{
    sqlite3_stmt *row = db_prepare_written(db, write_select_unfinished, SQL_VALUES());
    AUTO_FREE struct {
        int64_t template;
        struct job_row job;
    } *known = xcalloc(TEMPLATES_KEPT, sizeof(*known));
    bool sound = true;

    for (int64_t last = 0; db_next(db, row);) {
        int64_t template = sqlite3_column_int64(row, PROGRESS_COLUMNS);
        size_t slot = (size_t) template % TEMPLATES_KEPT;
        struct job_row *job = &known[slot].job;
        read_progress(row, job);
        bool is_known = template && known[slot].template == template;
        sound =
            job->id > last && (is_known || (row_read(db, job->id, job) && is_whole(&job->spec)));
        if (!sound)
            break;
        last = job->id;
        known[slot].template = template;
        spec_set_number(&job->spec, FIELD_PRIORITY,
                        sqlite3_column_double(row, PROGRESS_COLUMNS + 1));
        take(data, job);
    }
    sqlite3_reset(row);
    for (size_t i = 0; i < TEMPLATES_KEPT; i++)
        spec_free(&known[i].job.spec);
    add_stored_dependencies(
        db, db_query(db, "SELECT " DEPENDENCY_COLUMNS " FROM jobs WHERE state = " WAITING), rows);
    add_predecessors(db, db_query(db, PREDECESSORS), rows);
    return sound;
}

void rows_free(struct rows *rows)
{
    for (size_t i = 0; i < rows->job_count; i++)
        spec_free(&rows->jobs[i].spec);
    for (size_t i = 0; i < rows->dependency_count; i++)
        free(rows->dependencies[i].label);
    free(rows->jobs);
    free(rows->dependencies);
    *rows = (struct rows){0};
}

static void write_select_launch(struct buffer *sql)
{
    buffer_add_text(sql, "SELECT uid, gid");
    write_fields(sql, FOR_LAUNCH);
    buffer_add_text(sql, " FROM jobs WHERE id = ?");
}

static void write_select_for_hooks(struct buffer *sql)
{
    buffer_add_text(sql, "SELECT uid, gid");
    write_fields(sql, FOR_HOOKS);
    buffer_add_text(sql, " FROM jobs WHERE id = ?");
}

static bool read_launch(struct db *db, int64_t id, unsigned fields, struct launch *launch)
{
    sqlite3_stmt *row =
        db_prepare_written(db, fields == FOR_HOOKS ? write_select_for_hooks : write_select_launch,
                           SQL_VALUES(SQL_INT(id)));
    bool found = db_next(db, row);

    if (found) {
        launch->uid = (uint32_t)sqlite3_column_int64(row, 0);
        launch->gid = (uint32_t)sqlite3_column_int64(row, 1);
        read_fields(row, 2, fields, &launch->spec);
    }
    sqlite3_reset(row);
    return found;
}

bool launch_read(struct db *db, int64_t id, struct launch *launch)
{
    return read_launch(db, id, FOR_LAUNCH, launch);
}

bool launch_read_for_hooks(struct db *db, int64_t id, struct launch *launch)
{
    return read_launch(db, id, FOR_HOOKS, launch);
}

int store_read_launch(struct store *store, int64_t id, struct launch *launch, char **why)
{
    struct db *db = store_borrow(store);
    bool found = read_launch(db, id, FOR_LAUNCH, launch);
    int r = db_check(db, why);
    store_return(store, db);
    if (r < 0)
        return explain(why, r, "cannot read a job from the store: %s", *why);
    return found ? 0 : explain(why, -ENOENT, "its record is missing from the store");
}
