#include "store/batches.h"

#include <math.h>

#include "store/db.h"

/* A batch may wait so long for its first item, and a user has at most so many without a job. */
#define PATIENCE 86400.0
#define EMPTY_MAX 10000

#define IS_EMPTY                                                                                          \
    "NOT EXISTS (SELECT 1 FROM labels CROSS JOIN jobs ON id = job WHERE label = b.label AND uid = b.uid)" \
    " AND NOT EXISTS (SELECT 1 FROM expired WHERE label = b.label AND uid = b.uid)"
#define HAS_LABEL(label)                                                                           \
    "(b.label = " label " OR " label " IN (SELECT value FROM json_each(b.labels)))"

void batches_save(struct store *store, const struct batch_row *batch, bool complete)
{
    store_run(
        store, WRITE_LAZY,
        "INSERT INTO batches VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL) ON CONFLICT DO UPDATE SET labels = ifnull(?3, labels),"
        " directory = ifnull(?4, directory), id_columns = ifnull(?5, id_columns), complete = ?6, at = ?7",
        SQL_INT(batch->uid), SQL_TEXT(batch->label), SQL_TEXT(batch->labels),
        SQL_TEXT(batch->directory), SQL_TEXT(batch->id_columns), SQL_INT(complete),
        SQL_REAL(clock_seconds(CLOCK_REALTIME)));
    store_run(
        store, WRITE_LAZY,
        "DELETE FROM batches AS b WHERE uid = ?1 AND at ="
        " (SELECT at FROM batches WHERE uid = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?2) AND " IS_EMPTY,
        SQL_INT(batch->uid), SQL_INT(EMPTY_MAX));
    /* An earlier try that made no job does not spoil the label. */
    if (complete)
        store_run(
            store, WRITE_LAZY,
            "DELETE FROM batches AS b INDEXED BY incomplete_batches WHERE NOT complete AND uid = ?1 AND " HAS_LABEL(
                "?2") " AND " IS_EMPTY,
            SQL_INT(batch->uid), SQL_TEXT(batch->label));
}

void batches_clean(struct store *store, const struct filter *filter)
{
    if (!filter->ids)
        store_run(store, 0,
                  "DELETE FROM batches AS b WHERE ?1 IN (uid, -1) AND (?2 IS NULL OR " HAS_LABEL(
                      "?2") ") AND " IS_EMPTY,
                  SQL_INT(filter->uid), SQL_TEXT(filter->label));
}

void batches_note_cleaned(struct db *db, int64_t id)
{
    db_run(
        db,
        "UPDATE batches SET cleaned_at = ?2 WHERE (uid, label) ="
        " (SELECT uid, batch FROM jobs WHERE id = ?1 AND replaced IS NULL AND NOT ifnull(transient, 0))",
        SQL_INT(id), SQL_REAL(clock_seconds(CLOCK_REALTIME)));
}

double batches_cleaned_at(struct db *db, int64_t uid, const char *label)
{
    double cleaned_at = NAN;

    FOR_EACH_ROW(
        row, db,
        "SELECT max(cleaned_at) FROM batches AS b WHERE uid = ?1 AND cleaned_at AND " HAS_LABEL(
            "?2"),
        SQL_INT(uid), SQL_TEXT(label))
        cleaned_at = db_real(row, 0);
    return cleaned_at;
}

void batches_trim(struct db *db)
{
    db_run(db, "DELETE FROM batches AS b WHERE at < ? AND " IS_EMPTY,
           SQL_REAL(clock_seconds(CLOCK_REALTIME) - PATIENCE));
}

bool batches_know(struct db *db, const struct filter *filter)
{
    return filter->label &&
           db_run(
               db,
               "SELECT 1 FROM batches AS b WHERE ?1 IN (uid, -1) AND " HAS_LABEL("?2") " LIMIT 1",
               SQL_INT(filter->uid), SQL_TEXT(filter->label));
}

bool batches_lack_jobs(struct db *db, const struct filter *filter)
{
    return filter->label && !filter->ids &&
           db_run(db, "SELECT " IS_INCOMPLETE("?1", "?2"), SQL_TEXT(filter->label),
                  SQL_INT(filter->uid));
}
