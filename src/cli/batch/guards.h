/* What keeps an item from running as something other than was meant. */
#pragma once

#include <jansson.h>

#include "cli/batch/items.h"
#include "cli/batch/template.h"

/* Set the first two members. */
struct guards {
    const struct invocation *invocation;
    const struct template *template;
    /* Each holds the texts of placeholders, as strings. */
    struct buffer
        joined; /* in a path or a longer word, where an empty value would change its sense */
    struct buffer in_code; /* where another program reads the value as code */
    struct scratch *files; /* NULL until a job names one */
};

/* Exits at braces that look like a placeholder, and are none. */
void guards_check_braces(const struct guards *guards, const char *text);
/* Adds the placeholders of a word. `is_path` adds also one that is all of the word. */
void guards_add_word(struct guards *guards, const char *word, bool is_path, bool is_code);
/* `job` holds the item's own fields. Gives false, and the cause, if it must not run. */
bool guards_pass(struct guards *guards, const struct item *item, const json_t *job, char **why);
void guards_free(struct guards *guards);
