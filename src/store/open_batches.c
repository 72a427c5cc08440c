#include "store/open_batches.h"

/* A batch may wait so long for its first item, and a user has at most so many rows. */
#define PATIENCE 86400.0
#define ROWS_MAX 10000

#define DELETE_EMPTY                                                                                                                          \
    "DELETE FROM open_batches AS b WHERE NOT EXISTS (SELECT 1 FROM labels CROSS JOIN jobs ON id = job WHERE label = b.batch AND uid = b.uid)" \
    " AND NOT EXISTS (SELECT 1 FROM expired WHERE label = b.batch AND uid = b.uid)"

void open_batches_add(struct store *store, uint32_t uid, const char *batch, const char *labels)
{
    store_run(
        store, WRITE_LAZY,
        "INSERT OR REPLACE INTO open_batches SELECT value, ?1, ?2, ?4, NULL FROM json_each(?3) UNION SELECT ?2, ?1, ?2, ?4, NULL",
        SQL_INT(uid), SQL_TEXT(batch), SQL_TEXT(labels), SQL_REAL(clock_seconds(CLOCK_REALTIME)));
    store_run(store, WRITE_LAZY,
              "DELETE FROM open_batches WHERE uid = ?1 AND at <"
              " (SELECT at FROM open_batches WHERE uid = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?2)",
              SQL_INT(uid), SQL_INT(ROWS_MAX));
}

void open_batches_remove(struct store *store, uint32_t uid, const char *batch)
{
    store_run(store, WRITE_LAZY,
              "UPDATE open_batches SET complete = 1 WHERE uid = ?1 AND batch = ?2", SQL_INT(uid),
              SQL_TEXT(batch));
    store_run(store, WRITE_LAZY,
              "DELETE FROM open_batches WHERE uid = ?1 AND batch = ?2 AND EXISTS"
              " (SELECT 1 FROM labels CROSS JOIN jobs ON id = job WHERE label = ?2 AND uid = ?1)",
              SQL_INT(uid), SQL_TEXT(batch));
    store_run(store, WRITE_LAZY, DELETE_EMPTY " AND uid = ?1 AND label = ?2 AND batch != ?2",
              SQL_INT(uid), SQL_TEXT(batch));
}

void open_batches_trim(struct db *db)
{
    db_run(db, DELETE_EMPTY " AND at < ?", SQL_REAL(clock_seconds(CLOCK_REALTIME) - PATIENCE));
}

void open_batches_clean(struct store *store, const struct filter *filter)
{
    if (!filter->ids)
        store_run(
            store, 0,
            DELETE_EMPTY
            " AND ?1 IN (uid, -1) AND (?2 IS NULL OR batch IN (SELECT batch FROM open_batches WHERE label = ?2))",
            SQL_INT(filter->uid), SQL_TEXT(filter->label));
}

bool open_batches_have(struct db *db, const struct filter *filter)
{
    return filter->label && !filter->ids &&
           db_run(db, "SELECT " HAS_OPEN_BATCH("?1", "?2"), SQL_TEXT(filter->label),
                  SQL_INT(filter->uid));
}

bool open_batches_know(struct db *db, const struct filter *filter)
{
    return db_run(db, "SELECT 1 FROM open_batches WHERE label = ? AND ? IN (uid, -1)",
                  SQL_TEXT(filter->label), SQL_INT(filter->uid));
}
