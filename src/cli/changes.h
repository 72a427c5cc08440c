/* For `edit` and `retry`, whose options both select jobs and change them. */
#pragma once

#include "cli/client.h"

/*
 * Takes the job fields out of the request, and leaves the selector. With `by_name`, --pool and
 * --label select, and otherwise they are changes too. `words` are the new command, if any.
 */
json_t *changes_take(struct invocation *invocation, bool by_name, char **words, int count);
/* Exits if the changes, or a retry, would do to the selected jobs what may not be meant. */
void changes_check(struct client *client, const json_t *changes);
