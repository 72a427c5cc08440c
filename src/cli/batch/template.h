/* The placeholders of `tpool map`: {}, {.}, {/}, {//}, {/.} and {#}. */
#pragma once

#include "base/buffer.h"

enum placeholder {
    PLACE_ITEM,
    PLACE_NO_EXTENSION,
    PLACE_BASENAME,
    PLACE_DIRECTORY,
    PLACE_STEM,
    PLACE_NUMBER,
    PLACE_COUNT,
};

/* Adds what the placeholder stands for. */
void template_value(enum placeholder placeholder, const char *item, int64_t number,
                    struct buffer *out);
/* Adds the word with its placeholders filled in, and tells whether it had any. */
bool template_fill(const char *word, const char *item, int64_t number, struct buffer *out);

/* Shell text in which each placeholder has become a reference to a parameter. */
struct script {
    struct buffer text;
    unsigned parameters; /* it takes the values of the first so many placeholders */
    unsigned arithmetic; /* a bit for each placeholder that the shell would evaluate */
    bool may_evaluate;   /* it has other syntax with which bash evaluates a value */
};

int template_script(const char *text, struct script *script, char **why);
/* Bash runs commands that it finds in an arithmetic value, so there only numbers are safe. */
bool template_is_safe(const struct script *script, enum placeholder placeholder, const char *value);
