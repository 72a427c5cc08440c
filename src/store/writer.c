/* Group commit. The loop gathers writes while the writer's thread commits the batch before. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "store/internal.h"
#include "store/last_id.h"
#include "wire/output.h"

#define LAZY_DELAY 0.02
#define RETRY_DELAY 0.25
#define SET_ASIDE_DELAY 1.0
/* Bounds the time that the loop spends on one batch's callbacks. */
#define BATCH_MAX 1024
/* Beside enum write_flag: its fault is in the log. */
#define WRITE_REPORTED 0x100

static void roll_back(struct db *db)
{
    db_next_generation(db);
    buffer_resize(&db_postponed(db)->data, 0);
    db_script(db, sqlite3_get_autocommit(db_handle(db)) ? "" : "ROLLBACK");
}

/* Gives false, with all undone, if a write has turned out to fail by its own fault. */
static bool apply_batch(struct writer *writer)
{
    struct db *db = writer->db;
    struct write *write;
    bool begun = false;

    writer->room_checked = writer->shrunk = false;
    writer->inserted_id = 0;
    STAILQ_FOREACH(write, &writer->batch, link) {
        if (!write->apply || write->fault || db_failed(db))
            continue;
        if (!begun)
            db_run(db, "BEGIN IMMEDIATE");
        begun = true;
        if (db_failed(db))
            break;
        write->apply(write, db);
        if (db_blames_statement(db)) {
            db_check(db, &write->fault);
            roll_back(db);
            return false;
        }
    }
    db_catch_up(db);
    if (begun)
        db_run(db, "COMMIT");
    return true;
}

static void commit(struct chore *chore)
{
    struct writer *writer = CONTAINER_OF(chore, struct writer, commit);
    struct db *db = writer->db;

    if (writer->full_sync != writer->has_full_sync)
        db_script(db,
                  writer->full_sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    writer->has_full_sync = writer->full_sync;
    while (!apply_batch(writer))
        continue;
    if (db_check(db, &writer->failure) < 0) {
        roll_back(db);
        /* Folding the log in lets the next commit reuse its space on a full disk. */
        db_script(db, "PRAGMA wal_checkpoint(PASSIVE)");
    } else if (writer->inserted_id) {
        last_id_write(writer->last_id_file, writer->inserted_id);
    }
    /* The file gets shorter only when the log is folded into it. */
    if (writer->shrunk)
        db_script(
            db,
            "PRAGMA busy_timeout = 20; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 2000");
    db_check(db, NULL);
}

static void schedule(struct writer *writer)
{
    if (writer->busy || STAILQ_EMPTY(&writer->pending))
        return;
    if (writer->urgent)
        deferred_soon(writer->flush);
    else
        deferred_after(writer->flush, writer->trouble ? RETRY_DELAY : LAZY_DELAY);
}

static void note_health(struct writer *writer, const char *failure, bool wrote)
{
    if (failure && !writer->trouble)
        log_error("cannot write to the store, and will keep trying: %s", failure);
    if (!failure && wrote && writer->trouble)
        log_info("the store can be written again");
    if (failure || wrote) {
        free(writer->trouble);
        writer->trouble = failure ? xstrdup(failure) : NULL;
    }
}

/* `lost` is the fault of an earlier write that has no client to tell, which its barrier does. */
static void finish(struct writer *writer, struct write *write, const char *failure, char **lost)
{
    AUTO_FREE char *fault = TAKE(write->fault);

    if (fault && !(write->flags & (WRITE_REFUSABLE | WRITE_REPORTED)))
        log_error("a change cannot be stored, and others go on without it: %s", fault);
    if (fault && (write->flags & WRITE_ESSENTIAL)) {
        write->flags |= WRITE_REPORTED;
        STAILQ_INSERT_TAIL(&writer->set_aside, write, link);
        deferred_after(writer->retry, SET_ASIDE_DELAY);
        return;
    }
    if (fault && !(write->flags & WRITE_REFUSABLE))
        explain(lost, 0, "%s", fault);
    write->done(write, fault ? fault : failure || write->apply ? failure : *lost);
}

static void committed(struct chore *chore)
{
    struct writer *writer = CONTAINER_OF(chore, struct writer, commit);
    AUTO_FREE char *failure = TAKE(writer->failure);
    AUTO_FREE char *lost = NULL;
    struct writes repeat = STAILQ_HEAD_INITIALIZER(repeat);
    struct write *write, *next;
    bool wrote = false;

    /* What could not be committed holds up all behind it, so that is refused now too. */
    if (failure) {
        STAILQ_CONCAT(&writer->batch, &writer->pending);
        writer->urgent = false;
    }
    STAILQ_FOREACH_SAFE(write, &writer->batch, link, next) {
        wrote = wrote || (write->apply && !write->fault);
        if (failure && !(write->flags & WRITE_REFUSABLE))
            STAILQ_INSERT_TAIL(&repeat, write, link);
        else
            finish(writer, write, failure, &lost);
    }
    STAILQ_CONCAT(&repeat, &writer->pending);
    STAILQ_CONCAT(&writer->pending, &repeat);

    note_health(writer, failure, wrote);
    writer->busy = false;
    schedule(writer);
}

static void retry_set_aside(void *data)
{
    struct writer *writer = data;

    STAILQ_CONCAT(&writer->pending, &writer->set_aside);
    schedule(writer);
}

static void flush(void *data)
{
    struct writer *writer = data;
    if (writer->busy || STAILQ_EMPTY(&writer->pending))
        return;

    STAILQ_INIT(&writer->batch);
    for (int i = 0; i < BATCH_MAX && !STAILQ_EMPTY(&writer->pending); i++) {
        struct write *write = STAILQ_FIRST(&writer->pending);
        STAILQ_REMOVE_HEAD(&writer->pending, link);
        STAILQ_INSERT_TAIL(&writer->batch, write, link);
        write->taken = true;
    }
    writer->urgent = !STAILQ_EMPTY(&writer->pending);
    writer->busy = true;

    writer->full_sync = writer->want_full_sync;
    thread_post(writer->thread, &writer->commit, commit, committed);
}

int writer_start(struct store *store, struct loop *loop)
{
    struct writer *writer = &store->writer;
    STAILQ_INIT(&writer->pending);
    STAILQ_INIT(&writer->set_aside);
    writer->flush = deferred_new(loop, flush, writer);
    writer->retry = deferred_new(loop, retry_set_aside, writer);
    writer->has_full_sync = writer->want_full_sync = true;
    return thread_start(loop, "store-writer", &writer->thread);
}

void store_set_sync(struct store *store, bool full)
{
    store->writer.want_full_sync = full;
}

void store_write(struct store *store, struct write *write, unsigned flags,
                 void (*apply)(struct write *write, struct db *db),
                 void (*done)(struct write *write, const char *failure))
{
    struct writer *writer = &store->writer;
    *write = (struct write){.flags = flags, .apply = apply, .done = done};
    STAILQ_INSERT_TAIL(&writer->pending, write, link);
    /* While the disk refuses, only a waiting client is worth an extra try. */
    if (writer->trouble ? flags & WRITE_REFUSABLE : !(flags & WRITE_LAZY))
        writer->urgent = true;
    schedule(writer);
}

struct statement {
    struct write write;
    const char *sql;
    struct bound values[];
};

static void apply_statement(struct write *write, struct db *db)
{
    const struct statement *statement = CONTAINER_OF(write, struct statement, write);
    db_finish(db, db_prepare(db, statement->sql, statement->values));
}

static void statement_done(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct statement *statement = CONTAINER_OF(write, struct statement, write);

    for (const struct bound *value = statement->values; value->type; value++)
        if (value->type == SQLITE_TEXT)
            free((char *)value->data);
}

void store_queue(struct store *store, unsigned flags, const char *sql, const struct bound *values)
{
    size_t count = 0;
    while (values[count].type)
        count++;

    struct statement *statement = xcalloc(1, sizeof(*statement) + (count + 1) * sizeof(*values));
    statement->sql = sql;
    for (size_t i = 0; i < count; i++)
        statement->values[i] = values[i].type == SQLITE_TEXT && values[i].data
                                   ? SQL_TEXT(xstrdup(values[i].data))
                                   : values[i];
    store_write(store, &statement->write, flags, apply_statement, statement_done);
}

void store_skip(struct write *write)
{
    if (!write->taken)
        write->apply = NULL;
}

void store_hurry(struct store *store)
{
    struct writer *writer = &store->writer;
    if (!writer->trouble && !STAILQ_EMPTY(&writer->pending))
        writer->urgent = true;
    schedule(writer);
}

bool store_is_idle(const struct store *store)
{
    return !store->writer.busy && STAILQ_EMPTY(&store->writer.pending);
}

bool store_is_behind(const struct store *store)
{
    return !STAILQ_EMPTY(&store->writer.set_aside);
}

const char *store_trouble(const struct store *store)
{
    return store->writer.trouble;
}

void store_note_insert(struct store *store, int64_t id)
{
    store->writer.inserted_id = id;
}

void store_note_shrink(struct store *store)
{
    store->writer.shrunk = true;
}

/* Files that are open stay writable, so a directory made read-only has to be asked. */
const char *store_refusal(struct store *store)
{
    struct writer *writer = &store->writer;
    if (writer->room_checked)
        return writer->refusal;
    writer->room_checked = true;

    char *before = TAKE(writer->refusal);
    if (!may_access(store->directories.state, ".", W_OK))
        writer->refusal = xasprintf("the state directory is not writable: %s", strerror(errno));
    else if (output_room(store->directories.state) <= 0)
        writer->refusal = xstrdup("the disk that holds the state directory is nearly full");
    if (writer->refusal && !before)
        log_warning("refusing new jobs: %s", writer->refusal);
    if (!writer->refusal && before)
        log_info("accepting new jobs again");
    free(before);
    return writer->refusal;
}
