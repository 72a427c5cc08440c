#include "store/store.h"

#include <sched.h>

#include "store/internal.h"

/* The writer closes last, and so folds the log into the database. */
void store_close(struct store *store)
{
    struct thread *threads[] = {store->opening.checker, store->quick.thread, store->slow.thread,
                                store->writer.thread};
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        if (threads[i])
            thread_join(threads[i]);
    /* Never given back: a worker that is still alive must wait, and not read a closed store. */
    for (size_t i = 0; i < store->shared_count; i++) {
        pthread_mutex_lock(&store->shared[i].lock);
        db_close(store->shared[i].db);
    }
    db_close(store->quick.db);
    db_close(store->slow.db);
    db_close(store->writer.db);
}

const struct directories *store_directories(const struct store *store)
{
    return &store->directories;
}

const char *store_id(const struct store *store)
{
    return store->id;
}

static void run_read(struct chore *chore)
{
    struct read *read = CONTAINER_OF(chore, struct read, chore);
    struct db *db = read->reader->db;

    if (read->flags & READ_SNAPSHOT)
        db_run(db, "BEGIN");
    read->run(read, db);
    db_check(db, &read->failure);
    if (!sqlite3_get_autocommit(db_handle(db)))
        sqlite3_exec(db_handle(db), "COMMIT", NULL, NULL, NULL);
}

static void finish_read(struct chore *chore)
{
    struct read *read = CONTAINER_OF(chore, struct read, chore);
    AUTO_FREE char *failure = TAKE(read->failure);
    read->done(read, failure);
}

static void start_read(struct write *barrier, const char *failure UNUSED)
{
    struct read *read = CONTAINER_OF(barrier, struct read, barrier);
    thread_post(read->reader->thread, &read->chore, run_read, finish_read);
}

void store_read(struct store *store, struct read *read, unsigned flags,
                void (*run)(struct read *read, struct db *db),
                void (*done)(struct read *read, const char *failure))
{
    *read = (struct read){
        .reader = flags & READ_SLOW ? &store->slow : &store->quick,
        .flags = flags,
        .run = run,
        .done = done,
    };
    if ((flags & READ_FRESH) && !store_is_idle(store))
        store_write(store, &read->barrier, WRITE_REFUSABLE, NULL, start_read);
    else
        start_read(&read->barrier, NULL);
}

struct db *store_borrow(struct store *store)
{
    struct shared_db *own = &store->shared[(size_t)sched_getcpu() % store->shared_count];

    pthread_mutex_lock(&own->lock);
    return own->db;
}

void store_return(struct store *store, const struct db *db)
{
    for (size_t i = 0; i < store->shared_count; i++)
        if (store->shared[i].db == db)
            pthread_mutex_unlock(&store->shared[i].lock);
}
