/*
 * The items of a batch. Each has one current job, and items_judge() has the one rule by which that
 * job is kept when its item is given again. For a reader's thread, or the writer's transaction.
 */
#pragma once

#include "store/batches.h"
#include "store/rows.h"

/* What a submission says about its place in its batch. */
struct item {
    char *name; /* NULL if it has none */
    int64_t number;
    int64_t call; /* the same for all that one run of a client submits, or 0 */

    bool resumes; /* the item may have a job already; the rest means nothing otherwise */
    bool forces, keeps_failure;
    double changed_at; /* the last change of what it reads or waits for, or 0 */
    double missing_at; /* when a file that it makes was found missing, or 0 */
};

struct verdict {
    const char *cause; /* why the item has to run, or NULL if its job is kept */

    /* About that job. The id is 0 if there is none. */
    int64_t id, number;
    enum job_state state;
    uint32_t attempt;
    double started_at;
    char pool[33];
    bool is_own;    /* the same call has submitted it */
    bool has_moved; /* it has another number, other cells that it does not use, or other labels */
};

struct verdict items_judge(struct db *db, uint32_t uid, const struct item *item,
                           const struct spec *spec);
/* For the loop: gives a job that is kept the item's number, cells and labels. */
void items_move(struct store *store, int64_t id, const struct item *item, const struct spec *spec);
/* Makes job `id` the current one of the item with that name. */
void items_replace(struct db *db, int64_t old_id, const char *name, int64_t id);

/* What a client has to know of a batch before it gives that again. */
struct recollection {
    struct batch_row batch; /* as the client has it */
    const char *key;        /* of --key, or NULL */

    char *directory;  /* JSON: that of its jobs, or NULL */
    char *id_columns; /* JSON: those of the client's that all its jobs have */
    int64_t last_number;
};

/*
 * The label's other jobs join the batch, and all are named by the id columns. If that takes a write
 * and `may_write` is false, it gives false. It changes nothing if the directory is another.
 */
bool items_recall(struct db *db, struct recollection *recollection, bool may_write);
