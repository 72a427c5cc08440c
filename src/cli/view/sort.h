/* The rows of `results`, in the order of --sort and then of their items. They wait in a file. */
#pragma once

#include "cli/command.h"

struct sorter {
    const struct invocation *invocation;
    const char *column; /* or NULL */
    int direction;
    FILE *rows;
    json_t *batches, *last_row;
    struct sort_key *keys;
    size_t count, taken;
    bool has_column;
};

struct sorter sorter_new(const struct invocation *invocation);
void sorter_add(struct sorter *sorter, const json_t *job, json_t *row);
/* Call once all are added. Exits if no row has the column. */
void sorter_sort(struct sorter *sorter);
/* NULL after the last. */
json_t *sorter_next(struct sorter *sorter);
void sorter_free(struct sorter *sorter);
