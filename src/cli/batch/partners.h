/* For --after-each: the jobs under another label that have the same item as a job of this batch. */
#pragma once

#include "cli/batch/work.h"
#include "cli/client.h"

struct partners;

/* Reads the label's jobs. Exits if none of them could be a partner. */
struct partners *partners_new(struct client *client, const struct work *work, const char *label);
/* The `after` of a job that has these columns; or NULL and the reason. */
json_t *partners_find(struct partners *partners, const json_t *columns, char **why);
void partners_free(struct partners *partners);
