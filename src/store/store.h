/*
 * The state directory, and the threads that use its database: one writes, in order, committing all
 * that has piled up at once; two read. Only the event loop calls this, except where noted.
 */
#pragma once

#include "loop/thread.h"
#include "store/db.h"

struct store;

/* The state directory's own directories. Any thread may use them. */
struct directories {
    int state;
    int output;
    int runners;
    int trash;
};

/* Called often during slow work at the start, by any thread whose work moves on. It gives 0. */
struct progress_hook {
    int (*call)(void *data);
    void *data;
};

/*
 * Locks the directory, and begins to check the database. Gives -EBUSY if another daemon has it.
 * The check takes about as long as reading every job, so the two are done side by side.
 */
int store_open(struct loop *loop, const char *path, struct progress_hook progress,
               struct store **result, char **why);
/* Until this has given 0, act on nothing that was read, and do not run the loop. */
int store_await_check(struct store *store, char **why);
/* In its place, if the reading has failed. Gives -EIO. */
int store_refuse(struct store *store, const char *cause, char **why);
void store_close(struct store *store);
const struct directories *store_directories(const struct store *store);
const char *store_id(const struct store *store);
void store_set_sync(struct store *store, bool full);

enum write_flag {
    /* No client is waiting, so it may share a later commit. */
    WRITE_LAZY = 1,
    /* It fails if its commit does. Any other write is repeated until the disk takes it. */
    WRITE_REFUSABLE = 2,
    /* If it fails by its own fault, it is set aside and tried again. Any other write then fails. */
    WRITE_ESSENTIAL = 4,
};

struct write {
    STAILQ_ENTRY(write) link;
    unsigned flags;
    bool taken;  /* by the writer's thread */
    char *fault; /* why it cannot be applied, while the others of its batch can */
    /* On the writer's thread, in a transaction; again if that is rolled back. */
    void (*apply)(struct write *write, struct db *db);
    /* On the loop, in the order of the writes. `failure` is NULL once it is committed. */
    void (*done)(struct write *write, const char *failure);
};

/* Without `apply` it is a barrier: `done` follows the earlier writes' commit, or its failure. */
void store_write(struct store *store, struct write *write, unsigned flags,
                 void (*apply)(struct write *write, struct db *db),
                 void (*done)(struct write *write, const char *failure));
/* Queues one statement, as a write that nothing waits for. The text must be a constant. */
void store_queue(struct store *store, unsigned flags, const char *sql, const struct bound *values);
#define store_run(store, flags, sql, ...) store_queue(store, flags, sql, SQL_VALUES(__VA_ARGS__))
/* Makes a barrier of a write that a later one makes needless, unless the writer has it already. */
void store_skip(struct write *write);
/* Commits lazy writes without more delay. */
void store_hurry(struct store *store);
bool store_is_idle(const struct store *store);
/* Whether an essential write has been set aside. */
bool store_is_behind(const struct store *store);
/* Why writes are failing, or NULL. */
const char *store_trouble(const struct store *store);
/* For `apply`: why no new job may be stored now, or NULL. */
const char *store_refusal(struct store *store);

/* For `apply`: it has stored a new job; or has given pages back. */
void store_note_insert(struct store *store, int64_t id);
void store_note_shrink(struct store *store);

enum read_flag {
    /* It may take long, and so goes to the reader that no submission waits for. */
    READ_SLOW = 1,
    /* It sees every write that was asked for before it, unless the disk refuses those. */
    READ_FRESH = 2,
    /* Its statements are one transaction, and so see the store at one moment. */
    READ_SNAPSHOT = 4,
};

struct read {
    struct write barrier;
    struct chore chore;
    struct reader *reader;
    unsigned flags;
    char *failure;
    void (*run)(struct read *read, struct db *db); /* on a reader's thread */
    void (*done)(struct read *read, const char *failure);
};

void store_read(struct store *store, struct read *read, unsigned flags,
                void (*run)(struct read *read, struct db *db),
                void (*done)(struct read *read, const char *failure));

/* A connection for reading that the workers on one core share. For any thread that may block. */
struct db *store_borrow(struct store *store);
void store_return(struct store *store, const struct db *db);
