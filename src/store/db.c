#include "store/db.h"

#include <errno.h>
#include <math.h>

#include <search.h>
#include <string.h>

#define BUSY_TIMEOUT_MS 2000

struct prepared {
    uintptr_t source; /* the address of its text, or of the function that writes that */
    sqlite3_stmt *statement;
};

struct db {
    sqlite3 *handle;
    void *statements; /* a tsearch(3) tree of struct prepared */
    char *error;
    int error_code;
    uint64_t generation;
    struct postponed postponed;
};

static void note_error(struct db *db)
{
    int code = sqlite3_errcode(db->handle);
    int system =
        code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db->handle) : 0;
    if (db->error)
        return;
    db->error_code = code;
    db->error = xasprintf("%s%s%s", sqlite3_errmsg(db->handle), system ? ": " : "",
                          system ? strerror(system) : "");
}

struct db *db_open(const char *path, int flags)
{
    struct db *db = xcalloc(1, sizeof(*db));
    db->generation = 1;
    if (sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS) != SQLITE_OK)
        note_error(db);
    if (!db->handle)
        out_of_memory();
    return db;
}

static void free_prepared(void *data)
{
    struct prepared *prepared = data;
    sqlite3_finalize(prepared->statement);

    free(prepared);
}

void db_close(struct db *db)
{
    if (!db)
        return;
    tdestroy(db->statements, free_prepared);
    sqlite3_close(db->handle);
    buffer_free(&db->postponed.data);
    free(db->error);
    free(db);
}

sqlite3 *db_handle(const struct db *db)
{
    return db->handle;
}

int db_check(struct db *db, char **why)
{
    AUTO_FREE char *error = TAKE(db->error);
    if (error && why)
        explain(why, 0, "%s", error);
    return error ? -EIO : 0;
}

bool db_failed(const struct db *db)
{
    return db->error;
}

bool db_blames_statement(const struct db *db)
{
    int code = db->error ? db->error_code : SQLITE_OK;
    return code == SQLITE_ERROR || code == SQLITE_CONSTRAINT || code == SQLITE_TOOBIG ||
           code == SQLITE_MISMATCH || code == SQLITE_CORRUPT;
}

static int compare_sources(const void *a, const void *b)
{
    return COMPARE(((const struct prepared *)a)->source, ((const struct prepared *)b)->source);
}

static sqlite3_stmt *find_statement(const struct db *db, uintptr_t source)
{
    struct prepared **found =
        tfind(&(struct prepared){source, NULL}, &db->statements, compare_sources);
    return found ? (*found)->statement : NULL;
}

static sqlite3_stmt *keep_statement(struct db *db, uintptr_t source, const char *sql)
{
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL)) {
        note_error(db);
        return NULL;
    }
    struct prepared *prepared = xmalloc(sizeof(*prepared));
    *prepared = (struct prepared){source, statement};
    if (!tsearch(prepared, &db->statements, compare_sources))
        out_of_memory();
    return statement;
}

static int bind(sqlite3_stmt *statement, int index, const struct bound *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, index, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, index, value->data, value->size, SQLITE_STATIC);
    default:
        return SQLITE_OK;
    }
}

/* Values past the statement's last parameter are left out. */
static sqlite3_stmt *bind_all(struct db *db, sqlite3_stmt *statement, const struct bound *values)
{
    int count = sqlite3_bind_parameter_count(statement);

    /* Most of a job's values are NULL, and this sets them all at once. */
    if (statement)
        sqlite3_clear_bindings(statement);
    for (int i = 0; i < count && values[i].type; i++)
        if (bind(statement, i + 1, &values[i]) != SQLITE_OK)
            note_error(db);
    return statement;
}

sqlite3_stmt *db_prepare(struct db *db, const char *sql, const struct bound *values)
{
    if (db->error)
        return NULL;
    sqlite3_stmt *statement = find_statement(db, (uintptr_t)sql);
    return bind_all(db, statement ? statement : keep_statement(db, (uintptr_t)sql, sql), values);
}

sqlite3_stmt *db_prepare_written(struct db *db, void (*write_sql)(struct buffer *sql),
                                 const struct bound *values)
{
    if (db->error)
        return NULL;
    sqlite3_stmt *statement = find_statement(db, (uintptr_t)write_sql);
    if (!statement) {
        AUTO_BUFFER struct buffer sql = {0};
        write_sql(&sql);
        statement = keep_statement(db, (uintptr_t)write_sql, sql.data);
    }
    return bind_all(db, statement, values);
}

sqlite3_stmt *db_prepare_once(struct db *db, const char *sql, const struct bound *values)
{
    sqlite3_stmt *statement = NULL;
    if (!db->error && sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL) != SQLITE_OK)
        note_error(db);
    return bind_all(db, statement, values);
}

bool db_next(struct db *db, sqlite3_stmt *statement)
{
    int code = db->error ? SQLITE_DONE : sqlite3_step(statement);
    if (code == SQLITE_ROW)
        return true;
    if (code != SQLITE_DONE)
        note_error(db);
    sqlite3_reset(statement);
    return false;
}

int64_t db_finish(struct db *db, sqlite3_stmt *statement)
{
    int64_t value = 0;
    while (db_next(db, statement))
        value = sqlite3_column_int64(statement, 0);
    return value;
}

void db_script(struct db *db, const char *sql)
{
    if (!db->error && sqlite3_exec(db->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
        note_error(db);
}

const char *db_text(sqlite3_stmt *statement, int column)
{
    if (sqlite3_column_type(statement, column) == SQLITE_NULL)
        return "";
    const unsigned char *text = sqlite3_column_text(statement, column);
    if (!text && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM)
        out_of_memory();
    return text ? (const char *)text : "";
}

double db_real(sqlite3_stmt *statement, int column)
{
    bool null = sqlite3_column_type(statement, column) == SQLITE_NULL;
    return null ? NAN : sqlite3_column_double(statement, column);
}

enum job_state db_state(sqlite3_stmt *statement, int column)
{
    unsigned state = (unsigned)sqlite3_column_int(statement, column);
    return state < JOB_STATE_COUNT ? state : JOB_LOST;
}

uint64_t db_generation(const struct db *db)
{
    return db->generation;
}

void db_next_generation(struct db *db)
{
    db->generation++;
}

struct postponed *db_postponed(struct db *db)
{
    return &db->postponed;
}

void db_catch_up(struct db *db)
{
    if (db->postponed.data.size > 0)
        db->postponed.write(db, db->postponed.data.data);
    buffer_resize(&db->postponed.data, 0);
}
