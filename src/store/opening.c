/* Claiming the state directory, and checking its database before anything is written to that. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/claim.h"
#include "base/paths.h"
#include "store/files.h"
#include "store/internal.h"
#include "store/last_id.h"
#include "store/migrations.h"
#include "store/schema.h"
#include "store/search.h"
#include "store/wal_index.h"

#define STEPS_BETWEEN_REPORTS 10000

static int open_below(int parent, const char *name, int *fd)
{
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -errno;
    *fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? -errno : 0;
}

/* A POSIX lock, because no child inherits one: it is free the moment the daemon dies. */
static int take_lock(struct store *store, char **why)
{
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    store->lock = openat(store->directories.state, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->lock < 0)
        return -errno;
    if (fcntl(store->lock, F_SETLK, &whole) == 0)
        return 0;
    if (errno != EAGAIN && errno != EACCES)
        return -errno;
    fcntl(store->lock, F_GETLK, &whole);
    return explain(why, -EBUSY, "another tpoold (pid %d) is already using it", whole.l_pid);
}

static int claim_directory(struct store *store, const char *path, char **why)
{
    struct directories *directories = &store->directories;
    struct stat status;

    directories->state = make_directories(path);
    if (directories->state < 0)
        return directories->state;
    if (fstat(directories->state, &status) < 0)
        return -errno;
    if (status.st_uid != geteuid())
        return explain(why, -EPERM, "it belongs to another user (uid %u)", status.st_uid);
    if ((status.st_mode & 077) && fchmod(directories->state, 0700) < 0)
        return -errno;

    int r = take_lock(store, why);
    if (r == 0)
        r = claim_for_this_machine(path, why);
    if (r == 0)
        r = open_below(directories->state, "output", &directories->output);
    if (r == 0)
        r = open_below(directories->state, "runners", &directories->runners);
    return r < 0 ? r : open_below(directories->state, "trash", &directories->trash);
}

/* Its first query opens its files, so that a later shortage of descriptors cannot stop it. */
static int open_reading(const char *path, struct db **db, char **why)
{
    *db = db_open(path, SQLITE_OPEN_READONLY);
    db_script(*db, "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -512; SELECT * FROM meta");
    return db_check(*db, why);
}

static void check(struct chore *chore)
{
    struct store *store = CONTAINER_OF(chore, struct store, opening.check);

    if (store->opening.format > 0)
        schema_check(store->writer.db, &store->opening.failure);
}

static void checked(struct chore *chore UNUSED)
{
}

/* Waits for the check, and then makes the first writes, unless that has been done. */
static int make_writable(struct store *store)
{
    struct opening *opening = &store->opening;
    struct writer *writer = &store->writer;

    if (!opening->checker)
        return 0;
    thread_join(TAKE(opening->checker));
    if (opening->failure || schema_update(writer->db, opening->format, &opening->failure) < 0)
        return -EIO;
    writer->last_id_file = last_id_open(&store->directories, writer->db, opening->highest_id);
    if (writer->last_id_file < 0)
        return explain(&opening->failure, -EIO, "cannot open last-id beside it: %s",
                       strerror(-writer->last_id_file));
    sqlite3_progress_handler(db_handle(writer->db), 0, NULL, NULL);
    return db_check(writer->db, &opening->failure);
}

static int open_readers(struct store *store, char **why)
{
    const char *path = store->opening.path;
    int r;

    if ((r = open_reading(path, &store->quick.db, why)) < 0 ||
        (r = open_reading(path, &store->slow.db, why)) < 0)
        return r;
    while (store->shared_count < (size_t)MIN(get_nprocs(), SHARED_DBS_MAX)) {
        struct shared_db *shared = &store->shared[store->shared_count++];
        pthread_mutex_init(&shared->lock, NULL);
        if ((r = open_reading(path, &shared->db, why)) < 0)
            return r;
    }

    sqlite3_stmt *row = db_query(store->quick.db, "SELECT store_id FROM meta");
    while (db_next(store->quick.db, row))
        explain(&store->id, 0, "%s", db_text(row, 0));
    r = db_check(store->quick.db, why);
    return r == 0 && !store->id ? explain(why, -EIO, "it is damaged: it has no id") : r;
}

static int open_database(struct store *store, struct loop *loop, struct progress_hook progress,
                         char **why)
{
    struct opening *opening = &store->opening;
    /* New ids would be given the output of the old jobs that had them. */
    bool may_create = directory_is_empty(store->directories.output);
    struct db *db = store->writer.db =
        db_open(opening->path, SQLITE_OPEN_READWRITE | (may_create ? SQLITE_OPEN_CREATE : 0));

    sqlite3_progress_handler(db_handle(db), STEPS_BETWEEN_REPORTS, progress.call, progress.data);
    int r = schema_identify(db, may_create, &opening->format, why);
    if (r < 0)
        return r;
    opening->highest_id = last_id_seen(&store->directories);
    /* A store that is old, or is a backup, must be changed before it can be read. */
    bool is_readable = opening->format == STORE_FORMAT &&
                       search_last_id(db) >= opening->highest_id &&
                       db_run(db, "SELECT journal_mode = 'wal' FROM pragma_journal_mode");
    if ((r = db_check(db, why)) < 0)
        return r;
    if ((r = thread_start(loop, "store-check", &opening->checker)) < 0)
        return explain(why, r, "cannot start a thread: %s", strerror(-r));
    thread_post(opening->checker, &opening->check, check, checked);
    if (!is_readable && (r = make_writable(store)) < 0)
        return explain(why, r, "%s", opening->failure);
    return open_readers(store, why);
}

/* What the check has found says more than what a reader has stumbled on. */
int store_refuse(struct store *store, const char *cause, char **why)
{
    if (store->opening.checker)
        thread_join(TAKE(store->opening.checker));
    cause = store->opening.failure ? store->opening.failure : cause;
    return explain(why, -EIO, "cannot use the store %s, which is left as it was: %s",
                   store->opening.path, cause);
}

/* Fills *result even on failure, for store_close(). */
int store_open(struct loop *loop, const char *path, struct progress_hook progress,
               struct store **result, char **why)
{
    struct store *store = *result = xcalloc(1, sizeof(*store));
    AUTO_FREE char *cause = NULL;

    store->opening.path = xasprintf("%s/tpoold.db", path);
    /* Counting SQLite's memory would have every thread's allocations share a lock. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

    int r = claim_directory(store, path, &cause);
    if (r < 0)
        return explain(why, r, "cannot use the state directory %s: %s", path,
                       cause ? cause : strerror(-r));
    if (open_database(store, loop, progress, &cause) < 0)
        return store_refuse(store, cause, why);
    fsync(store->directories.state);
    wal_index_guard(store->opening.path);

    if ((r = writer_start(store, loop)) < 0 ||
        (r = thread_start(loop, "store-quick", &store->quick.thread)) < 0 ||
        (r = thread_start(loop, "store-slow", &store->slow.thread)) < 0)
        return explain(why, r, "cannot start a thread: %s", strerror(-r));
    return 0;
}

int store_await_check(struct store *store, char **why)
{
    return make_writable(store) < 0 ? store_refuse(store, store->opening.failure, why) : 0;
}
