#include "store/parts.h"

/* The cost of a row of `needs`, with its index. */
#define NEED_OVERHEAD 40

void parts_charge(struct db *db, uint32_t uid, size_t input, bool finished)
{
    db_run(db,
           "INSERT INTO usage (uid, input, finished) VALUES (?1, ?2, ?3)"
           " ON CONFLICT DO UPDATE SET input = input + ?2, finished = finished + ?3",
           SQL_INT(uid), SQL_INT((int64_t)input), SQL_INT(finished));
}

static int64_t intern(struct db *db, uint32_t uid, struct shared_text *text)
{
    if (text->generation == db_generation(db) && text->blob_uid == uid)
        return text->blob;

    struct bound hash = SQL_INT((int64_t)hash_bytes(text->data, text->size));
    struct bound data = SQL_BLOB(text->data, text->size);
    text->blob = db_run(db, "SELECT id FROM blobs WHERE uid = ? AND hash = ? AND data = ?",
                        SQL_INT(uid), hash, data);
    if (!text->blob) {
        db_run(db, "INSERT INTO blobs (uid, hash, data) VALUES (?, ?, ?)", SQL_INT(uid), hash,
               data);
        text->blob = sqlite3_last_insert_rowid(db_handle(db));
        parts_charge(db, uid, text->size, false);
    }
    text->blob_uid = uid;
    text->generation = db_generation(db);
    return text->blob;
}

size_t parts_bind(struct db *db, uint32_t uid, const struct spec *spec, struct bound *values)
{
    size_t size = spec->need_count * NEED_OVERHEAD;
    for (enum field field = 0; field < FIELD_COLUMNS; field++) {
        struct shared_text *text = spec->fields[field].text;
        if (!spec_has(spec, field))
            values[field] = SQL_NULL;
        else if (!text)
            values[field] = SQL_REAL(spec_number(spec, field));
        else if (field == FIELD_ENV || field == FIELD_STDIN)
            values[field] = SQL_INT(intern(db, uid, text));
        else
            values[field] = SQL_TEXT(text->data);
        size += text && values[field].type == SQLITE_TEXT ? text->size : 0;
    }
    return size;
}

void parts_add_labels(struct db *db, int64_t id, const struct spec *spec)
{
    if (spec_has(spec, FIELD_LABELS))
        db_run(db, "INSERT OR IGNORE INTO labels SELECT value, ? FROM json_each(?)", SQL_INT(id),
               SQL_TEXT(spec_text(spec, FIELD_LABELS)));
}

void parts_remove_labels(struct db *db, int64_t id)
{
    db_run(db,
           "DELETE FROM labels WHERE job = ?1 AND label IN"
           " (SELECT value FROM json_each((SELECT labels FROM jobs WHERE id = ?1)))",
           SQL_INT(id));
}

/* A job named by both lists must succeed. */
void parts_add_needs(struct db *db, int64_t id, const struct spec *spec)
{
    for (enum field field = FIELD_AFTER; field <= FIELD_AFTER_ANY; field++)
        if (spec_has(spec, field))
            db_run(db,
                   "INSERT INTO needs SELECT ?1, value, ?2, NULL FROM json_each(?3) WHERE true"
                   " ON CONFLICT DO UPDATE SET strict = max(strict, ?2)",
                   SQL_INT(id), SQL_INT(field == FIELD_AFTER), SQL_TEXT(spec_text(spec, field)));
}

void parts_drop_blobs(struct db *db, const int64_t blobs[PARTS_BLOBS])
{
    for (size_t i = 0; i < PARTS_BLOBS; i++)
        if (blobs[i] && db_run(db,
                               "DELETE FROM blobs WHERE id = ?1"
                               " AND NOT EXISTS (SELECT 1 FROM jobs WHERE env = ?1)"
                               " AND NOT EXISTS (SELECT 1 FROM jobs WHERE stdin = ?1)"
                               " RETURNING id",
                               SQL_INT(blobs[i])))
            db_next_generation(db);
}
