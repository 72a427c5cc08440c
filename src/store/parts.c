#include "store/parts.h"

void parts_charge(struct db *db, uint32_t uid, size_t input, int finished, int unfinished)
{
    db_run(
        db,
        "INSERT OR FAIL INTO usage (uid, input, finished, unfinished) VALUES (?1, ?2, ?3, ?4) ON CONFLICT"
        " DO UPDATE SET input = input + ?2, finished = finished + ?3, unfinished = unfinished + ?4",
        SQL_INT(uid), SQL_INT((int64_t)input), SQL_INT(finished), SQL_INT(unfinished));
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
        parts_charge(db, uid, text->size, 0, 0);
    }
    text->blob_uid = uid;
    text->generation = db_generation(db);
    return text->blob;
}

static bool is_blob(enum field field)
{
    return job_fields[field].type->storage == STORED_AS_BLOB;
}

struct bound parts_bind(struct db *db, uint32_t uid, const struct spec *spec, enum field field)
{
    struct shared_text *text = spec->fields[field].text;

    if (!spec_has(spec, field))
        return SQL_NULL;
    if (!text)
        return SQL_REAL(spec_number(spec, field));
    return is_blob(field) ? SQL_INT(intern(db, uid, text)) : SQL_TEXT(text->data);
}

size_t parts_size(const struct spec *spec, enum field field)
{
    return is_blob(field) ? 0 : spec_text_size(spec, field);
}

void parts_add_labels(struct db *db, int64_t id, const char *labels)
{
    if (labels)
        db_run(db, "INSERT OR IGNORE INTO labels SELECT value, ? FROM json_each(?)", SQL_INT(id),
               SQL_TEXT(labels));
}

void parts_remove_labels(struct db *db, int64_t id)
{
    db_run(db,
           "DELETE FROM labels WHERE job = ?1 AND label IN"
           " (SELECT value FROM json_each((SELECT labels FROM jobs WHERE id = ?1)))",
           SQL_INT(id));
}

static void write_blob_query(struct buffer *sql)
{
    buffer_add_text(sql, "SELECT id");
    FOR_EACH_FIELD(field)
        if (is_blob(field))
            buffer_printf(sql, ", %s", field_column(field));
    buffer_add_text(sql, " FROM jobs WHERE id = ?");
}

struct blobs parts_blobs(struct db *db, int64_t id)
{
    struct blobs blobs = {0};
    sqlite3_stmt *row = db_prepare_written(db, write_blob_query, SQL_VALUES(SQL_INT(id)));

    for (int column = 1; db_next(db, row);)
        FOR_EACH_FIELD(field)
            if (is_blob(field))
                blobs.ids[field] = sqlite3_column_int64(row, column++);
    return blobs;
}

static void write_blob_deletion(struct buffer *sql)
{
    buffer_add_text(sql, "DELETE FROM blobs WHERE id = ?1");
    FOR_EACH_FIELD(field)
        if (is_blob(field))
            buffer_printf(sql, " AND NOT EXISTS (SELECT 1 FROM jobs WHERE %s = ?1)",
                          field_column(field));
    buffer_add_text(sql, " RETURNING id");
}

void parts_drop_blobs(struct db *db, const struct blobs *blobs)
{
    FOR_EACH_FIELD(field)
        if (blobs->ids[field] &&
            db_finish(db, db_prepare_written(db, write_blob_deletion,
                                             SQL_VALUES(SQL_INT(blobs->ids[field])))))
            db_next_generation(db);
}
