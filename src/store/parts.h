/* What a job has in other tables: shared blobs, labels, dependencies and its user's account. */
#pragma once

#include "store/db.h"
#include "store/spec.h"

/* A job's environment and its input. */
#define PARTS_BLOBS 2

void parts_charge(struct db *db, uint32_t uid, size_t input, bool finished);

/* Stores the blobs, fills the values of SPEC_COLUMNS, and gives the bytes that they add to a row.
 */
size_t parts_bind(struct db *db, uint32_t uid, const struct spec *spec, struct bound *values);
/* Deletes those that no job uses any more. */
void parts_drop_blobs(struct db *db, const int64_t blobs[PARTS_BLOBS]);

void parts_add_labels(struct db *db, int64_t id, const struct spec *spec);
void parts_remove_labels(struct db *db, int64_t id);
void parts_add_needs(struct db *db, int64_t id, const struct spec *spec);
