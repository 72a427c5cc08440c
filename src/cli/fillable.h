/* The job options in which a batch fills in placeholders. */
#pragma once

#include "wire/fields.h"

enum fill {
    FILL_NONE,
    FILL_TITLE,
    FILL_VARIABLE,
    FILL_DIRECTORY,
    FILL_PATTERN, /* a path in which the daemon reads % */
    FILL_AMOUNT,
    FILL_FILE, /* of --reads or --makes */
};

enum fill fill_of(const struct flag *flag);
bool is_fillable(const struct flag *flag);
