/* The table of job fields, whose rows are in fields.def. For any thread. */
#pragma once

#include "wire/values.h"

enum field {
#define FIELD(id, ...) FIELD_##id,
#include "wire/fields.def"
#undef FIELD
    FIELD_COUNT,
};

enum field_flag {
    /* A job has at most one field of each of these two kinds, so a new one replaces the others. */
    IS_WORK = 1 << 0,
    IS_START_TIME = 1 << 1,
    FOR_SCHEDULING = 1 << 2, /* it is read back into the daemon's memory */
    FOR_LAUNCH = 1 << 3,     /* a worker reads it */
    NOT_EDITABLE = 1 << 4,
    NOT_STORED = 1 << 5,
    NOT_SHOWN = 1 << 6,       /* in the record */
    NOT_FOR_BATCHES = 1 << 7, /* its option, that is */
    DAEMONS_OWN = 1 << 8,     /* no request may give it */
    ADDS_UP = 1 << 9,         /* an edit adds to its object, and does not replace it */
    BY_PRESENCE = 1 << 10,    /* the daemon's memory has only whether it is there */
    FOR_ADMISSION = 1 << 11,  /* it is read back to judge an edit or a retry */
    FOR_HOOKS = 1 << 12,      /* a hook's job is made from it */
    SHARED = 1 << 13,         /* other users see it, with `show_jobs = all` */
    WITH_COMMAND = 1 << 14,   /* it means nothing without `command`, so new work replaces it */
    IN_DIGEST = 1 << 15,      /* it decides the job's result; see digest_of() */
};

/* How a batch fills in the placeholders of an option. */
enum fill {
    FILL_NONE,
    FILL_TITLE,
    FILL_VARIABLE,
    FILL_DIRECTORY,
    FILL_PATTERN, /* a path in which the daemon reads % */
    FILL_AMOUNT,
    FILL_FILE, /* of --reads or --makes */
};

struct job_field {
    const char *name;
    const struct value_type *type;
    unsigned flags;
    enum fill fill;
    struct flag option; /* without a name if there is none */
    const char *column; /* if it is not the name */
    const char *unset;  /* what the record then shows, if not null */
};

extern const struct job_field job_fields[FIELD_COUNT];

#define FOR_EACH_FIELD(variable)                                                                   \
    for (enum field variable = 0; (variable) < FIELD_COUNT; (variable)++) /* NOLINT */

/* The field that a request may give under that name, or -1. */
int field_find(const char *name);
const char *field_column(enum field field);
/* The flags of the fields that a job loses when it is given this one. */
unsigned field_displaces(enum field field);
/* Whether giving a job the first takes away the second. */
bool field_excludes(enum field field, enum field other);

static inline bool field_is(enum field field, unsigned any_of)
{
    return job_fields[field].flags & any_of;
}
