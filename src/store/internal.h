/* What opening.c, store.c and writer.c share. */
#pragma once

#include <pthread.h>

#include "store/db.h"
#include "store/store.h"

#define SHARED_DBS_MAX 8

STAILQ_HEAD(writes, write);

struct writer {
    struct thread *thread;
    struct deferred *flush, *retry;
    struct writes pending, set_aside;
    bool urgent;
    bool want_full_sync;
    char *trouble;

    /* From here on, all is the thread's while `busy`. */
    bool busy;
    struct db *db;
    struct chore commit;
    struct writes batch;
    bool full_sync, has_full_sync;
    char *failure;
    int last_id_file;
    int64_t inserted_id; /* the highest in this batch, or 0 */
    bool shrunk;
    bool room_checked;
    char *refusal;
};

struct reader {
    struct thread *thread;
    struct db *db;
};

struct opening {
    char *path;
    int64_t format;
    int64_t highest_id; /* that the directory shows */
    /* Until it is joined, this thread has the writer's database and `failure`. */
    struct thread *checker;
    struct chore check;
    char *failure;
};

struct store {
    struct directories directories;
    int lock;
    char *id;
    struct opening opening;
    struct writer writer;
    struct reader quick, slow;

    /* For workers: one for each core, so that they seldom wait for each other. */
    struct shared_db {
        pthread_mutex_t lock;
        struct db *db;
    } shared[SHARED_DBS_MAX];
    size_t shared_count;
};

int writer_start(struct store *store, struct loop *loop);
