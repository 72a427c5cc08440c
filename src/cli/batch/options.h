/* The options of a batch that hold placeholders, and so differ from job to job. */
#pragma once

#include "cli/batch/guards.h"
#include "cli/batch/items.h"
#include "cli/fillable.h"

struct job_option {
    const struct flag *flag;
    const char *text;
    enum fill fill;
    struct template template;
    bool is_setting; /* it only says how to run an item, and may be changed for the next try */
};

struct options {
    const struct invocation *invocation;
    struct job_option *all;
    size_t count;
};

/* Takes the deferred options. Those without a placeholder go into the request. */
void options_init(struct options *options, struct invocation *invocation, struct guards *guards);
bool options_have(const struct options *options, enum fill fill);
/* Whether a setting is filled from that column. */
bool options_set_by(const struct options *options, size_t column);
/* The item's own job fields. `why` is the cause of a NULL. */
json_t *options_fill(const struct options *options, const struct item *item, char **why);
