#include "store/expired.h"

/* A count is kept so long after its label's last job has gone, and a user has at most so many. */
#define KEPT_FOR (30 * 86400.0)
#define COUNTS_MAX 10000

#define FILTERED                                                                                   \
    "?1 IN (uid, -1) AND (?2 >> state) & 1 AND (?3 IS NULL OR uid IN (" USER_NAMED("?3") "))"

void expired_add(struct db *db, int64_t id, double keep_finished)
{
    db_run(
        db,
        "DELETE FROM expired AS e WHERE (label, uid) IN (SELECT value, uid FROM jobs, json_each(labels) WHERE jobs.id = ?)"
        " AND NOT EXISTS (SELECT 1 FROM current_expired WHERE (label, uid, state) = (e.label, e.uid, e.state))",
        SQL_INT(id));
    db_run(
        db,
        "INSERT INTO expired SELECT DISTINCT value, uid, state, 1, ?1, ?2, finished_at + ?3 FROM jobs, json_each(labels)"
        " WHERE jobs.id = ?1 ON CONFLICT DO UPDATE SET count = count + 1, at = ?2, stale_at = excluded.stale_at",
        SQL_INT(id), SQL_REAL(clock_seconds(CLOCK_REALTIME)), SQL_REAL(keep_finished));
}

void expired_trim(struct db *db)
{
    FOR_EACH_ROW(user, db, "SELECT uid FROM usage")
        db_run(
            db,
            "DELETE FROM expired AS e WHERE uid = ?1 AND at < max(?2, ifnull("
            "  (SELECT at FROM expired WHERE uid = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?3), 0))"
            " AND NOT EXISTS (SELECT 1 FROM labels CROSS JOIN jobs ON id = job WHERE label = e.label AND uid = ?1)",
            SQL_INT(sqlite3_column_int64(user, 0)),
            SQL_REAL(clock_seconds(CLOCK_REALTIME) - KEPT_FOR), SQL_INT(COUNTS_MAX));
}

static bool can_apply(const struct filter *filter)
{
    return !filter->ids && !filter->pool && !filter->key_prefix && !filter->where &&
           !filter->call && filter->since == 0;
}

struct expired expired_read(struct db *db, const struct filter *filter)
{
    struct expired expired = {0};

    if (!filter->label || !can_apply(filter))
        return expired;
    FOR_EACH_ROW(row, db,
                 "SELECT state, sum(count), min(first_id) FROM current_expired WHERE " FILTERED
                 " AND label = ?4 GROUP BY state",
                 SQL_INT(filter->uid), SQL_INT(filter->states ? filter->states : STATES_FINISHED),
                 SQL_TEXT(filter->user), SQL_TEXT(filter->label)) {
        expired.counts[db_state(row, 0)] = sqlite3_column_int64(row, 1);
        expired.ids[db_state(row, 0)] = sqlite3_column_int64(row, 2);
    }
    return expired;
}

/* Another label's count goes too if it is of the same jobs, as that of a batch's own label is. */
void expired_forget(struct store *store, const struct filter *filter)
{
    if (can_apply(filter))
        store_run(store, 0,
                  "DELETE FROM expired WHERE (first_id, count) IN"
                  " (SELECT first_id, count FROM expired WHERE " FILTERED
                  " AND ifnull(label = ?4, 1))",
                  SQL_INT(filter->uid), SQL_INT(filter->states), SQL_TEXT(filter->user),
                  SQL_TEXT(filter->label));
}
