/*
 * One SQLite connection, used by one thread at a time.
 *
 * The first error sticks and makes later calls do nothing, so a run of statements is checked once,
 * at its end, with db_check().
 */
#pragma once

#include <sqlite3.h>

#include "base/buffer.h"
#include "wire/state.h"

/* For SQL: the numbers of states, and two tests to put after one. */
#define WAITING "0"
#define QUEUED "1"
#define RUNNING "2"
#define SUCCEEDED "3"
#define UNFINISHED " <= " RUNNING
#define FINISHED " > " RUNNING

struct db;

/* A value to bind. Text and bytes are borrowed until the statement's last row. */
struct bound {
    int type; /* SQLITE_INTEGER and so on; 0 ends a list */
    union {
        int64_t integer;
        double real; /* NAN is NULL */
        const char *data;
    };
    size_t size;
};

#define SQL_INT(value) ((struct bound){SQLITE_INTEGER, .integer = (value)})
#define SQL_REAL(value) ((struct bound){SQLITE_FLOAT, .real = (value)})
#define SQL_TEXT(value) ((struct bound){SQLITE_TEXT, .data = (value)})
#define SQL_BLOB(bytes, count) ((struct bound){SQLITE_BLOB, .data = (bytes), .size = (count)})
#define SQL_NULL ((struct bound){.type = SQLITE_NULL})
#define SQL_INT_IF(known, value) ((known) ? SQL_INT(value) : SQL_NULL)
#define SQL_VALUES(...) ((const struct bound[]){__VA_ARGS__ __VA_OPT__(, ){0}})

struct db *db_open(const char *path, int flags);
void db_close(struct db *db);
sqlite3 *db_handle(const struct db *db);

/* Forgets the error that stuck, if any. Gives -EIO and its cause, if `why` is given. */
int db_check(struct db *db, char **why);
bool db_failed(const struct db *db);
/* Whether the error lies in a statement or in its rows, so that other statements may succeed. */
bool db_blames_statement(const struct db *db);

/* Statements are prepared once and found again by the text's address, so it must be a constant. */
sqlite3_stmt *db_prepare(struct db *db, const char *sql, const struct bound *values);
/* The same, for a text that a function writes. */
sqlite3_stmt *db_prepare_written(struct db *db, void (*write_sql)(struct buffer *sql),
                                 const struct bound *values);
/* For any other text. The caller finalizes the statement. */
sqlite3_stmt *db_prepare_once(struct db *db, const char *sql, const struct bound *values);
/* Steps to the next row. A caller that stops before the last calls sqlite3_reset(). */
bool db_next(struct db *db, sqlite3_stmt *statement);
/* Runs to the end, and gives the first column of the last row, or 0. */
int64_t db_finish(struct db *db, sqlite3_stmt *statement);
/* Runs several statements, without keeping them. */
void db_script(struct db *db, const char *sql);

#define db_query(db, sql, ...) db_prepare(db, sql, SQL_VALUES(__VA_ARGS__))
#define db_run(db, sql, ...) db_finish(db, db_query(db, sql, __VA_ARGS__))

/* Runs the statement after it, or the block, for each row of a query. */
#define FOR_EACH_ROW(row, db, ...)                                                                 \
    for (sqlite3_stmt * (row) = db_query(db, __VA_ARGS__); db_next(db, row);)

/* NULL reads as "" and as NAN. */
const char *db_text(sqlite3_stmt *statement, int column);
double db_real(sqlite3_stmt *statement, int column);
enum job_state db_state(sqlite3_stmt *statement, int column);

/* Changes whenever a row id that was remembered may have stopped being valid. */
uint64_t db_generation(const struct db *db);
void db_next_generation(struct db *db);

/* A write that later ones of its transaction may add to. It has no data while there is none. */
struct postponed {
    void (*write)(struct db *db, const void *data);
    struct buffer data;
};

struct postponed *db_postponed(struct db *db);
/* Makes that write. Call it before a commit. */
void db_catch_up(struct db *db);
