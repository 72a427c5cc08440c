/* Shell text in which each placeholder has become a reference to a parameter, so that no value is
 * code. */
#pragma once

#include "cli/batch/guards.h"

struct script {
    struct buffer text;
    size_t body_start; /* before it, the text gives each parameter a variable */
    /* Its parameters are all the values by the first of these modifiers, then all by the next... */
    enum modifier first, last;
    struct buffer arithmetic; /* the size_t index of each parameter that the shell would evaluate */
    bool may_evaluate;        /* it has other syntax with which bash evaluates a value */
    bool reads_parameters;    /* it uses values by $1 or $@, and not only by placeholders */
};

/* With `appends`, text that uses no value gets them at its end. It adds to the guards. */
int script_make(struct script *script, struct guards *guards, const char *text, bool appends,
                char **why);
/* Bash runs commands that it finds in an arithmetic value, so there only numbers are safe. */
bool script_is_safe(const struct script *script, size_t parameter, const char *value);
void script_free(struct script *script);
