/* Wires the parts together, and runs the loop. */
#pragma once

#include "config/config.h"

/* Exits when it is told to stop, or cannot start. `ready` gets a byte once it has started, unless
 * it is -1. */
_Noreturn void daemon_run(struct config *config, bool config_is_optional, int ready);
