/* The batches that may lack jobs, because their submitters have not said that they have all. */
#pragma once

#include "store/filter.h"
#include "store/store.h"

/* SQL that tells whether a label of a user's has such a batch. */
#define HAS_OPEN_BATCH(label, uid)                                                                 \
    "EXISTS (SELECT 1 FROM open_batches AS o WHERE o.complete IS NULL AND o.label = " label        \
    " AND " uid " IN (o.uid, -1))"

/* For the loop. `labels` is a JSON list of the other labels that its jobs have, or NULL. */
void open_batches_add(struct store *store, uint32_t uid, const char *batch, const char *labels);
void open_batches_remove(struct store *store, uint32_t uid, const char *batch);
/* For the writer: forgets those that have no job left, unless they may be about to get their first.
 */
void open_batches_trim(struct db *db);
/* For the loop: the same for those of a label, or of all, whose jobs have just been cleaned. */
void open_batches_clean(struct store *store, const struct filter *filter);
/* For a reader: whether the filter goes by a label that has one. */
bool open_batches_know(struct db *db, const struct filter *filter);
bool open_batches_have(struct db *db, const struct filter *filter);
