/* What the daemon knows a batch and each of its items by: its label, their names and their numbers.
 */
#pragma once

#include "cli/batch/work.h"
#include "cli/resumption.h"

/* That of --resume, or else one that is made up. With --key it is the same each time. */
FRESH char *naming_label(const struct invocation *invocation);
/* The names of --id, or of the columns that the jobs use. */
json_t *naming_id_columns(const struct work *work);

/* Set the first three members. */
struct naming {
    const struct work *work;
    const char *label;
    const json_t *id_columns;
    struct scratch *seen;
};

/* The item's name, or NULL and the reason. Call it once for each item, in their order. */
char *naming_name(struct naming *naming, const struct item *item, char **why);
/* The number that the item had, or else the next after `*last_number`. */
int64_t naming_number(struct naming *naming, struct client *client, const char *name,
                      int64_t *last_number);
/* It can then be used again, from the first item. */
void naming_free(struct naming *naming);
