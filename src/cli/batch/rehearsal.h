/* Trying every item of a batch before its first job is made, so that a bad one leaves nothing
 * behind. */
#pragma once

#include "cli/batch/naming.h"
#include "cli/batch/partners.h"

/* Exits at an item that spoils an option, has no partner, or asks for more than the daemon gives.
 * `partners` and `client` may be NULL. */
void rehearse(struct naming *naming, const struct items *items, struct partners *partners,
              struct client *client);
