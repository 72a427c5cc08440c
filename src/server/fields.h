/* The table of job fields: how each is checked, and the form in which it is stored. */
#pragma once

#include "jobs/refusal.h"
#include "server/params.h"
#include "store/spec.h"

struct job_field {
    const char *name;
    check_fn *check;
    void (*take)(struct spec *spec, enum field field, const json_t *value);
};

/* Indexed by enum field. */
extern const struct job_field job_fields[FIELD_COUNT];

/* The field of that name, or -1. */
int job_field_find(const char *name);
/* Adds the request's job fields to the spec. Other members are passed over. */
bool spec_read(struct spec *spec, json_t *request, struct refusal *refusal);
