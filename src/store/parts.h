/* What a job has in other tables: shared blobs, labels and its user's account. */
#pragma once

#include "store/db.h"
#include "wire/spec.h"

/* Adds so many bytes and jobs to the user's account. */
void parts_charge(struct db *db, uint32_t uid, size_t input, int finished, int unfinished);
/* What the field's column is to hold. A blob is stored on the way. */
struct bound parts_bind(struct db *db, uint32_t uid, const struct spec *spec, enum field field);
/* The bytes that the field adds to the job's own row. */
size_t parts_size(const struct spec *spec, enum field field);

/* The blobs that a job uses, or 0, by field. */
struct blobs {
    int64_t ids[FIELD_COUNT];
};

struct blobs parts_blobs(struct db *db, int64_t id);
/* Deletes those that no job uses any more. */
void parts_drop_blobs(struct db *db, const struct blobs *blobs);

/* The labels are a JSON list, or NULL. */
void parts_add_labels(struct db *db, int64_t id, const char *labels);
void parts_remove_labels(struct db *db, int64_t id);
