/*
 * The batches' own rows. A batch is a label whose jobs each have an item; see items.h. It is
 * incomplete from when its submitter opens it until they say that it has all its jobs.
 */
#pragma once

#include "store/db.h"
#include "store/filter.h"
#include "store/store.h"

/* SQL that tells whether a label of a user's is that of an incomplete batch, or of its jobs. */
#define IS_INCOMPLETE(label, uid)                                                                    \
    "EXISTS (SELECT 1 FROM batches AS o INDEXED BY incomplete_batches WHERE NOT o.complete AND " uid \
    " IN (o.uid, -1)"                                                                                \
    " AND " label " IN (SELECT value FROM json_each(o.labels) UNION SELECT o.label))"

/* The texts are JSON, but for the label. Each may be NULL, to keep what is stored. */
struct batch_row {
    uint32_t uid;
    const char *label;
    const char *labels; /* the others that its jobs have */
    const char *directory;
    const char *id_columns;
};

/* For the loop. */
void batches_save(struct store *store, const struct batch_row *batch, bool complete);
/* For the loop: forgets those of a label, or of all, whose jobs have just been cleaned. */
void batches_clean(struct store *store, const struct filter *filter);
/* For the writer: forgets those that have no job left, unless they may be about to get their first.
 */
void batches_trim(struct db *db);

/* For a reader: whether the filter goes by a label that has a batch; or an incomplete one. */
bool batches_know(struct db *db, const struct filter *filter);
bool batches_lack_jobs(struct db *db, const struct filter *filter);

/* Call before a job is cleaned. What waited for its batch then has less to go on. */
void batches_note_cleaned(struct db *db, int64_t id);
/* When a batch with the label last lost an item, or NAN. */
double batches_cleaned_at(struct db *db, int64_t uid, const char *label);
