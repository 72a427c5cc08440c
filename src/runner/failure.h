/* Why the order's program never ran. */
#pragma once

#include "runner/runner.h"

/* Call once the tree's leader has exited. Gives NULL if there is no sign that it did not run. */
char *failure_explain(struct runner *runner, const struct order *order);

/* Whether its directory, or the disk of its program or its output, may be away for only a while. */
bool failure_may_pass(const struct spawn_report *report);
