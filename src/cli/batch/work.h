/* What each item of a batch runs. */
#pragma once

#include "cli/batch/options.h"
#include "cli/batch/script.h"

struct work {
    const struct invocation *invocation;
    struct template template;
    struct guards *guards;
    struct script script; /* of -c, or of a shell among the words */
    int shell_word;       /* the index of that shell's text, or 0 */
    json_t *shell;        /* the `shell` of a job that is shell text */
    struct options options;
    bool appends;      /* values that have no placeholder go at the end */
    bool payloads;     /* the pool has a handler */
    bool by_variables; /* the job gets its values only through --env */
    bool *placed;      /* for each column, whether a placeholder names it */
    bool uses_number;  /* {#} */
    bool uses_all;     /* the command gets the whole row */
};

/* Checks the command, and tells the items how much room their values take in it. */
void work_init(struct work *work, struct invocation *invocation, struct items *items);
void work_free(struct work *work);
/* The item's own job fields, or NULL and the reason. */
json_t *work_job(const struct work *work, const struct item *item, char **why);
/* The names of the batch's columns, as strings. */
const struct buffer *work_names(const struct work *work);
/* Whether the column tells what a job runs, and not merely how much it may use. */
bool work_uses(const struct work *work, size_t column);
/* The item's values by those names, or NULL if its job keeps none. */
json_t *work_columns(const struct work *work, const struct item *item);
/* Its values with spaces between, or else its number. */
FRESH char *item_tag(const struct item *item);
/* The columns that have these names, as text. */
FRESH char *columns_text(const json_t *columns, const json_t *names);

/* The member for a job that is only checked against its pool. */
const char *work_stand_in(const struct work *work);
