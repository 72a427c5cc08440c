#include "store/changes.h"

#include <math.h>

#include "store/batches.h"
#include "store/expired.h"
#include "store/files.h"
#include "store/items.h"
#include "store/ledger.h"
#include "store/parts.h"
#include "store/records.h"
#include "wire/digest.h"

/* A row's cost beside its texts, with its indexes. */
#define ROW_OVERHEAD 200
#define STEPS_BYTES_MAX 32768
/* The store shrinks once so many pages, and an eighth of all, are unused; and by so many a step. */
#define SHRINK_PAGES 512

struct outcome outcome_plain(enum job_state state, char *error)
{
    return (struct outcome){
        .state = state,
        .started_at = NAN,
        .finished_at = clock_seconds(CLOCK_REALTIME),
        .exit_code = -1,
        .signal = -1,
        .cpu_user = NAN,
        .cpu_system = NAN,
        .max_rss = -1,
        .error = error,
    };
}

void outcome_free(struct outcome *outcome)
{
    free(TAKE(outcome->error));
    free(TAKE(outcome->result));
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        free(TAKE(outcome->files[stream]));
}

static const char *const new_job_columns[] = {
    "id",          "uid",   "gid",        "state",    "held", "submitted_at", "due_at", "queued_at",
    "finished_at", "error", "input_size", "template", "item", "number",       "call",
};

static void write_insert(struct buffer *sql)
{
    size_t count = ARRAY_SIZE(new_job_columns);

    for (size_t i = 0; i < count; i++)
        buffer_printf(sql, "%s%s", i ? ", " : "INSERT OR FAIL INTO jobs (", new_job_columns[i]);
    FOR_EACH_FIELD(field)
        if (!field_is(field, NOT_STORED)) {
            buffer_printf(sql, ", %s", field_column(field));
            count++;
        }
    for (size_t i = 0; i < count; i++)
        buffer_add_text(sql, i ? ", ?" : ") VALUES (?");
    buffer_add_text(sql, ")");
}

/* The job reads its dependencies now, so ends that have been undone before are nothing to it. */
static void relink(struct db *db, int64_t id)
{
    db_run(db,
           "UPDATE jobs SET linked = (SELECT ifnull(max(number), 0) FROM undone_ends)"
           " WHERE id = ? AND coalesce(after, after_any, after_failure) IS NOT NULL",
           SQL_INT(id));
}

void change_insert(struct db *db, const struct new_job *job)
{
    bool discarded = job->state == JOB_DISCARDED;
    struct item item = job->item ? *job->item : (struct item){0};
    size_t size = ROW_OVERHEAD, count = ARRAY_SIZE(new_job_columns);

    FOR_EACH_FIELD_OF(field, job->spec)
        size += parts_size(job->spec, field);
    parts_charge(db, job->uid, size, discarded, !discarded);

    struct bound values[ARRAY_SIZE(new_job_columns) + FIELD_COUNT + 1] = {
        SQL_INT(job->id),
        SQL_INT(job->uid),
        SQL_INT(job->gid),
        SQL_INT(job->state),
        SQL_INT(spec_number(job->spec, FIELD_HOLD) > 0),
        SQL_REAL(job->submitted_at),
        SQL_REAL(job->due_at),
        SQL_REAL(job->state == JOB_QUEUED ? job->submitted_at : NAN),
        SQL_REAL(discarded ? job->submitted_at : NAN),
        SQL_TEXT(discarded ? "the queue was full" : NULL),
        SQL_INT((int64_t)size),
        SQL_INT_IF(job->template, job->template),
        SQL_TEXT(item.name),
        SQL_INT_IF(item.number, item.number),
        SQL_INT_IF(item.call, item.call),
    };
    FOR_EACH_FIELD(field)
        if (!field_is(field, NOT_STORED))
            values[count++] = parts_bind(db, job->uid, job->spec, field);
    db_finish(db, db_prepare_written(db, write_insert, values));
    parts_add_labels(db, job->id, spec_text(job->spec, FIELD_LABELS));
    if (spec_dependency_count(job->spec) > 0)
        relink(db, job->id);
}

static bool is_replaced(const struct spec *spec, enum field field)
{
    bool replaced = spec_has(spec, field);
    FOR_EACH_FIELD_OF(other, spec)
        replaced = replaced || field_excludes(other, field);
    return replaced;
}

/* The user is charged for each new text in place of the old. */
void change_edit(struct db *db, int64_t id, uint32_t uid, const struct spec *spec, double due_at)
{
    struct blobs before = parts_blobs(db, id);
    struct bound values[FIELD_COUNT + 3] = {SQL_INT(id), SQL_REAL(due_at)};
    size_t count = 2;
    AUTO_BUFFER struct buffer sql = {0};
    AUTO_BUFFER struct buffer growth = {0};

    if (spec_has(spec, FIELD_LABELS))
        parts_remove_labels(db, id);
    buffer_add_text(&sql, "UPDATE jobs SET template = NULL, due_at = ifnull(?2, due_at)");
    if (spec_count(spec, IN_DIGEST) > 0)
        buffer_add_text(&sql, ", edited = state" FINISHED);
    FOR_EACH_FIELD(field) {
        enum storage storage = job_fields[field].type->storage;
        if (!is_replaced(spec, field))
            continue;
        values[count++] = parts_bind(db, uid, spec, field);
        if (field_is(field, ADDS_UP)) {
            buffer_printf(&sql, ", %s = json_patch(ifnull(%s, '{}'), ?%zu)", field_column(field),
                          field_column(field), count);
            buffer_printf(&growth,
                          " + length(json_patch(ifnull(%s, '{}'), ?%zu)) - ifnull(length(%s), 0)",
                          field_column(field), count, field_column(field));
            continue;
        }
        buffer_printf(&sql, ", %s = ?%zu", field_column(field), count);
        if (storage == STORED_AS_TEXT || storage == STORED_AS_JSON)
            buffer_printf(&growth, " + %zu - ifnull(length(CAST(%s AS BLOB)), 0)",
                          parts_size(spec, field), field_column(field));
    }
    buffer_printf(&sql, ", input_size = input_size%s WHERE id = ?1", buffer_text(&growth));
    sqlite3_stmt *update = db_prepare_once(db, sql.data, values);
    db_finish(db, update);
    sqlite3_finalize(update);
    parts_drop_blobs(db, &before);
    parts_add_labels(db, id, spec_text(spec, FIELD_LABELS));
    if (!(spec->present & DEPENDENCY_FIELDS))
        return;
    relink(db, id);
    db_run(db,
           "UPDATE jobs SET state = " WAITING ", queued_at = NULL WHERE id = ? AND state = " QUEUED,
           SQL_INT(id));
}

void change_digest(struct db *db, int64_t id)
{
    struct launch job = {0};

    if (launch_read(db, id, &job))
        db_run(db, "UPDATE jobs SET digest = ? WHERE id = ?",
               SQL_INT((int64_t)digest_of(&job.spec)), SQL_INT(id));
    spec_free(&job.spec);
}

void change_progress(struct db *db, int64_t id, const struct progress *progress)
{
    db_run(db,
           "UPDATE jobs SET state = ?2, held = ?3, cancelling = ?4, queued_at = ?5,"
           " started_at = iif(?2 = " RUNNING ", ifnull(?6, started_at), NULL),"
           " holding = iif(?2 = " RUNNING ", ifnull(?7, holding), NULL),"
           " due_at = iif(?2 = " WAITING ", due_at, NULL) WHERE id = ?1 AND state" UNFINISHED,
           SQL_INT(id), SQL_INT(progress->state), SQL_INT(progress->held),
           SQL_INT(progress->interruption), SQL_REAL(progress->queued_at),
           SQL_REAL(progress->started_at), SQL_TEXT(progress->holding));
}

/* The first values of the statement below. */
#define FINISH_VALUES 7

/*
 * Any failure rolls the whole transaction back. With OR FAIL, and no function that could fail,
 * SQLite saves itself copying each page to undo this statement alone.
 */
static void write_finish(struct buffer *sql)
{
    const struct outcome *o = &(struct outcome){0};
    int count = FINISH_VALUES;

    buffer_add_text(
        sql,
        "UPDATE OR FAIL jobs SET state = ?2, finished_at = ?5, started_at = iif(?3, coalesce(?4, started_at, ?5), NULL),"
        " output_size = output_size + ?6, input_size = input_size + ?7");
#define ATTEMPT(column, unset, json, value)                                                        \
    if ((value).type)                                                                              \
        buffer_printf(sql, ", " column " = ?%d", ++count);
#include "store/attempts.def"
    buffer_add_text(sql, " WHERE id = ?1 AND state" UNFINISHED);
}

bool change_finish(struct db *db, int64_t id, const struct outcome *o)
{
    const char *text = o->error ? o->error : o->result;
    struct bound values[FINISH_VALUES + 32] = {
        SQL_INT(id),
        SQL_INT(o->state),
        SQL_INT(o->ran),
        SQL_REAL(o->started_at),
        SQL_REAL(o->finished_at),
        SQL_INT(o->bytes[STREAM_STDOUT] + o->bytes[STREAM_STDERR] + o->kept_beyond_bytes),
        SQL_INT(text ? (int64_t)strlen(text) : 0)};
    size_t count = FINISH_VALUES;

#define ATTEMPT(column, unset, json, value)                                                        \
    if ((value).type)                                                                              \
        values[count++] = (value);
#include "store/attempts.def"
    db_finish(db, db_prepare_written(db, write_finish, values));

    bool changed = sqlite3_changes(db_handle(db)) > 0;
    if (changed && o->ran)
        ledger_enter(db, id);
    return changed;
}

void change_reopen(struct db *db, int64_t id, const struct reopening *how)
{
    AUTO_BUFFER struct buffer attempt = {0};
    bool ran = record_add_attempt(db, id, &attempt);
    static const char reopen[] =
        "UPDATE jobs SET state = " WAITING
        ", attempt = attempt + ?2, retried = ?3, due_at = ?4, requeued = ?9, frozen = NULL, edited = NULL,"
        " preempted = ifnull(preempted, 0) + ?8, cancelling = 0, queued_at = ?7, started_at = NULL, finished_at = NULL, holding = NULL,"
        " gpu_read_at = NULL, output_deleted = 0, input_size = input_size + ?5, memory_floor = iif(?6 > 0, ?6, memory_floor)"
#define ATTEMPT(column, unset, json, value) ", " column " = " unset
#include "store/attempts.def"
        " WHERE id = ?1";
    if (ran)
        db_run(db, "INSERT OR REPLACE INTO attempts SELECT id, attempt, ? FROM jobs WHERE id = ?",
               SQL_TEXT(attempt.data), SQL_INT(id));
    db_run(db, reopen, SQL_INT(id), SQL_INT(ran), SQL_INT(how->retried), SQL_REAL(how->due_at),
           SQL_INT(ran ? ROW_OVERHEAD : 0), SQL_REAL(how->memory_floor), SQL_REAL(how->queued_at),
           SQL_INT(how->preempted), SQL_INT(how->requeued));
    if (how->ends_expedite)
        db_run(db, "UPDATE jobs SET expedited = NULL, template = NULL WHERE id = ?", SQL_INT(id));
}

void change_end_hook(struct db *db, int64_t id)
{
    db_run(db, "UPDATE jobs SET subject = NULL WHERE id = ?", SQL_INT(id));
}

void change_retry(struct db *db, int64_t id, double due_at, bool by_admin)
{
    db_run(db,
           "INSERT INTO undone_ends SELECT NULL, id, state FROM jobs WHERE id = ?"
           " AND EXISTS (SELECT 1 FROM jobs WHERE linked IS NOT NULL AND finished_at IS NULL)",
           SQL_INT(id));
    change_reopen(db, id, &(struct reopening){due_at, .queued_at = NAN});
    db_run(
        db,
        "UPDATE jobs SET held = 0, acted_by = NULL, act = NULL WHERE id = ? AND (? OR held != ?)",
        SQL_INT(id), SQL_INT(by_admin), SQL_INT(HELD_BY_ADMIN));
    relink(db, id);
}

#define NOTE_ACT "UPDATE jobs SET acted_by = ?2, act = ?3 WHERE id = ?1"

void change_act(struct db *db, int64_t id, uint32_t actor, const char *act)
{
    db_run(db, NOTE_ACT, SQL_INT(id), SQL_INT(actor), SQL_TEXT(act));
}

void change_queue_act(struct store *store, int64_t id, uint32_t actor, const char *act)
{
    store_run(store, WRITE_LAZY, NOTE_ACT, SQL_INT(id), SQL_INT(actor), SQL_TEXT(act));
}

void change_queue_gpu_load(struct store *store, int64_t id, double busy, int64_t memory)
{
    store_run(
        store, WRITE_LAZY,
        "UPDATE jobs SET gpu_busy = round(?2), gpu_memory_used = ?3, gpu_read_at = ?4, gpu_busy_mean = coalesce("
        "  (gpu_busy_mean * (gpu_read_at - started_at) + ?2 * (?4 - gpu_read_at)) / (?4 - started_at), ?2, gpu_busy_mean)"
        " WHERE id = ?1 AND state = " RUNNING,
        SQL_INT(id), SQL_REAL(busy), SQL_INT_IF(memory >= 0, memory),
        SQL_REAL(clock_seconds(CLOCK_REALTIME)));
}

void change_queue_holding(struct store *store, int64_t id, const char *holding)
{
    store_run(store, WRITE_LAZY,
              "UPDATE jobs SET holding = ifnull(holding, ?2) WHERE id = ?1 AND state" UNFINISHED,
              SQL_INT(id), SQL_TEXT(holding));
}

void change_queue_held(struct store *store, int64_t id, enum hold held)
{
    store_run(store, WRITE_LAZY, "UPDATE jobs SET held = ?2 WHERE id = ?1", SQL_INT(id),
              SQL_INT(held));
}

void change_queue_progress(struct store *store, int64_t id, const char *json)
{
    store_run(store, WRITE_LAZY, "UPDATE jobs SET progress = ?2 WHERE id = ?1", SQL_INT(id),
              SQL_TEXT(json));
}

void change_queue_step(struct store *store, int64_t id, int64_t number, const char *json)
{
    store_run(
        store, WRITE_LAZY,
        "UPDATE jobs SET steps = json_set(ifnull(steps, '{}'), '$.\"' || ?2 || '\"', json(?3)) WHERE id = ?1 AND ifnull(length(steps), 0) <"
        " iif(json_type(steps, '$.\"' || ?2 || '\"') IS NULL, 1, 2) * ?4",
        SQL_INT(id), SQL_INT(number), SQL_TEXT(json), SQL_INT(STEPS_BYTES_MAX));
}

void change_queue_frozen(struct store *store, int64_t id, bool frozen)
{
    store_run(store, WRITE_LAZY, "UPDATE jobs SET frozen = ?2 WHERE id = ?1", SQL_INT(id),
              SQL_INT(frozen));
}

/* A job's result outlasts its output. */
static void save_last_line(struct db *db, const struct directories *directories, int64_t id)
{
    AUTO_BUFFER struct buffer line = {0};
    uint32_t attempt = (uint32_t)db_run(
        db,
        "SELECT attempt FROM jobs WHERE id = ? AND state" FINISHED " AND batch IS NOT NULL"
        " AND NOT output_deleted AND NOT truncated AND output_size > 0",
        SQL_INT(id));

    if (!attempt || output_is_cut(db, directories->output, id, attempt, STREAM_STDOUT))
        return;
    output_last_line(directories->output, id, attempt, STREAM_STDOUT, &line);

    AUTO_JSON json_t *value = json_from_bytes(buffer_text(&line), line.size);
    AUTO_FREE char *text = json_printed(value);
    db_run(db, "UPDATE jobs SET last_line = ?2, input_size = input_size + length(?2) WHERE id = ?1",
           SQL_INT(id), SQL_TEXT(text));
}

/* Leaves only the record of a job that has a batch, or a key that is still to last. Tells whether
 * it did. */
static bool expire(struct db *db, const struct directories *directories, int64_t id,
                   double keep_finished)
{
    if (!db_run(
            db,
            "SELECT 1 FROM jobs WHERE id = ? AND digest IS NOT NULL AND NOT ifnull(transient, 0) AND expired IS NULL"
            " AND replaced IS NULL AND (batch IS NOT NULL OR (key IS NOT NULL AND finished_at >= ?))",
            SQL_INT(id), SQL_REAL(clock_seconds(CLOCK_REALTIME) - keep_finished)))
        return false;
    save_last_line(db, directories, id);
    db_run(
        db,
        "UPDATE jobs SET expired = 1, env = NULL, stdin = NULL, set_env = NULL, payload = NULL,"
        " input_size = input_size - ifnull(length(payload), 0) - ifnull(length(set_env), 0),"
        " output_deleted = output_deleted OR output_size > 0, output_size = 0, deleted_attempts = attempt WHERE id = ?",
        SQL_INT(id));
    return true;
}

/* The files go first: a crash between the two steps must not leave files that nothing names. */
bool change_delete(struct db *db, const struct directories *directories, int64_t id,
                   double keep_finished)
{
    int64_t attempts =
        db_run(db,
               "SELECT 1 + iif(output_size, attempt, 0) FROM jobs WHERE id = ? AND state" FINISHED,
               SQL_INT(id)) -
        1;
    if (attempts < 0)
        return false;

    struct blobs blobs = parts_blobs(db, id);
    bool keeps_record = !isnan(keep_finished) && expire(db, directories, id, keep_finished);
    output_discard(directories, id, (uint32_t)attempts);
    if (keeps_record) {
        parts_drop_blobs(db, &blobs);
        return true;
    }
    if (isnan(keep_finished))
        batches_note_cleaned(db, id);
    else
        expired_add(db, id, keep_finished);
    db_run(
        db,
        "UPDATE batch_hooks SET deleted = json_set(deleted, path, 1 + ifnull(json_extract(deleted, path), 0))"
        " FROM (SELECT uid AS owner, value, '$.' || state AS path FROM jobs, json_each(labels) WHERE jobs.id = ?)"
        " WHERE uid = owner AND label = value",
        SQL_INT(id));
    parts_remove_labels(db, id);
    db_run(db, "DELETE FROM jobs WHERE id = ?", SQL_INT(id));
    parts_drop_blobs(db, &blobs);
    return true;
}

void change_delete_output(struct db *db, const struct directories *directories, int64_t id)
{
    save_last_line(db, directories, id);

    int64_t attempts = db_run(db,
                              "UPDATE jobs SET output_size = 0, output_deleted = state" FINISHED
                              ", deleted_attempts = attempt - (state" UNFINISHED ")"
                              " WHERE id = ? RETURNING deleted_attempts",
                              SQL_INT(id));
    output_discard(directories, id, (uint32_t)attempts);
}

void change_forget_unused(struct db *db)
{
    db_run(
        db,
        "DELETE FROM batch_hooks AS b WHERE fired AND NOT EXISTS"
        " (SELECT 1 FROM labels CROSS JOIN jobs ON id = job WHERE label = b.label AND uid = b.uid)");
    expired_trim(db);
    batches_trim(db);
    db_run(
        db,
        "DELETE FROM deleted_parents AS d WHERE NOT EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_with_parents"
        " WHERE ifnull(after, after_failure) IS NOT NULL AND jobs.id > d.id AND jobs.id <= d.last_dependent)");
    db_run(db, "DELETE FROM undone_ends WHERE number < ifnull((SELECT min(linked) FROM jobs"
               " WHERE linked IS NOT NULL AND finished_at IS NULL), 1 << 62)");
}

bool change_shrink(struct db *db, bool begun)
{
    int64_t unused = db_run(db, "PRAGMA freelist_count");
    AUTO_FREE char *step = xasprintf("PRAGMA incremental_vacuum(%d)", SHRINK_PAGES);

    if (!begun && (unused < SHRINK_PAGES || unused < db_run(db, "PRAGMA page_count") / 8))
        return false;
    db_script(db, step);
    return db_run(db, "PRAGMA freelist_count") < unused;
}

void change_start(struct db *db, const char *boot_id, int64_t last_id, double spared_until)
{
    db_run(db, "DELETE FROM spared WHERE until < ?", SQL_REAL(clock_seconds(CLOCK_REALTIME)));
    db_run(
        db,
        "INSERT INTO spared SELECT watched_from, ?1, ?2 FROM meta WHERE watched_from <= ?1 AND boot_id = ?3",
        SQL_INT(last_id), SQL_REAL(spared_until), SQL_TEXT(boot_id));
    db_run(db, "UPDATE meta SET boot_id = ?, watched_from = ? + 1", SQL_TEXT(boot_id),
           SQL_INT(last_id));
}
