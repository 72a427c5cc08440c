/* Wires the parts together, and runs the loop. */
#pragma once

#include "config/config.h"

/* Exits when it is told to stop, or cannot start. */
_Noreturn void daemon_run(struct config *config, bool config_is_optional);
