/* A config that is being put together: first what was written, then what it means. */
#pragma once

#include "config/keys.h"

struct draft {
    struct config *config;
    struct buffer *report;
    bool is_stored;  /* the text was accepted once, so it means what it meant then */
    bool is_lenient; /* see CONFIG_LENIENT */
    bool failed;
};

void draft_report(struct draft *draft, bool is_error, int line, const char *format, ...)
    PRINTF(4, 5);
#define draft_error(draft, ...) draft_report(draft, true, __VA_ARGS__)
#define draft_warning(draft, ...) draft_report(draft, false, __VA_ARGS__)

/* Finds or adds a pool. Adding one moves the others. */
struct pool_config *draft_pool(struct draft *draft, const char *name);
/* The same for a [user] section. */
struct user_config *draft_user(struct draft *draft, const char *name, int line);

/* Fills the settings from a file's text. */
void draft_read(struct draft *draft, const struct buffer *text);
/* Gives each key its value, and checks the keys against each other. */
void draft_resolve(struct draft *draft);
