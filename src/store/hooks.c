#include "store/hooks.h"

#include <math.h>

#include "store/changes.h"
#include "store/records.h"

static const enum field hook_fields[HOOK_KINDS] = {FIELD_ON_FINISH, FIELD_ON_FAILURE};

/* Turns the fields FOR_HOOKS into a hook's job, but for its command. Takes the subject and the
 * variables. The input is one line. */
static void describe_hook(struct spec *hook, const struct spec *context, json_t *subject,
                          json_t *variables, const char *input)
{
    AUTO_JSON json_t *own =
        spec_has(context, FIELD_SET_ENV) ? spec_json(context, FIELD_SET_ENV) : json_object();
    AUTO_FREE char *line = xasprintf("%s\n", input);

    spec_inherit(hook, context);
    spec_unset(hook, FIELD_ON_FINISH);
    spec_unset(hook, FIELD_ON_FAILURE);
    spec_unset(hook, FIELD_NAME);
    json_object_update_new(own, variables);
    spec_set(hook, FIELD_SET_ENV, own);
    spec_set(hook, FIELD_SUBJECT, subject);
    spec_set_text(hook, FIELD_STDIN, line);
    spec_set_text(hook, FIELD_POOL, "default");
    spec_set_number(hook, FIELD_RETRIES, 0);
    json_decref(subject);
}

/* The command is JSON, as it is stored. */
static void insert(struct db *db, int64_t id, const struct launch *owner, struct spec *hook,
                   const char *command, struct rows *rows)
{
    spec_set_text(hook, FIELD_COMMAND, command);
    spec_set_text(hook, FIELD_SHELL, "[]");
    change_insert(db, &(struct new_job){id, owner->uid, owner->gid, JOB_WAITING,
                                        clock_seconds(CLOCK_REALTIME), NAN, .spec = hook});
    rows_add_job(db, id, rows);
}

void hooks_insert_for_job(struct db *db, int64_t subject, const struct hook_plan *plan,
                          struct rows *rows)
{
    AUTO_BUFFER struct buffer record = {0};
    AUTO_SPEC struct spec hook = {0};
    struct launch job = {0};
    int64_t id = plan->first_id;

    if (!id || !record_add(db, subject, &record) || !launch_read_for_hooks(db, subject, &job))
        return;
    int64_t state = db_run(db, "SELECT state FROM jobs WHERE id = ?", SQL_INT(subject));
    describe_hook(&hook, &job.spec, json_integer(subject),
                  json_pack("{soss}", "TPOOL_SUBJECT_ID", json_sprintf("%lld", (long long)subject),
                            "TPOOL_SUBJECT_STATE", job_state_names[state]),
                  record.data);
    for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++) {
        if (plan->own[kind] && spec_has(&job.spec, hook_fields[kind]))
            insert(db, id++, &job, &hook, spec_text(&job.spec, hook_fields[kind]), rows);
        if (!plan->of_pool[kind])
            continue;
        AUTO_JSON json_t *word = json_from_text(plan->of_pool[kind]);
        AUTO_BUFFER struct buffer command = {0};
        json_print(&command, word);
        AUTO_SPEC struct spec of_pool = {0};
        spec_inherit(&of_pool, &hook);
        spec_unset(&of_pool, FIELD_ULIMITS);
        spec_set_number(&of_pool, FIELD_POOL_HOOK, 1);
        insert(db, id++, &job, &of_pool, command.data, rows);
    }
    spec_free(&job.spec);
}

void hook_plan_free(struct hook_plan *plan)
{
    for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++)
        free(plan->of_pool[kind]);
}

/* Gives a bit for each state that it has counted. */
static unsigned count_states(struct db *db, uint32_t uid, const char *label, json_t *counts)
{
    unsigned states = 0;

    FOR_EACH_ROW(
        row, db,
        "SELECT state, sum(count) FROM (SELECT state, 1 AS count FROM labels CROSS JOIN jobs ON id = job WHERE label = ?2 AND uid = ?1"
        " UNION ALL SELECT 0 + key, value FROM json_each((SELECT deleted FROM batch_hooks WHERE uid = ?1 AND label = ?2))) GROUP BY state",
        SQL_INT(uid), SQL_TEXT(label)) {
        const char *name = job_state_names[db_state(row, 0)];
        json_object_set_new(
            counts, name,
            json_integer(json_get_integer(counts, name) + sqlite3_column_int64(row, 1)));
        states |= 1U << db_state(row, 0);
    }
    return states;
}

/* `complete` becomes 2 if the batch has ended although its submitter had more jobs for it. */
bool hooks_insert_for_batch(struct db *db, uint32_t uid, const char *label, int64_t id,
                            struct rows *rows)
{
    AUTO_JSON json_t *counts = json_object();
    AUTO_BUFFER struct buffer input = {0};
    AUTO_SPEC struct spec hook = {0};
    AUTO_REFUSAL struct refusal unused = {0};
    struct launch batch = {.uid = uid};
    unsigned states = count_states(db, uid, label, counts);
    bool failed = states & (1U << JOB_FAILED | 1U << JOB_TIMED_OUT | 1U << JOB_LOST);
    bool succeeded = !(states & ~STATES_UNFAILED);

    if (states & STATES_UNFINISHED)
        return false;
    FOR_EACH_ROW(row, db,
                 "UPDATE batch_hooks SET fired = 1, complete = iif(complete, complete, 2)"
                 " WHERE uid = ? AND label = ? RETURNING gid, user_groups, fields, complete = 2",
                 SQL_INT(uid), SQL_TEXT(label)) {
        AUTO_JSON json_t *fields = json_loads(db_text(row, 2), 0, NULL);
        batch.gid = (uint32_t)sqlite3_column_int64(row, 0);
        spec_read(&batch.spec, fields, &unused);
        spec_set_text(&batch.spec, FIELD_GROUPS, db_text(row, 1));
        if (sqlite3_column_int(row, 3)) {
            json_object_set_new(counts, "incomplete", json_integer(1));
            failed = true;
        }
    }
    json_print(&input, counts);
    label = spec_has(&batch.spec, FIELD_NAME) ? spec_text(&batch.spec, FIELD_NAME) : label;
    describe_hook(&hook, &batch.spec, json_string(label),
                  json_pack("{ssss}", "TPOOL_SUBJECT_LABEL", label, "TPOOL_SUBJECT_STATE",
                            failed      ? "failed"
                            : succeeded ? "succeeded"
                                        : "cancelled"),
                  input.data);
    for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++)
        if (spec_has(&batch.spec, hook_fields[kind]) && (failed || kind == HOOK_ON_FINISH))
            insert(db, id++, &batch, &hook, spec_text(&batch.spec, hook_fields[kind]), rows);
    spec_free(&batch.spec);
    return true;
}

bool hooks_has_batch(struct db *db, uint32_t uid, const char *label)
{
    return db_run(db, "SELECT NOT fired FROM batch_hooks WHERE uid = ? AND label = ?", SQL_INT(uid),
                  SQL_TEXT(label));
}

void hooks_store_batch(struct db *db, const struct stored_batch *batch)
{
    db_run(db,
           "INSERT INTO batch_hooks (uid, label, gid, user_groups, fields, kinds)"
           " VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
           " ON CONFLICT DO UPDATE SET gid = ?3, user_groups = ?4, fields = ?5, kinds = ?6,"
           " complete = 0, fired = 0, deleted = iif(fired, '{}', deleted)",
           SQL_INT(batch->uid), SQL_TEXT(batch->label), SQL_INT(batch->gid),
           SQL_TEXT(batch->groups), SQL_TEXT(batch->fields), SQL_INT(batch->kinds));
}

void hooks_complete_batch(struct store *store, uint32_t uid, const char *label)
{
    store_run(store, 0, "UPDATE batch_hooks SET complete = 1 WHERE uid = ? AND label = ?",
              SQL_INT(uid), SQL_TEXT(label));
}

static void add_batches(struct db *db, sqlite3_stmt *row, struct stored_batches *batches)
{
    while (db_next(db, row))
        *APPEND(batches->items, batches->count) = (struct stored_batch){
            (uint32_t)sqlite3_column_int64(row, 0), .label = xstrdup(db_text(row, 1)),
            .kinds = (unsigned)sqlite3_column_int(row, 2), .complete = sqlite3_column_int(row, 3)};
}

void hooks_find_batches(struct db *db, struct stored_batches *batches)
{
    add_batches(db,
                db_query(db, "SELECT uid, label, kinds, complete FROM batch_hooks WHERE NOT fired"),
                batches);
}

void hooks_reopen_batches(struct db *db, int64_t job, struct stored_batches *batches)
{
    add_batches(db,
                db_query(db,
                         "UPDATE batch_hooks SET fired = 0 WHERE fired AND (uid, label) IN"
                         " (SELECT uid, value FROM jobs, json_each(labels) WHERE jobs.id = ?)"
                         " RETURNING uid, label, kinds, complete",
                         SQL_INT(job)),
                batches);
}

void stored_batches_free(struct stored_batches *batches)
{
    for (size_t i = 0; i < batches->count; i++)
        free(batches->items[i].label);
    free(batches->items);
    *batches = (struct stored_batches){0};
}
