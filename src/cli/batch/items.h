/* The items of a batch: the values for one job, from standard input or from a sweep's sources. */
#pragma once

#include "cli/batch/lines.h"
#include "cli/batch/sources.h"

struct item {
    int64_t number;       /* from 1 */
    struct buffer values; /* strings */
    struct buffer input;  /* with --pipe */
};

#define AUTO_ITEM __attribute__((cleanup(item_free)))
void item_free(struct item *item);

struct items {
    struct lines lines; /* these are used if there are no sources */
    struct sources sources;
    int64_t taken;

    /* With -n or -X, rows of values are gathered. */
    size_t group_max;      /* 0 without either */
    size_t spread;         /* over so many jobs, at the end of the input; or 0 */
    size_t uses, overhead; /* how often a value is in the command, and with how many other bytes */
    struct buffer gathered;
    size_t gathered_values;
};

void items_init(struct items *items, struct invocation *invocation, bool is_sweep);
void items_free(struct items *items);

/* Whether standard input should be read, to have so many bytes in hand. */
bool items_want_input(const struct items *items, size_t ahead);
/* Fills an empty item, if the next is in hand. */
bool items_next(struct items *items, struct item *item);
bool items_exhausted(const struct items *items);
/* How many there are, as far as can be told yet; and whether that is all. */
int64_t items_total(const struct items *items, bool *is_final);
