#include "store/migrations.h"

#include <unistd.h>

#include "base/account.h"
#include "base/json.h"
#include "store/filter.h"
#include "store/ledger.h"
#include "wire/digest.h"
#include "wire/spec.h"

/* A `state` is an enum job_state: above 2 it is final. Columns typed JSON_TEXT hold JSON. */
static const char format_1[] =
    "CREATE TABLE meta (store_id TEXT NOT NULL, boot_id TEXT NOT NULL,"
    "  last_deleted_id INTEGER NOT NULL);"
    "INSERT INTO meta VALUES (lower(hex(randomblob(16))), '', 0);"

    /* The settings let a pool that has left the config finish its jobs after a restart. */
    "CREATE TABLE pools (name TEXT PRIMARY KEY, paused INTEGER NOT NULL, settings TEXT NOT NULL)"
    "  WITHOUT ROWID;"

    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, gid INTEGER NOT NULL,"
    "  state INTEGER NOT NULL, attempt INTEGER NOT NULL DEFAULT 1,"
    "  retried INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0,"
    "  cancelling INTEGER NOT NULL DEFAULT 0, due_at REAL, queued_at REAL,"
    "  submitted_at REAL NOT NULL, started_at REAL, finished_at REAL,"
    "  exit_code INTEGER, signal INTEGER, cpu_user REAL, cpu_system REAL, max_rss INTEGER,"
    "  stdout_bytes INTEGER, stderr_bytes INTEGER, truncated INTEGER NOT NULL DEFAULT 0,"
    "  output_size INTEGER NOT NULL DEFAULT 0, output_deleted INTEGER NOT NULL DEFAULT 0,"
    "  input_size INTEGER NOT NULL,"
    "  pool TEXT NOT NULL, priority INTEGER, retries INTEGER, retry_delay REAL, timeout REAL,"
    "  delay REAL, at REAL, umask TEXT, env INTEGER, stdin INTEGER, key TEXT, unique_key TEXT,"
    "  name TEXT, labels JSON_TEXT, after JSON_TEXT, after_any JSON_TEXT, cwd JSON_TEXT,"
    "  argv JSON_TEXT, command JSON_TEXT, payload JSON_TEXT, error TEXT, result JSON_TEXT);"
    "CREATE INDEX jobs_by_state ON jobs (state);"
    "CREATE INDEX jobs_by_finish ON jobs (uid, finished_at) WHERE finished_at IS NOT NULL;"
    "CREATE INDEX jobs_by_key ON jobs (uid, key) WHERE key IS NOT NULL;"
    "CREATE INDEX jobs_by_unique ON jobs (uid, unique_key)"
    "  WHERE unique_key IS NOT NULL AND finished_at IS NULL;"
    "CREATE INDEX jobs_by_env ON jobs (env) WHERE env IS NOT NULL;"
    "CREATE INDEX jobs_by_stdin ON jobs (stdin) WHERE stdin IS NOT NULL;"

    /* Environments and inputs, each stored once for a user. */
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, hash INTEGER NOT NULL,"
    "  data BLOB NOT NULL);"
    "CREATE INDEX blobs_by_hash ON blobs (uid, hash);"

    "CREATE TABLE labels (label TEXT, job INTEGER, PRIMARY KEY (label, job)) WITHOUT ROWID;"

    /* `last_state` is the parent's, kept from when its record was deleted. */
    "CREATE TABLE needs (job INTEGER, parent INTEGER, strict INTEGER NOT NULL,"
    "  last_state INTEGER, PRIMARY KEY (job, parent)) WITHOUT ROWID;"
    "CREATE INDEX needs_by_parent ON needs (parent);"

    "CREATE TABLE attempts (job INTEGER, attempt INTEGER, record JSON_TEXT NOT NULL,"
    "  PRIMARY KEY (job, attempt));"

    /* What each user is charged with. `output` counts finished jobs only. */
    "CREATE TABLE usage (uid INTEGER PRIMARY KEY, finished INTEGER NOT NULL DEFAULT 0,"
    "  output INTEGER NOT NULL DEFAULT 0, input INTEGER NOT NULL DEFAULT 0);";

static const char format_1_triggers[] =
    "CREATE TRIGGER job_changed AFTER UPDATE OF finished_at, output_size, input_size ON jobs BEGIN"
    "  UPDATE usage SET"
    "    finished = finished + (new.finished_at IS NOT NULL) - (old.finished_at IS NOT NULL),"
    "    output = output + iif(new.finished_at IS NULL, 0, new.output_size)"
    "                    - iif(old.finished_at IS NULL, 0, old.output_size),"
    "    input = input + new.input_size - old.input_size WHERE uid = new.uid;"
    "END;"
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN"
    "  UPDATE usage SET finished = finished - 1, output = output - old.output_size,"
    "    input = input - old.input_size WHERE uid = old.uid;"
    "  UPDATE meta SET last_deleted_id = old.id WHERE last_deleted_id < old.id;"
    "  UPDATE needs SET last_state = old.state WHERE parent = old.id;"
    "  DELETE FROM needs WHERE job = old.id;"
    "  DELETE FROM attempts WHERE job = old.id;"
    "END;"
    "CREATE TRIGGER blob_deleted AFTER DELETE ON blobs BEGIN"
    "  UPDATE usage SET input = input - length(old.data) WHERE uid = old.uid;"
    "END;";

static const char format_2[] =
    "ALTER TABLE jobs ADD user_groups TEXT;"
    "ALTER TABLE jobs ADD linger REAL;"
    "ALTER TABLE jobs ADD cpus NUMERIC;"
    "ALTER TABLE jobs ADD memory JSON_TEXT;"
    "ALTER TABLE jobs ADD gpus NUMERIC;"
    "ALTER TABLE jobs ADD uses JSON_TEXT;"
    "ALTER TABLE jobs ADD program INTEGER;"
    "ALTER TABLE jobs ADD memory_floor REAL;"
    "ALTER TABLE jobs ADD holding JSON_TEXT;"
    "ALTER TABLE jobs ADD peak_memory INTEGER;"
    "ALTER TABLE jobs ADD out_of_memory INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE lessons (uid INTEGER, kind INTEGER, at REAL, usage REAL, last_run REAL, earlier_run REAL,"
    " peak REAL, earlier_peak REAL, peak_count INTEGER, PRIMARY KEY (uid, kind)) WITHOUT ROWID;"
    "ALTER TABLE jobs ADD columns JSON_TEXT;"
    "ALTER TABLE jobs ADD set_env JSON_TEXT;"
    "ALTER TABLE jobs ADD tty INTEGER;"
    "ALTER TABLE jobs ADD tty_rows INTEGER;"
    "ALTER TABLE jobs ADD tty_columns INTEGER;"
    "ALTER TABLE jobs ADD on_failure JSON_TEXT;"
    "ALTER TABLE jobs ADD on_finish JSON_TEXT;"
    "ALTER TABLE jobs ADD subject JSON_TEXT;"
    /* `fields` are those that the hooks' jobs get. `deleted` counts, by state, the batch's jobs
       that are gone. */
    "CREATE TABLE batch_hooks (uid INTEGER, label TEXT, gid INTEGER NOT NULL, user_groups TEXT, fields JSON_TEXT NOT NULL,"
    " complete INTEGER NOT NULL DEFAULT 0, deleted JSON_TEXT NOT NULL DEFAULT '{}', PRIMARY KEY (uid, label));"
    /* A limit that is a batch's own has the time when it was set. */
    "CREATE TABLE limits (uid INTEGER, label TEXT, most INTEGER NOT NULL, batch_at REAL, PRIMARY KEY (uid, label)) WITHOUT ROWID;"
    "ALTER TABLE jobs ADD leftovers INTEGER NOT NULL DEFAULT 0;"
    /* The output of attempts up to this one has been deleted. */
    "ALTER TABLE jobs ADD deleted_attempts INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX jobs_with_earlier_output ON jobs (uid) WHERE output_size > 0 AND finished_at IS NULL;"

    /* Names are kept here so that no transaction waits for a lookup. The groups are for jobs that
     * format 1 stored without any. */
    "ALTER TABLE usage ADD name TEXT;"
    "ALTER TABLE usage ADD user_groups TEXT;"

    /* Dependencies are read from `after` and `after_any`. A parent that is not here and not among
     * the jobs has succeeded. No job above `last_dependent` can name it. */
    "CREATE TABLE deleted_parents (id INTEGER PRIMARY KEY, state INTEGER NOT NULL,"
    "  last_dependent INTEGER NOT NULL);"
    "INSERT INTO deleted_parents SELECT parent, last_state, max(job) FROM needs"
    "  WHERE last_state > 3 GROUP BY parent;"
    "CREATE INDEX jobs_with_parents ON jobs (id) WHERE after IS NOT NULL;"
    "DROP TRIGGER job_deleted;"
    "DROP TABLE needs;"
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN"
    "  UPDATE usage SET finished = finished - 1, output = output - old.output_size,"
    "    input = input - old.input_size WHERE uid = old.uid;"
    "  UPDATE meta SET last_deleted_id = old.id WHERE last_deleted_id < old.id;"
    "  INSERT OR REPLACE INTO deleted_parents SELECT old.id, old.state, id"
    "    FROM (SELECT id FROM jobs INDEXED BY jobs_with_parents"
    "      WHERE old.state > 3 AND after IS NOT NULL AND id > old.id ORDER BY id DESC LIMIT 1);"
    "  DELETE FROM attempts WHERE job = old.id;"
    "  UPDATE batch_hooks SET deleted = json_set(deleted, '$.' || old.state, 1 + ifnull(json_extract(deleted, '$.' || old.state), 0))"
    "    WHERE uid = old.uid AND instr(old.labels, json_quote(label));"
    "END;"

    /* Clients may be following jobs from `watched_from` up. After a restart those ids are spared
     * by the limits on finished jobs, for as long as such a client may come back. */
    "ALTER TABLE meta ADD watched_from INTEGER NOT NULL DEFAULT 0;"
    "UPDATE meta SET watched_from = ifnull((SELECT min(id) FROM jobs WHERE state <= 2), 1 << 62);"
    "CREATE TABLE spared (first_id INTEGER NOT NULL, last_id INTEGER NOT NULL, until REAL NOT NULL);";

static const char format_3[] =
    /* Jobs with the same `template` differ in none of the fields that scheduling reads but
       priority. */
    "ALTER TABLE jobs ADD template INTEGER;"
    "ALTER TABLE jobs ADD parent INTEGER;"
    "ALTER TABLE jobs ADD pool_hook INTEGER;"
    "ALTER TABLE jobs ADD tty_modes TEXT;"
    "ALTER TABLE jobs ADD stdout_path JSON_TEXT;"
    "ALTER TABLE jobs ADD stderr_path JSON_TEXT;"
    "ALTER TABLE jobs ADD stdout_file JSON_TEXT;"
    "ALTER TABLE jobs ADD stderr_file JSON_TEXT;"
    "ALTER TABLE jobs ADD append INTEGER;"
    "ALTER TABLE jobs ADD warn_signal JSON_TEXT;"
    "ALTER TABLE jobs ADD warn_before REAL;"
    "ALTER TABLE jobs ADD preemptible INTEGER;"
    "ALTER TABLE jobs ADD after_failure JSON_TEXT;"
    "ALTER TABLE jobs ADD expedited INTEGER;"
    "ALTER TABLE jobs ADD admin_fields JSON_TEXT;"
    "ALTER TABLE jobs ADD acted_by INTEGER;"
    "ALTER TABLE jobs ADD act TEXT;"
    "ALTER TABLE jobs ADD preempted INTEGER;"
    "ALTER TABLE jobs ADD frozen INTEGER;"
    "ALTER TABLE jobs ADD edited INTEGER;"
    "ALTER TABLE jobs ADD gpu_memory INTEGER;"
    /* The load of an attempt's GPUs, in percent: at `gpu_read_at`, and its mean until then. */
    "ALTER TABLE jobs ADD gpu_busy INTEGER; ALTER TABLE jobs ADD gpu_busy_mean REAL;"
    "ALTER TABLE jobs ADD gpu_read_at REAL; ALTER TABLE jobs ADD gpu_memory_used INTEGER;"
    "CREATE INDEX jobs_of_jobs ON jobs (id) WHERE parent IS NOT NULL;"
    "ALTER TABLE limits ADD by_admin INTEGER;"
    "CREATE TABLE drain (id INTEGER PRIMARY KEY, deadline REAL, requeue INTEGER NOT NULL, message TEXT);"

    /* What retention has deleted of each label's jobs. `first_id` stands for them as a parent. */
    "CREATE TABLE expired (label TEXT, uid INTEGER, state INTEGER, count INTEGER NOT NULL,"
    "  first_id INTEGER NOT NULL, at REAL NOT NULL, stale_at REAL NOT NULL,"
    "  PRIMARY KEY (label, uid, state)) WITHOUT ROWID;"
    /* A label that gets a new job after those would have gone by their age is being used anew. */
    "CREATE VIEW current_expired AS SELECT * FROM expired AS e WHERE stale_at >= ifnull("
    "  (SELECT submitted_at FROM labels CROSS JOIN jobs ON id = job"
    "   WHERE label = e.label AND uid = e.uid ORDER BY job DESC LIMIT 1), 0);"
    "CREATE INDEX expired_by_id ON expired (first_id);"
    "CREATE INDEX expired_by_age ON expired (uid, at);"

    /* For each label of a batch whose submitter has not said that it has all its jobs. */
    "CREATE TABLE open_batches (label TEXT, uid INTEGER, batch TEXT, at REAL NOT NULL,"
    "  PRIMARY KEY (label, uid, batch)) WITHOUT ROWID;"
    "CREATE INDEX open_batches_by_user ON open_batches (uid, at);"

    "DROP INDEX jobs_with_parents;"
    "CREATE INDEX jobs_with_parents ON jobs (id) WHERE ifnull(after, after_failure) IS NOT NULL;"
    "DROP TRIGGER job_deleted;"
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN"
    "  UPDATE usage SET finished = finished - 1, output = output - old.output_size,"
    "    input = input - old.input_size WHERE uid = old.uid;"
    "  UPDATE meta SET last_deleted_id = old.id WHERE last_deleted_id < old.id;"
    "  INSERT OR REPLACE INTO deleted_parents SELECT old.id, old.state, id"
    "    FROM (SELECT id FROM jobs INDEXED BY jobs_with_parents WHERE old.state > 3"
    "      AND ifnull(after, after_failure) IS NOT NULL AND id > old.id ORDER BY id DESC LIMIT 1);"
    "  DELETE FROM attempts WHERE job = old.id;"
    "END;";

static const char format_3_state[] =

    /* A retry undoes a job's end, but not for the jobs that were waiting for it then. Each of those
     * has in `linked` the number of the last such end before it read its dependencies. */
    "CREATE TABLE undone_ends (number INTEGER PRIMARY KEY, job INTEGER NOT NULL, state INTEGER NOT NULL);"
    "CREATE INDEX undone_ends_by_job ON undone_ends (job);"
    "ALTER TABLE jobs ADD linked INTEGER;"
    "UPDATE jobs SET linked = 0 WHERE state <= 2 AND ifnull(after, after_any) IS NOT NULL;"
    "CREATE INDEX jobs_by_link ON jobs (linked) WHERE linked IS NOT NULL AND finished_at IS NULL;"

    /* `shares` is fair share's usage, as of `shares_at`. */
    "ALTER TABLE usage ADD shares REAL; ALTER TABLE usage ADD shares_at REAL;"
    "ALTER TABLE usage ADD last_run REAL; ALTER TABLE usage ADD earlier_run REAL;"
    "UPDATE usage SET (shares, shares_at, last_run, earlier_run) ="
    "  (SELECT usage, at, last_run, earlier_run FROM lessons WHERE uid = usage.uid AND kind = 0);"
    "DELETE FROM lessons WHERE kind = 0;"
    "ALTER TABLE lessons DROP usage;"
    "ALTER TABLE lessons RENAME TO run_estimates;"

    /* A batch whose hooks are still to run counts as one unfinished job. `kinds` has a bit for each
     * enum hook_kind. One that has `fired` is kept for a retry. */
    "ALTER TABLE batch_hooks ADD fired INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE batch_hooks ADD ends_by_request INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE batch_hooks ADD kinds INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE usage ADD unfinished INTEGER NOT NULL DEFAULT 0;"
    "INSERT OR IGNORE INTO usage (uid) SELECT uid FROM batch_hooks;"
    "UPDATE usage SET unfinished = (SELECT count(*) FROM batch_hooks WHERE uid = usage.uid),"
    "  input = input + (SELECT total(length(fields)) FROM batch_hooks WHERE uid = usage.uid);"
    "UPDATE usage SET unfinished = unfinished + count FROM"
    "  (SELECT uid AS owner, count(*) AS count FROM jobs WHERE state <= 2 GROUP BY uid) WHERE uid = owner;"
    "DROP TRIGGER job_changed;"
    "CREATE TRIGGER job_changed AFTER UPDATE OF finished_at, output_size, input_size ON jobs BEGIN"
    "  UPDATE usage SET"
    "    finished = finished + (new.finished_at IS NOT NULL) - (old.finished_at IS NOT NULL),"
    "    unfinished = unfinished + (new.finished_at IS NULL) - (old.finished_at IS NULL),"
    "    output = output + iif(new.finished_at IS NULL, 0, new.output_size)"
    "                    - iif(old.finished_at IS NULL, 0, old.output_size),"
    "    input = input + new.input_size - old.input_size WHERE uid = new.uid;"
    "END;"
    "CREATE TRIGGER hooks_added AFTER INSERT ON batch_hooks BEGIN"
    "  INSERT INTO usage (uid) SELECT new.uid WHERE NOT EXISTS (SELECT 1 FROM usage WHERE uid = new.uid);"
    "  UPDATE usage SET unfinished = unfinished + 1, input = input + length(new.fields) WHERE uid = new.uid;"
    "END;"
    "CREATE TRIGGER hooks_changed AFTER UPDATE OF fields, fired ON batch_hooks BEGIN"
    "  UPDATE usage SET unfinished = unfinished + old.fired - new.fired,"
    "    input = input + length(new.fields) - length(old.fields) WHERE uid = new.uid;"
    "END;"
    "CREATE TRIGGER hooks_deleted AFTER DELETE ON batch_hooks BEGIN"
    "  UPDATE usage SET unfinished = unfinished - 1 + old.fired, input = input - length(old.fields) WHERE uid = old.uid;"
    "END;";

/* See ledger.h. `hour` counts from 1970, and the rest are in the order of enum ledger_sum. */
static const char format_3_ledger[] =
    "CREATE TABLE ledger (uid INTEGER, pool TEXT, hour INTEGER, jobs REAL, attempts REAL,"
    "  run_seconds REAL, cpu_seconds REAL, cpu_seconds_used REAL, cpu_seconds_unused REAL,"
    "  memory_byte_seconds REAL, memory_byte_seconds_used REAL, memory_byte_seconds_unused REAL,"
    "  gpu_seconds REAL, gpu_seconds_used REAL, gpu_seconds_unused REAL,"
    "  PRIMARY KEY (uid, pool, hour)) WITHOUT ROWID;";

/* See batches.h and items.h. */
static const char format_4_batches[] =
    "CREATE TABLE batches (uid INTEGER, label TEXT, labels JSON_TEXT, directory JSON_TEXT, id_columns JSON_TEXT,"
    "  complete INTEGER NOT NULL, at REAL NOT NULL, cleaned_at REAL, PRIMARY KEY (uid, label)) WITHOUT ROWID;"
    "CREATE INDEX batches_by_age ON batches (uid, at);"
    "CREATE INDEX incomplete_batches ON batches (uid) WHERE NOT complete;"
    "INSERT INTO batches SELECT uid, batch, json_group_array(label), NULL, NULL, 0, max(at), NULL FROM open_batches GROUP BY uid, batch;"
    "DROP TABLE open_batches;"
    "ALTER TABLE jobs ADD batch TEXT; ALTER TABLE jobs ADD item TEXT; ALTER TABLE jobs ADD number INTEGER;"
    "ALTER TABLE jobs ADD call INTEGER; ALTER TABLE jobs ADD replaced INTEGER; ALTER TABLE jobs ADD last_line JSON_TEXT;"
    "UPDATE jobs SET replaced = id WHERE state > 2 AND key LIKE 'resume-%' AND labels LIKE '%.replaced\"%';"
    /* A batch's own label was its jobs' last. Their items are named when it is given again. */
    "UPDATE jobs SET batch = json_extract(labels, '$[#-1]') WHERE replaced IS NULL AND key GLOB '*/*/[0-9]*'"
    "  AND (key LIKE 'resume-%' OR json_extract(labels, '$[#-1]') GLOB " MADE_UP_LABEL ");"
    /* Format 1 keyed the jobs of `map --key` by their line, and gave each run a label of its own.
     */
    "UPDATE jobs SET batch = 'key ' || substr(key, 1, length(key) - 10), number = 0 + substr(key, -9)"
    "  WHERE key GLOB '*-0[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]' AND json_extract(labels, '$[#-1]') GLOB 'map-*'"
    "  AND key NOT GLOB json_extract(labels, '$[#-1]') || '*';"
    "INSERT INTO batches SELECT uid, batch, NULL, cwd, NULL, 1, max(submitted_at), NULL FROM jobs WHERE batch NOT GLOB 'key *'"
    "  GROUP BY uid, batch HAVING count(DISTINCT cwd) = 1 ON CONFLICT DO UPDATE SET directory = excluded.directory;"
    "CREATE INDEX jobs_by_item ON jobs (uid, batch, item) WHERE batch IS NOT NULL;"
    "CREATE INDEX replaced_jobs ON jobs (uid, batch, item) WHERE replaced IS NOT NULL AND finished_at IS NULL;";

static const char format_4[] =
    "ALTER TABLE jobs ADD shell JSON_TEXT;"
    "ALTER TABLE jobs ADD parameters JSON_TEXT;"
    "ALTER TABLE jobs ADD transient INTEGER;"
    "ALTER TABLE jobs ADD ulimits TEXT;"
    "ALTER TABLE jobs ADD follow INTEGER;"
    "ALTER TABLE jobs ADD foreground INTEGER;"
    "ALTER TABLE jobs ADD digest INTEGER;"
    "ALTER TABLE jobs ADD requeued INTEGER;"
    "ALTER TABLE jobs ADD expired INTEGER;"
    "UPDATE jobs SET requeued = 1 WHERE state <= 2 AND attempt > 1 AND EXISTS (SELECT 1 FROM attempts"
    "  WHERE job = id AND attempts.attempt = jobs.attempt - 1 AND record LIKE '%\"error\":\"it was %requeued%');"
    "UPDATE jobs SET state = 10 WHERE state = 8 AND error LIKE 'it depends on a failure of job %';"
    /* What a job of sbatch's leaves behind is no failure. */
    "UPDATE jobs SET linger = 0 WHERE argv LIKE '[\"%/tpool-slurm\",%';"
    "ALTER TABLE jobs ADD handler JSON_TEXT;"
    "ALTER TABLE jobs ADD progress JSON_TEXT;"
    "ALTER TABLE jobs ADD steps JSON_TEXT;"
    "ALTER TABLE jobs ADD requeue INTEGER;"
    "UPDATE jobs SET template = NULL, requeue = argv NOT LIKE '%/tpool-slurm\",\"srun\"%' AND ifnull(columns, '') NOT LIKE '%\"no-requeue\"%'"
    "  WHERE argv LIKE '[\"%/tpool-slurm\",%';"
    "ALTER TABLE batch_hooks DROP ends_by_request;"

    /* A job that has expired no longer counts toward max_finished. */
    "DROP INDEX jobs_by_finish;"
    "CREATE INDEX jobs_by_finish ON jobs (uid, finished_at, state) WHERE finished_at IS NOT NULL AND expired IS NULL;"
    "CREATE INDEX expired_jobs ON jobs (uid) WHERE expired IS NOT NULL;"
    "CREATE INDEX expiring_jobs ON jobs (finished_at) WHERE expired IS NOT NULL AND (batch IS NULL OR replaced IS NOT NULL);"
    "CREATE TRIGGER job_expired AFTER UPDATE OF expired ON jobs WHEN old.expired IS NULL BEGIN"
    "  UPDATE usage SET finished = finished - 1 WHERE uid = new.uid;"
    "END;"
    "CREATE TRIGGER expired_job_deleted AFTER DELETE ON jobs WHEN old.expired BEGIN"
    "  UPDATE usage SET finished = finished + 1 WHERE uid = old.uid;"
    "END;";

/* Format 1 stored no names, and no groups with a job. */
static void fill_in_users(struct db *db)
{
    FOR_EACH_ROW(row, db,
                 "SELECT uid FROM usage WHERE name IS NULL OR (user_groups IS NULL AND uid != ?)",
                 SQL_INT(geteuid())) {
        AUTO_USER_ENTRY struct user_entry user = {0};
        AUTO_BUFFER struct buffer ids = {0};
        AUTO_BUFFER struct buffer groups = {0};
        int64_t uid = sqlite3_column_int64(row, 0);

        if (user_entry_read((uid_t)uid, &user) == 0 && user.name)
            user_entry_groups(&user, &ids);
        for (size_t i = 0; i < ids.size / sizeof(gid_t); i++)
            buffer_printf(&groups, "%u ", ((const gid_t *)(void *)ids.data)[i]);
        db_run(db, "UPDATE usage SET name = ifnull(?, name), user_groups = ? WHERE uid = ?",
               SQL_TEXT(user.name), SQL_TEXT(buffer_text(&groups)), SQL_INT(uid));
    }
    db_run(db,
           "UPDATE jobs SET user_groups = (SELECT user_groups FROM usage WHERE uid = jobs.uid)"
           " WHERE user_groups IS NULL AND uid != ?",
           SQL_INT(geteuid()));
    db_script(db, "ALTER TABLE usage DROP user_groups");
}

/* Format 2 stored the whole `hook` request, with a tag that SQLite may be unable to parse. */
static void strip_hook_requests(struct db *db)
{
    FOR_EACH_ROW(row, db, "SELECT rowid, fields FROM batch_hooks") {
        AUTO_JSON json_t *fields = json_loads(db_text(row, 1), JSON_ALLOW_NUL, NULL);
        AUTO_BUFFER struct buffer text = {0};

        json_object_del(fields, "tag");
        if (fields)
            json_print(&text, fields);
        db_run(db, "UPDATE batch_hooks SET fields = ?, kinds = ? WHERE rowid = ?",
               SQL_TEXT(fields ? text.data : "{}"),
               SQL_INT(!!json_get(fields, "on_finish") + 2 * !!json_get(fields, "on_failure")),
               SQL_INT(sqlite3_column_int64(row, 0)));
    }
}

static void convert_to_3(struct db *db)
{
    strip_hook_requests(db);
    fill_in_users(db);
}

/* Earlier formats stored a batch's shell text as [SHELL, "-c", TEXT, SHELL, PARAMETERS...]. */
static void unwrap_shell_text(struct spec *spec)
{
    AUTO_JSON json_t *argv = spec_json(spec, FIELD_ARGV);
    json_t *shell = json_array_get(argv, 0);
    const char *option = json_string_value(json_array_get(argv, 1));

    if (!option || strcmp(option, "-c") != 0 || !json_is_string(shell) || json_array_size(argv) < 4)
        return;

    bool is_default = strcmp(json_string_value(shell), "/bin/sh") == 0;
    AUTO_JSON json_t *words = is_default ? json_array() : json_pack("[O]", shell);
    if (!is_default && !json_equal(shell, json_array_get(argv, 3)))
        return;
    spec_unset(spec, FIELD_ARGV);
    spec_set(spec, FIELD_SHELL, words);
    spec_set(spec, FIELD_COMMAND, json_array_get(argv, 2));
    for (int i = 0; i < 4; i++)
        json_array_remove(argv, 0);
    spec_set(spec, FIELD_PARAMETERS, argv);
}

/* Each job that a batch or a key may find has the digest that it would get if it were given now. */
static void fill_in_digests(struct db *db)
{
    static const enum field fields[] = {FIELD_ARGV,        FIELD_COMMAND,    FIELD_PAYLOAD,
                                        FIELD_CWD,         FIELD_SET_ENV,    FIELD_STDIN,
                                        FIELD_STDOUT_PATH, FIELD_STDERR_PATH};

    FOR_EACH_ROW(
        row, db,
        "SELECT id, argv, command, payload, cwd, set_env, (SELECT data FROM blobs WHERE id = stdin), stdout_path, stderr_path"
        " FROM jobs WHERE labels IS NOT NULL OR key NOT GLOB 'tpool-*'") {
        AUTO_SPEC struct spec spec = {0};
        for (int column = 1; column <= (int)ARRAY_SIZE(fields); column++)
            if (sqlite3_column_type(row, column) != SQLITE_NULL) {
                const char *data = db_text(row, column);
                spec_set_bytes(&spec, fields[column - 1], data,
                               (size_t)sqlite3_column_bytes(row, column));
            }
        unwrap_shell_text(&spec);
        db_run(
            db,
            "UPDATE jobs SET digest = ?, transient = batch IS NULL AND ifnull(key GLOB 'tpool-*' OR key GLOB " MADE_UP_LABEL
            " || '-0*', 1) WHERE id = ?",
            SQL_INT((int64_t)digest_of(&spec)), SQL_INT(sqlite3_column_int64(row, 0)));
    }
}

const struct migration migrations[STORE_FORMAT] = {
    {.scripts = {format_1, format_1_triggers}},
    {.scripts = {format_2}},
    {{format_3, format_3_state, format_3_ledger}, convert_to_3, ledger_fill},
    {{format_4_batches, format_4}, .derive = fill_in_digests},
};
