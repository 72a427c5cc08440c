#include "store/schema.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "store/migrations.h"

#define APPLICATION_ID 0x74706f6c /* "tpol" */
#define INCREMENTAL_VACUUM 2

/* It is one transaction, so a daemon that is killed here leaves the store as it was. */
static int migrate(struct db *db, int64_t format, char **why)
{
    const struct migration *first = migrations + format, *end = migrations + STORE_FORMAT;
    AUTO_FREE char *stamp =
        xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT", APPLICATION_ID,
                  STORE_FORMAT);

    if (first == end)
        return db_check(db, why);
    db_script(db, "BEGIN IMMEDIATE");
    for (const struct migration *step = first; step < end; step++) {
        for (const char *const *script = step->scripts; *script; script++)
            db_script(db, *script);
        if (step->convert)
            step->convert(db);
    }
    for (const struct migration *step = first; step < end; step++)
        if (step->derive)
            step->derive(db);
    db_catch_up(db);
    db_script(db, stamp);
    return db_check(db, why);
}

/* A file from format 1 has to be rewritten once before it can give space back. */
static void allow_shrinking(struct db *db)
{
    AUTO_FREE char *why = NULL;

    if (db_run(db, "PRAGMA auto_vacuum") != INCREMENTAL_VACUUM)
        db_script(db, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    db_script(db, "PRAGMA wal_checkpoint(TRUNCATE)");
    if (db_check(db, &why) < 0)
        log_warning("the store may not shrink until the next start: %s", why);
}

int schema_check(struct db *db, char **why)
{
    sqlite3_stmt *check = db_query(db, "PRAGMA quick_check(1)");
    while (db_next(db, check))
        if (strcmp(db_text(check, 0), "ok") != 0)
            explain(why, 0, "it is damaged: %s", db_text(check, 0));
    return db_check(db, why) < 0 || *why ? -EIO : 0;
}

int schema_identify(struct db *db, bool may_create, int64_t *result, char **why)
{
    /* Closing a refused store must not fold its log into it. */
    sqlite3_db_config(db_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    int64_t application = db_run(db, "PRAGMA application_id");
    int64_t format = *result = db_run(db, "PRAGMA user_version");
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
    return 0;
}

int schema_update(struct db *db, int64_t format, char **why)
{
    if (format == 0)
        db_script(db, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
    else if (format < STORE_FORMAT)
        log_info("bringing the store from format %" PRId64 " to format %d", format, STORE_FORMAT);
    int r = migrate(db, format, why);
    if (r < 0)
        return r;
    allow_shrinking(db);

    sqlite3_db_config(db_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    db_script(db, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608;"
                  "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
                  "PRAGMA synchronous = FULL");
    return db_check(db, why);
}
