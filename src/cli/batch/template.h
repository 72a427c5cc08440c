/* Placeholders: {}, {.}, {/}, {//}, {/.} and {#}; and the same with a column, as in {2/} or {lr}.
 * With a ? before its closing brace, one may come out empty. */
#pragma once

#include "base/buffer.h"

enum modifier {
    PLACE_ITEM,
    PLACE_NO_EXTENSION,
    PLACE_BASENAME,
    PLACE_DIRECTORY,
    PLACE_STEM,
    PLACE_NUMBER,
    PLACE_COUNT,
    PLACE_BRACE = PLACE_COUNT, /* a backslash and an opening brace, which stand for that brace */
};

#define ALL_COLUMNS SIZE_MAX

struct placeholder {
    size_t size; /* of its text; 0 if there is none */
    enum modifier modifier;
    size_t column;
    bool may_be_empty;
};

/* What a batch's jobs have in common. Start from {0} for map. */
struct template
{
    const struct buffer *names; /* a sweep's columns */
    size_t width;               /* their number */
    bool grouped;               /* a job has any number of values */
    bool repeats_words;         /* a word with a placeholder is repeated for each value */
    const char *marker;         /* with -I, the only placeholder */
    bool lacks_placeholder;     /* the command does, so a name in braces was meant as one */
    bool doubles_percent;       /* in values */
};

/* The placeholder at that place in the text. */
struct placeholder template_at(const struct template *template, const char *text, const char *at);
/* The first placeholder for a value from `*at` on, which is moved past it. Its size is 0 if there
 * is none. */
struct placeholder template_next(const struct template *template, const char *text,
                                 const char **at);
/* The size of the braces at that place, if they are no placeholder but look meant as one; or 0. */
size_t template_doubt(const struct template *template, const char *text, const char *at);
/* Whether one of the strings has a placeholder with that name. A number is no name. */
bool template_names_column(const struct buffer *command, const char *name);
/* Adds what the modifier makes of a value. */
void template_value(enum modifier modifier, const char *value, int64_t number, struct buffer *out);
/* Adds the word with its placeholders filled in, as one or more strings, and tells whether it had
 * any. */
bool template_fill(const struct template *template, const char *word, const struct buffer *values,
                   int64_t number, struct buffer *out);
