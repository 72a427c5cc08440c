/* The input of `tpool map`, as items, and the job that each becomes. */
#pragma once

#include "cli/batch/template.h"
#include "cli/command.h"

struct items {
    const struct invocation *invocation;
    char separator;
    bool payloads;
    struct script script;

    struct buffer input;
    size_t consumed;
    bool ended;
    int64_t seen;  /* items that have been read whole */
    int64_t taken; /* the number of the last item that was given out */
};

void items_init(struct items *items, const struct invocation *invocation);
void items_free(struct items *items);
/* Whether standard input should be read, to have so many bytes in hand. */
bool items_want_input(const struct items *items, size_t ahead);
void items_read(struct items *items);
/* The next item that is in hand, or NULL. It holds until the next read. */
const char *items_next(struct items *items);
bool items_exhausted(const struct items *items);

/* The fields that say what the item just taken runs, or NULL and the reason. */
json_t *items_job(const struct items *items, const char *item, char **why);
