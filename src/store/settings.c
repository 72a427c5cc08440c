#include "store/settings.h"

#include "base/account.h"

#include <math.h>

void settings_save_pool(struct store *store, const char *name, bool paused, const char *settings)
{
    store_run(store, 0,
              settings ? "INSERT OR REPLACE INTO pools VALUES (?, ?, ?)"
                       : "DELETE FROM pools WHERE name = ?",
              SQL_TEXT(name), SQL_INT(paused), SQL_TEXT(settings));
}

bool settings_read_pool(struct db *db, const char *name, struct buffer *settings)
{
    bool paused = false;

    FOR_EACH_ROW(row, db, "SELECT paused, settings FROM pools WHERE name = ?", SQL_TEXT(name)) {
        paused = sqlite3_column_int(row, 0);
        buffer_add_text(settings, db_text(row, 1));
    }
    return paused;
}

void settings_save_name(struct store *store, uint32_t uid, const char *name)
{
    store_run(store, 0,
              "INSERT INTO usage (uid, name) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET name = ?2",
              SQL_INT(uid), SQL_TEXT(name));
}

char *settings_read_name(struct db *db, uint32_t uid)
{
    char *name = NULL;

    FOR_EACH_ROW(row, db, "SELECT name FROM usage WHERE uid = ? AND name IS NOT NULL", SQL_INT(uid))
        explain(&name, 0, "%s", db_text(row, 0));
    return name;
}

uint32_t settings_retire_user(struct db *db, uint32_t uid)
{
    static const char *const moves[] = {
#define MOVE(table) "UPDATE " table " SET uid = ?2 WHERE uid = ?1"
        MOVE("usage"),  MOVE("jobs"),    MOVE("blobs"),  MOVE("run_estimates"), MOVE("batch_hooks"),
        MOVE("limits"), MOVE("expired"), MOVE("ledger"), MOVE("batches")};
    int64_t former =
        db_run(db, "SELECT ifnull(min(uid), ?1) - 1 FROM usage WHERE uid BETWEEN ?2 AND ?1",
               SQL_INT(NO_ACCOUNT), SQL_INT(NO_ACCOUNT - FORMER_ACCOUNTS_MAX));

    for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
        db_run(db, moves[i], SQL_INT(uid), SQL_INT(former));
    db_run(db, "UPDATE usage SET name = name || '~' || (?2 - uid) WHERE uid = ?1", SQL_INT(former),
           SQL_INT(NO_ACCOUNT));
    return (uint32_t)former;
}

void settings_save_usage(struct store *store, const struct user_usage *u)
{
    store_run(
        store, WRITE_LAZY,
        "UPDATE usage SET shares_at = ?2, shares = ?3, last_run = ?4, earlier_run = ?5 WHERE uid = ?1",
        SQL_INT(u->uid), SQL_REAL(u->at), SQL_REAL(u->usage), SQL_REAL(u->runs[0]),
        SQL_REAL(u->runs[1]));
}

size_t settings_read_usages(struct db *db, struct user_usage **usages)
{
    size_t count = 0;

    FOR_EACH_ROW(row, db, "SELECT uid, shares_at, shares, last_run, earlier_run FROM usage")
        *APPEND(*usages, count) =
            (struct user_usage){(uint32_t)sqlite3_column_int64(row, 0),
                                sqlite3_column_double(row, 1),
                                sqlite3_column_double(row, 2),
                                {sqlite3_column_double(row, 3), sqlite3_column_double(row, 4)}};
    return count;
}

void settings_save_estimate(struct store *store, const struct run_estimate *e)
{
    store_run(
        store, WRITE_LAZY, "INSERT OR REPLACE INTO run_estimates VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        SQL_INT(e->uid), SQL_INT((int64_t)e->kind), SQL_REAL(e->at), SQL_REAL(e->runs[0]),
        SQL_REAL(e->runs[1]), SQL_REAL(e->peaks[0]), SQL_REAL(e->peaks[1]), SQL_INT(e->peak_count));
}

void settings_forget_estimates(struct store *store, int64_t kept)
{
    store_run(
        store, WRITE_LAZY,
        "DELETE FROM run_estimates WHERE at < (SELECT at FROM run_estimates ORDER BY at DESC LIMIT 1 OFFSET ?)",
        SQL_INT(kept));
}

size_t settings_read_estimates(struct db *db, struct run_estimate **estimates)
{
    size_t count = 0;

    FOR_EACH_ROW(row, db, "SELECT * FROM run_estimates ORDER BY at")
        *APPEND(*estimates, count) = (struct run_estimate){(uint32_t)sqlite3_column_int64(row, 0),
                                                           (uint64_t)sqlite3_column_int64(row, 1),
                                                           db_real(row, 2),
                                                           {db_real(row, 3), db_real(row, 4)},
                                                           {db_real(row, 5), db_real(row, 6)},
                                                           (unsigned)sqlite3_column_int64(row, 7)};
    return count;
}

void settings_save_limit(struct store *store, const struct stored_limit *limit)
{
    store_run(store, 0,
              limit->most ? "INSERT OR REPLACE INTO limits VALUES (?, ?, ?, ?, ?)"
                          : "DELETE FROM limits WHERE uid = ? AND label = ?",
              SQL_INT(limit->uid), SQL_TEXT(limit->label), SQL_INT((int64_t)limit->most),
              SQL_REAL(limit->for_batch ? clock_seconds(CLOCK_REALTIME) : NAN),
              SQL_INT(limit->by_admin));
}

size_t settings_read_limits(struct db *db, double over_before, struct stored_limit **limits)
{
    size_t count = 0;

    FOR_EACH_ROW(
        row, db,
        "SELECT uid, label, most, batch_at > 0, by_admin FROM limits WHERE ?1 IS NULL"
        " OR (batch_at < ?1 AND NOT EXISTS (SELECT 1 FROM labels WHERE label = limits.label))",
        SQL_REAL(over_before))
        *APPEND(*limits, count) =
            (struct stored_limit){(uint32_t)sqlite3_column_int64(row, 0), xstrdup(db_text(row, 1)),
                                  (size_t)sqlite3_column_int64(row, 2), sqlite3_column_int(row, 3),
                                  sqlite3_column_int(row, 4)};
    return count;
}

void settings_save_drain(struct store *store, const struct drain *drain)
{
    store_run(store, 0,
              drain->is_on ? "INSERT OR REPLACE INTO drain VALUES (1, ?, ?, ?)"
                           : "DELETE FROM drain",
              SQL_REAL(drain->by), SQL_INT(drain->requeues), SQL_TEXT(drain->message));
}

struct drain settings_read_drain(struct db *db)
{
    struct drain drain = {0};

    FOR_EACH_ROW(row, db, "SELECT deadline, requeue, message FROM drain") {
        drain = (struct drain){true, db_real(row, 0), sqlite3_column_int(row, 1), drain.message};
        if (*db_text(row, 2))
            explain(&drain.message, 0, "%s", db_text(row, 2));
    }
    return drain;
}

void settings_save_watched_from(struct store *store, int64_t id)
{
    store_run(store, WRITE_LAZY, "UPDATE meta SET watched_from = ?", SQL_INT(id));
}
