/* A config that is being put together: first what was written, then what it means. */
#pragma once

#include "config/keys.h"

struct draft {
    struct config *config;
    struct buffer *report;
    bool failed;
};

void draft_error(struct draft *draft, int line, const char *format, ...) PRINTF(3, 4);
void draft_warning(struct draft *draft, int line, const char *format, ...) PRINTF(3, 4);

/* Finds or adds a pool. Adding one moves the others. */
struct pool_config *draft_pool(struct draft *draft, const char *name);

/* Fills the settings from a file's text. */
void draft_read(struct draft *draft, const struct buffer *text);
/* Gives each key its value, and checks the keys against each other. */
void draft_resolve(struct draft *draft);
