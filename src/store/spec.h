/*
 * What a submitter said about a job, field by field, in the form in which it is stored. Texts are
 * shared, so that a connection's defaults cost nothing for each job. Only the loop counts their
 * references.
 */
#pragma once

#include "store/db.h"

/* The first FIELD_COLUMNS are in the order of SPEC_COLUMNS. */
enum field {
    FIELD_ARGV,
    FIELD_COMMAND,
    FIELD_PAYLOAD,
    FIELD_POOL,
    FIELD_CWD,
    FIELD_ENV,
    FIELD_STDIN,
    FIELD_UMASK,
    FIELD_NAME,
    FIELD_LABELS,
    FIELD_TIMEOUT,
    FIELD_PRIORITY,
    FIELD_DELAY,
    FIELD_AT,
    FIELD_AFTER,
    FIELD_AFTER_ANY,
    FIELD_RETRIES,
    FIELD_RETRY_DELAY,
    FIELD_KEY,
    FIELD_UNIQUE,
    FIELD_COLUMNS,
    FIELD_HOLD = FIELD_COLUMNS,
    FIELD_FOLLOW,
    FIELD_BLOCK,
    FIELD_COUNT,
};

#define SPEC_COLUMNS                                                                               \
    "argv, command, payload, pool, cwd, env, stdin, umask, name, labels, timeout, priority,"       \
    " delay, at, after, after_any, retries, retry_delay, key, unique_key"

struct shared_text {
    unsigned references;
    /* The writer's: the blob that holds this text for `blob_uid`, in that generation of the
     * database. */
    uint32_t blob_uid;
    int64_t blob;
    uint64_t generation;
    size_t size;
    char data[];
};

struct spec {
    struct {
        bool set;
        double number;
        struct shared_text *text;
    } fields[FIELD_COUNT];
    size_t need_count; /* at most this many jobs are named by `after` and `after_any` */
};

void spec_set_number(struct spec *spec, enum field field, double number);
void spec_set_text(struct spec *spec, enum field field, const char *data, size_t size);
void spec_unset(struct spec *spec, enum field field);
/* Gives the spec each field of the defaults that it lacks. */
void spec_inherit(struct spec *spec, const struct spec *defaults);
void spec_free(struct spec *spec);

size_t spec_size(const struct spec *spec);
bool spec_has(const struct spec *spec, enum field field);
/* How many of `argv`, `command` and `payload` it has. */
int spec_count_work(const struct spec *spec);
/* A field that is not set gives NULL or 0. */
const char *spec_text(const struct spec *spec, enum field field);
double spec_number(const struct spec *spec, enum field field);
