/*
 * What was said about a job, field by field, in the form in which it is stored. Texts are shared,
 * so that a connection's defaults cost nothing for each job. One thread at a time counts
 * references.
 */
#pragma once

#include "wire/fields.h"
#include "wire/refusal.h"

struct shared_text {
    unsigned references;
    /* The store's writer's: the blob that holds this text for `blob_uid`, in that generation. */
    uint32_t blob_uid;
    int64_t blob;
    uint64_t generation;
    uint64_t hash; /* for digest_of(), or 0 */
    size_t size;
    char data[];
};

struct spec {
    uint64_t present; /* a bit for each field */
    struct {
        double number; /* for a list, its length */
        struct shared_text *text;
    } fields[FIELD_COUNT];
};

#define AUTO_SPEC __attribute__((cleanup(spec_free)))

/* Adds the request's job fields. Other members are passed over. */
bool spec_read(struct spec *spec, json_t *request, struct refusal *refusal);
/* Takes a value that the field's type accepts. */
void spec_set(struct spec *spec, enum field field, const json_t *value);
/* Adds each member of such an object to the strings, as NAME=VALUE. */
void variables_add(const json_t *env, struct buffer *strings);
void spec_set_number(struct spec *spec, enum field field, double number);
void spec_set_bytes(struct spec *spec, enum field field, const char *data, size_t size);
void spec_set_text(struct spec *spec, enum field field, const char *text);
void spec_unset(struct spec *spec, enum field field);
/* Gives the spec each field of the defaults that it lacks. */
void spec_inherit(struct spec *spec, const struct spec *defaults);
void spec_free(struct spec *spec);
size_t spec_size(const struct spec *spec);

#define FIELD_BIT(id) (UINT64_C(1) << FIELD_##id)

static inline bool spec_has(const struct spec *spec, enum field field)
{
    return spec->present >> field & 1;
}

/* The first field that it has from this one on, or FIELD_COUNT. */
static inline enum field spec_next(const struct spec *spec, unsigned field)
{
    uint64_t rest = field < FIELD_COUNT ? spec->present >> field : 0;
    return rest ? field + (unsigned)__builtin_ctzll(rest) : FIELD_COUNT;
}

#define FOR_EACH_FIELD_OF(variable, spec)                                                          \
    for (enum field variable = spec_next(spec, 0); (variable) < FIELD_COUNT; /* NOLINT */          \
         (variable) = spec_next(spec, (variable) + 1))

/* How many fields it has that carry any of these flags. */
int spec_count(const struct spec *spec, unsigned flags);
/* A field that is not set gives NULL, 0 or the fallback. */
const char *spec_text(const struct spec *spec, enum field field);
size_t spec_text_size(const struct spec *spec, enum field field);
double spec_number(const struct spec *spec, enum field field);
double spec_number_or(const struct spec *spec, enum field field, double fallback);
/* A field that is stored as JSON, parsed again; or NULL. */
json_t *spec_json(const struct spec *spec, enum field field);

#define DEPENDENCY_FIELDS (FIELD_BIT(AFTER) | FIELD_BIT(AFTER_ANY) | FIELD_BIT(AFTER_FAILURE))

/* At most so many jobs and labels are named by those fields. */
size_t spec_dependency_count(const struct spec *spec);
/* The time for which it asks, or NAN. */
double spec_due_at(const struct spec *spec, double now);
