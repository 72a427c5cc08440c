#include "store/schema.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define APPLICATION_ID 0x74706f6c /* "tpol" */

/* A `state` is an enum job_state: above 2 it is final. Columns typed JSON_TEXT hold JSON. */
static const char tables[] =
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

static const char triggers[] =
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

static int create(struct db *db, char **why)
{
    AUTO_FREE char *stamp = xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;",
                                      APPLICATION_ID, STORE_FORMAT);
    db_script(db, "PRAGMA journal_mode = WAL; BEGIN");
    db_script(db, tables);
    db_script(db, triggers);
    db_script(db, stamp);
    db_script(db, "COMMIT");
    return db_check(db, why);
}

static int check_pages(struct db *db, char **why)
{
    sqlite3_stmt *check = db_query(db, "PRAGMA quick_check(1)");
    while (db_next(db, check))
        if (strcmp(db_text(check, 0), "ok") != 0)
            explain(why, 0, "it is damaged: %s", db_text(check, 0));
    return db_check(db, why) < 0 || *why ? -EIO : 0;
}

int schema_prepare(struct db *db, bool may_create, char **why)
{
    /* Closing a refused store must not fold its log into it. */
    sqlite3_db_config(db_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    int64_t application = db_run(db, "PRAGMA application_id");
    int64_t format = db_run(db, "PRAGMA user_version");
    bool empty = db_run(db, "SELECT count(*) FROM sqlite_schema") == 0 && format == 0;

    int r = db_check(db, why);
    if (r < 0)
        return r;
    if (empty && !may_create)
        return explain(why, -EINVAL, "it is empty, although the directory holds jobs' output");
    if (!empty && format > STORE_FORMAT)
        return explain(why, -EINVAL,
                       "it has format %" PRId64 ", from a newer tpoold; this one reads up to %d",
                       format, STORE_FORMAT);
    if (!empty && (application != APPLICATION_ID || format < 1))
        return explain(why, -EINVAL, "it is not a store of tpoold's");
    r = empty ? create(db, why) : check_pages(db, why);
    if (r < 0)
        return r;

    sqlite3_db_config(db_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    db_script(db, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;"
                  "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY");
    return db_check(db, why);
}
