#include "store/changes.h"

#include <math.h>

#include "store/files.h"
#include "store/parts.h"
#include "store/records.h"

/* A row's cost beside its texts, with its indexes. */
#define ROW_OVERHEAD 200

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
}

static bool has_needs(const struct spec *spec)
{
    return spec_has(spec, FIELD_AFTER) || spec_has(spec, FIELD_AFTER_ANY);
}

int64_t change_bad_parent(struct db *db, const struct spec *spec, uint32_t uid, int64_t id)
{
    if (!has_needs(spec))
        return 0;
    return db_run(db,
                  "SELECT value FROM (SELECT value FROM json_each(?1) UNION ALL"
                  "  SELECT value FROM json_each(?2)) WHERE value >= ?4 OR NOT EXISTS"
                  "  (SELECT 1 FROM jobs WHERE jobs.id = value AND uid = ?3) LIMIT 1",
                  SQL_TEXT(spec_text(spec, FIELD_AFTER)),
                  SQL_TEXT(spec_text(spec, FIELD_AFTER_ANY)), SQL_INT(uid), SQL_INT(id));
}

int64_t change_stored_input(struct db *db, uint32_t uid)
{
    return db_run(db, "SELECT input FROM usage WHERE uid = ?", SQL_INT(uid));
}

void change_insert(struct db *db, const struct new_job *job)
{
    bool discarded = job->state == JOB_DISCARDED;
    struct bound values[FIELD_COLUMNS + 12] = {0};
    size_t size = ROW_OVERHEAD + parts_bind(db, job->uid, job->spec, values);
    const struct bound rest[] = {
        SQL_INT(job->id),
        SQL_INT(job->uid),
        SQL_INT(job->gid),
        SQL_INT(job->state),
        SQL_INT(spec_number(job->spec, FIELD_HOLD) > 0),
        SQL_INT((int64_t)size),
        SQL_REAL(job->submitted_at),
        SQL_REAL(job->due_at),
        SQL_REAL(job->state == JOB_QUEUED ? job->submitted_at : NAN),
        SQL_REAL(discarded ? job->submitted_at : NAN),
        SQL_TEXT(discarded ? "the queue was full" : NULL),
    };
    memcpy(values + FIELD_COLUMNS, rest, sizeof(rest));
    db_finish(db, db_prepare(db,
                             "INSERT INTO jobs (" SPEC_COLUMNS ", id, uid, gid, state, held,"
                             " input_size, submitted_at, due_at, queued_at, finished_at, error)"
                             " VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,"
                             " ?,?,?,?,?,?,?,?,?,?,?)",
                             values));
    parts_charge(db, job->uid, size, discarded);
    parts_add_labels(db, job->id, job->spec);
    parts_add_needs(db, job->id, job->spec);
}

struct held_files {
    bool found;
    uint32_t attempts; /* 0 if no attempt left output */
    int64_t blobs[PARTS_BLOBS];
};

static struct held_files held_files(struct db *db, int64_t id, bool only_finished)
{
    struct held_files held = {0};
    sqlite3_stmt *row = db_query(db,
                                 "SELECT iif(output_size, attempt, 0), env, stdin FROM jobs"
                                 " WHERE id = ? AND (state > 2 OR NOT ?)",
                                 SQL_INT(id), SQL_INT(only_finished));
    while (db_next(db, row))
        held = (struct held_files){true,
                                   (uint32_t)sqlite3_column_int(row, 0),
                                   {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2)}};
    return held;
}

void change_edit(struct db *db, const struct job_row *job, const struct spec *spec, double due_at)
{
    struct held_files before = held_files(db, job->id, false);
    struct bound values[FIELD_COLUMNS + 4] = {0};
    size_t size = parts_bind(db, job->uid, spec, values);
    values[FIELD_COLUMNS] = SQL_INT(job->id);
    values[FIELD_COLUMNS + 1] = SQL_REAL(due_at);
    values[FIELD_COLUMNS + 2] = SQL_INT((int64_t)size);

    if (spec_has(spec, FIELD_LABELS))
        parts_remove_labels(db, job->id);
    /* A new command replaces the old of any kind, and so does a new due time. */
    db_finish(db, db_prepare(db,
                             "UPDATE jobs SET"
                             " argv = iif(coalesce(?1, ?2, ?3) IS NULL, argv, ?1),"
                             " command = iif(coalesce(?1, ?2, ?3) IS NULL, command, ?2),"
                             " payload = iif(coalesce(?1, ?2, ?3) IS NULL, payload, ?3),"
                             " pool = ifnull(?4, pool), cwd = ifnull(?5, cwd),"
                             " env = ifnull(?6, env), stdin = ifnull(?7, stdin),"
                             " umask = ifnull(?8, umask), name = ifnull(?9, name),"
                             " labels = ifnull(?10, labels), timeout = ifnull(?11, timeout),"
                             " priority = ifnull(?12, priority),"
                             " delay = iif(?22 IS NULL, delay, ?13),"
                             " at = iif(?22 IS NULL, at, ?14), due_at = ifnull(?22, due_at),"
                             " after = ifnull(?15, after), after_any = ifnull(?16, after_any),"
                             " retries = ifnull(?17, retries),"
                             " retry_delay = ifnull(?18, retry_delay),"
                             " input_size = input_size + ?23 WHERE id = ?21",
                             values));
    parts_drop_blobs(db, before.blobs);
    parts_add_labels(db, job->id, spec);
    if (has_needs(spec))
        db_run(db,
               "DELETE FROM needs WHERE job = ?1 AND parent NOT IN"
               " (SELECT value FROM jobs, json_each(after) WHERE jobs.id = ?1 UNION ALL"
               "  SELECT value FROM jobs, json_each(after_any) WHERE jobs.id = ?1)",
               SQL_INT(job->id));
    if (spec_has(spec, FIELD_AFTER))
        db_run(db, "UPDATE needs SET strict = 0 WHERE job = ?", SQL_INT(job->id));
    parts_add_needs(db, job->id, spec);
}

void change_progress(struct db *db, int64_t id, const struct progress *progress)
{
    db_run(db,
           "UPDATE jobs SET state = ?2, held = ?3, cancelling = ?4, queued_at = ?5,"
           " started_at = iif(?2 = 2, ifnull(?6, started_at), NULL),"
           " due_at = iif(?2 = 0, due_at, NULL) WHERE id = ?1",
           SQL_INT(id), SQL_INT(progress->state), SQL_INT(progress->held),
           SQL_INT(progress->cancelling), SQL_REAL(progress->queued_at),
           SQL_REAL(progress->started_at));
}

void change_finish(struct db *db, int64_t id, const struct outcome *o)
{
    db_run(db,
           "UPDATE jobs SET state = ?2, finished_at = ?5,"
           " started_at = iif(?3, coalesce(?4, started_at, ?5), NULL), exit_code = ?6, signal = ?7,"
           " cpu_user = ?8, cpu_system = ?9, max_rss = ?10, stdout_bytes = ?11, stderr_bytes = ?12,"
           " output_size = output_size + ?11 + ?12, truncated = ?13, error = ?14, result = ?15,"
           " input_size = input_size + ifnull(length(CAST(ifnull(?14, ?15) AS BLOB)), 0)"
           " WHERE id = ?1",
           SQL_INT(id), SQL_INT(o->state), SQL_INT(o->ran), SQL_REAL(o->started_at),
           SQL_REAL(o->finished_at), SQL_INT_IF(o->exit_code >= 0, o->exit_code),
           SQL_INT_IF(o->signal > 0, o->signal), SQL_REAL(o->cpu_user), SQL_REAL(o->cpu_system),
           SQL_INT_IF(o->max_rss >= 0, o->max_rss), SQL_INT(o->bytes[STREAM_STDOUT]),
           SQL_INT(o->bytes[STREAM_STDERR]), SQL_INT(o->truncated), SQL_TEXT(o->error),
           SQL_TEXT(o->result));
}

void change_reopen(struct db *db, int64_t id, uint32_t retried, double due_at)
{
    AUTO_BUFFER struct buffer attempt = {0};
    bool ran = record_add_attempt(db, id, &attempt);
    if (ran)
        db_run(db, "INSERT OR REPLACE INTO attempts SELECT id, attempt, ? FROM jobs WHERE id = ?",
               SQL_TEXT(attempt.data), SQL_INT(id));
    db_run(db,
           "UPDATE jobs SET state = 0, attempt = attempt + ?2, retried = ?3, due_at = ?4, held = 0,"
           " cancelling = 0, queued_at = NULL, started_at = NULL, finished_at = NULL,"
           " exit_code = NULL, signal = NULL, cpu_user = NULL, cpu_system = NULL, max_rss = NULL,"
           " stdout_bytes = NULL, stderr_bytes = NULL, truncated = 0, output_deleted = 0,"
           " error = NULL, result = NULL, input_size = input_size + ?5 WHERE id = ?1",
           SQL_INT(id), SQL_INT(ran), SQL_INT(retried), SQL_REAL(due_at),
           SQL_INT(ran ? ROW_OVERHEAD : 0));
}

/* A job that was skipped keeps the due time that it had. */
void change_reopen_skipped(struct db *db, int64_t id, int64_t **ids, size_t *count)
{
    for (size_t next = *count;; id = (*ids)[next++]) {
        size_t first = *count;
        sqlite3_stmt *row = db_query(db,
                                     "SELECT job FROM needs WHERE parent = ? AND strict"
                                     " AND (SELECT state FROM jobs WHERE id = job) = ?",
                                     SQL_INT(id), SQL_INT(JOB_SKIPPED));
        while (db_next(db, row))
            *APPEND(*ids, *count) = sqlite3_column_int64(row, 0);
        for (size_t i = first; i < *count; i++)
            db_run(db,
                   "UPDATE jobs SET state = 0, finished_at = NULL, stdout_bytes = NULL,"
                   " stderr_bytes = NULL, error = NULL WHERE id = ?",
                   SQL_INT((*ids)[i]));
        if (next == *count)
            return;
    }
}

/* The files go first: a crash between the two steps must not leave files that nothing names. */
bool change_delete(struct db *db, const struct directories *directories, int64_t id)
{
    struct held_files held = held_files(db, id, true);
    if (!held.found)
        return false;
    output_discard(directories, id, held.attempts);
    parts_remove_labels(db, id);
    db_run(db, "DELETE FROM jobs WHERE id = ?", SQL_INT(id));
    parts_drop_blobs(db, held.blobs);
    return true;
}

bool change_delete_output(struct db *db, const struct directories *directories, int64_t id)
{
    struct held_files held = held_files(db, id, true);
    if (!held.found)
        return false;
    output_discard(directories, id, held.attempts);
    db_run(db, "UPDATE jobs SET output_size = 0, output_deleted = 1 WHERE id = ?", SQL_INT(id));
    return true;
}

void change_pool(struct db *db, const char *name, bool paused, const char *settings)
{
    db_run(db, "INSERT OR REPLACE INTO pools VALUES (?, ?, ?)", SQL_TEXT(name), SQL_INT(paused),
           SQL_TEXT(settings));
}

void change_boot(struct db *db, const char *boot_id)
{
    db_run(db, "UPDATE meta SET boot_id = ?", SQL_TEXT(boot_id));
}
