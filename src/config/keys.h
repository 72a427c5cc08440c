/* The table of keys, which drives parsing, defaults, printing and suggestions. */
#pragma once

#include "config/config.h"

struct key;
struct value_type;

struct key_type {
    /* Stores the value, which may point into the text, or says what is wrong with it. */
    int (*parse)(const struct key *key, const char *text, void *field, char **why);
    /* Adds the value, or nothing if it has none. */
    void (*print)(const struct key *key, const void *field, struct buffer *out);
    bool shell_text; /* keeps its quotes, `#` and `;` */
    bool is_list;
    /* For a valid value that may have been meant another way: how to write each. Else NULL. */
    char *(*doubt)(const struct key *key, const char *text);
};

struct key {
    const char *name;
    const struct key_type *type;
    size_t offset;
    const char *fallback; /* NULL if there is none, or if it depends on other keys */
    double min, max;
    const char *const *words;
    const struct value_type *option; /* for a key that takes what a job's option does */
};

/* Each ends with an empty row. */
extern const struct key daemon_keys[];
extern const struct key machine_keys[];
extern const struct key pool_keys[];
extern const struct key user_keys[];

/* The key's index, in any letter case, or -1. */
int key_find(const struct key *keys, const char *name);
/* What to add to the complaint about an unknown key. */
FRESH char *key_hint(const struct key *keys, const char *name);
