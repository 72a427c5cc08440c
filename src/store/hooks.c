#include "store/hooks.h"

#include <math.h>

#include "store/changes.h"
#include "store/records.h"

/* What a hook has from its subject. */
static const enum field inherited[] = {FIELD_CWD, FIELD_ENV, FIELD_UMASK, FIELD_GROUPS};

/* Takes the subject and the variables. The input is one line. */
static void describe_hook(struct spec *hook, const struct spec *context, json_t *subject,
                          json_t *variables, const char *input)
{
    AUTO_JSON json_t *own =
        spec_has(context, FIELD_SET_ENV) ? spec_json(context, FIELD_SET_ENV) : json_object();
    AUTO_FREE char *line = xasprintf("%s\n", input);

    for (const enum field *field = inherited; field < inherited + ARRAY_SIZE(inherited); field++)
        if (spec_has(context, *field))
            spec_set_bytes(hook, *field, spec_text(context, *field),
                           spec_text_size(context, *field));
    json_object_update_new(own, variables);
    spec_set(hook, FIELD_SET_ENV, own);
    spec_set(hook, FIELD_SUBJECT, subject);
    spec_set_text(hook, FIELD_STDIN, line);
    spec_set_text(hook, FIELD_POOL, "default");
    spec_set_number(hook, FIELD_RETRIES, 0);
    json_decref(subject);
}

static void insert(struct db *db, struct new_job job, struct spec *hook, const char *command,
                   struct rows *rows)
{
    spec_set_text(hook, FIELD_COMMAND, command);
    job.state = JOB_WAITING;
    job.submitted_at = clock_seconds(CLOCK_REALTIME);
    job.due_at = NAN;
    job.spec = hook;
    change_insert(db, &job, INT64_MAX);
    rows_add_job(db, job.id, rows);
}

void hooks_insert_for_job(struct db *db, int64_t subject, const struct hook_plan *plan,
                          struct rows *rows)
{
    AUTO_BUFFER struct buffer record = {0};
    AUTO_SPEC struct spec hook = {0};
    struct launch launch = {0};
    struct job_row row = {0};
    int64_t id = plan->first_id;

    if (launch_read(db, subject, &launch) && row_read(db, subject, &row) &&
        record_add(db, subject, &record)) {
        spec_inherit(&launch.spec, &row.spec);
        describe_hook(&hook, &launch.spec, json_integer(subject),
                      json_pack("{soss}", "TPOOL_SUBJECT_ID",
                                json_sprintf("%lld", (long long)subject), "TPOOL_SUBJECT_STATE",
                                job_state_names[row.state]),
                      record.data);
        FOR_EACH_STRING(command, &plan->commands)
            insert(db, (struct new_job){id++, launch.uid, .gid = launch.gid}, &hook, command, rows);
    }
    spec_free(&launch.spec);
    spec_free(&row.spec);
}

/* Tells whether any is a failure. */
static bool count_states(struct db *db, uint32_t uid, const char *label, json_t *counts)
{
    sqlite3_stmt *row = db_query(
        db,
        "SELECT state, sum(count) FROM (SELECT state, 1 AS count FROM labels CROSS JOIN jobs ON id = job WHERE label = ?2 AND uid = ?1"
        " UNION ALL SELECT 0 + key, value FROM json_each((SELECT deleted FROM batch_hooks WHERE uid = ?1 AND label = ?2))) GROUP BY state",
        SQL_INT(uid), SQL_TEXT(label));
    bool failed = false;

    while (db_next(db, row)) {
        json_object_set_new(counts, job_state_names[db_state(row, 0)],
                            json_integer(sqlite3_column_int64(row, 1)));
        failed |= job_state_is_failure(db_state(row, 0));
    }
    return failed;
}

void hooks_insert_for_batch(struct db *db, uint32_t uid, const char *label,
                            const int64_t ids[HOOK_KINDS], struct rows *rows)
{
    AUTO_JSON json_t *counts = json_object();
    AUTO_BUFFER struct buffer input = {0};
    AUTO_SPEC struct spec context = {0};
    AUTO_SPEC struct spec hook = {0};
    AUTO_REFUSAL struct refusal unused = {0};
    bool failed = count_states(db, uid, label, counts);
    bool succeeded = json_object_size(counts) == (json_get(counts, "succeeded") ? 1 : 0);
    uint32_t gid = 0;

    sqlite3_stmt *row = db_query(
        db,
        "DELETE FROM batch_hooks WHERE uid = ? AND label = ? RETURNING gid, user_groups, fields",
        SQL_INT(uid), SQL_TEXT(label));
    while (db_next(db, row)) {
        AUTO_JSON json_t *fields = json_loads(db_text(row, 2), 0, NULL);
        gid = (uint32_t)sqlite3_column_int64(row, 0);
        spec_read(&context, fields, &unused);
        spec_set_text(&context, FIELD_GROUPS, db_text(row, 1));
    }
    json_print(&input, counts);
    label = spec_has(&context, FIELD_NAME) ? spec_text(&context, FIELD_NAME) : label;
    describe_hook(&hook, &context, json_string(label),
                  json_pack("{ssss}", "TPOOL_SUBJECT_LABEL", label, "TPOOL_SUBJECT_STATE",
                            failed      ? "failed"
                            : succeeded ? "succeeded"
                                        : "cancelled"),
                  input.data);
    for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++) {
        const char *command =
            spec_text(&context, kind == HOOK_ON_FINISH ? FIELD_ON_FINISH : FIELD_ON_FAILURE);
        if (command && ids[kind] && (failed || kind == HOOK_ON_FINISH))
            insert(db, (struct new_job){ids[kind], uid, .gid = gid}, &hook, command, rows);
    }
}

void stored_batch_free(struct stored_batch *batch)
{
    free(batch->label);
    free(batch->groups);
    free(batch->fields);
}

void hooks_store_batch(struct db *db, const struct stored_batch *batch)
{
    db_run(
        db,
        batch->fields
            ? "INSERT INTO batch_hooks (uid, label, gid, user_groups, fields) VALUES (?1, ?2, ?3, ?4, ?5)"
              " ON CONFLICT DO UPDATE SET gid = ?3, user_groups = ?4, fields = ?5, complete = 0"
            : "UPDATE batch_hooks SET complete = 1 WHERE uid = ?1 AND label = ?2",
        SQL_INT(batch->uid), SQL_TEXT(batch->label), SQL_INT(batch->gid), SQL_TEXT(batch->groups),
        SQL_TEXT(batch->fields));
}

size_t hooks_find_batches(struct db *db, struct stored_batch **batches)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT uid, label, complete, json_extract(fields, '$.on_finish') IS NOT NULL,"
                     " json_extract(fields, '$.on_failure') IS NOT NULL FROM batch_hooks");
    size_t count = 0;

    while (db_next(db, row))
        *APPEND(*batches, count) = (struct stored_batch){
            (uint32_t)sqlite3_column_int64(row, 0), .label = xstrdup(db_text(row, 1)),
            .complete = sqlite3_column_int(row, 2),
            .has = {sqlite3_column_int(row, 3), sqlite3_column_int(row, 4)}};
    return count;
}
