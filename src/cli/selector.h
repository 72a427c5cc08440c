/* Which jobs a command means: ids, labels that stand for them, and filters. */
#pragma once

#include "cli/client.h"

/* Puts the ids and labels among the words into the request, and tells whether that now selects
 * anything. */
bool parse_selector(struct invocation *invocation);
/* The same, but exits if nothing is selected. */
void expect_selector(struct invocation *invocation);
/* The job that the only word names, or without one the caller's latest. */
int64_t client_choose_job(struct client *client);

/*
 * Gives the labels in `after` and its kin the form that the daemon takes. The result is when the
 * last of their jobs finished, which is now if one has not; or 0.
 */
double client_resolve_labels(struct client *client, json_t *request);
/* The label's row in `batches`, or NULL if its batch has no items. Exits unless jobs can wait for
 * it. */
json_t *client_awaited_label(struct client *client, const char *label);

/* Whether a job or a batch has the request's label, or it has none. */
bool client_knows_label(struct client *client);
/* For a selection that came out empty: exits unless its label and its cells are known. */
void client_expect_label(struct client *client);
/* For a selection by label: says which jobs are missing from it, and tells whether none are. */
bool client_check_label(struct client *client, const char *consequence);
