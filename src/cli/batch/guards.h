/* What keeps an item from running as something other than was meant. */
#pragma once

#include "cli/batch/interpreters.h"

#include <jansson.h>

#include "cli/batch/items.h"
#include "cli/batch/template.h"

/* Set the first two members. */
struct guards {
    const struct invocation *invocation;
    const struct template *template;
    /* The texts of placeholders, as strings, by their use. USE_DATA has only those in a path or a
     * longer word, where an empty value would change its sense. */
    struct buffer placeholders[USE_SHELL];
    struct scratch *files; /* NULL until a job names one */
};

/* Exits at braces that look like a placeholder, and are none. */
void guards_check_braces(const struct guards *guards, const char *text);
/* Exits at a column in a hook, which runs once for all jobs. */
void guards_check_hooks(const struct guards *guards);
/* For shell text: fails if the variable at `at` is a column, and is set nowhere. */
int guards_check_variable(const struct guards *guards, const char *text, const char *at,
                          char **why);
void guards_add(struct guards *guards, const char *at, struct placeholder placeholder,
                bool is_joined, enum word_use use);
/* Adds the placeholders of a word. */
void guards_add_word(struct guards *guards, const char *word, bool is_path, enum word_use use);
/* `job` holds the item's own fields. Gives false, and the cause, if it must not run. */
bool guards_pass(struct guards *guards, const struct item *item, const json_t *job, char **why);
/* The items can then pass again, under other numbers. */
void guards_forget_files(struct guards *guards);
void guards_free(struct guards *guards);
