/* The registry's own state. */
#pragma once

#include "jobs/registry/registry.h"

struct registry {
    struct sched *sched;
    int64_t last_id;
    RB_HEAD(job_tree, job) by_id;
    struct job *last; /* by id */
    RB_HEAD(template_tree, job_template) templates;
    RB_HEAD(label_tree, job_label) labels;
};

struct job_template *template_get(struct registry *registry, const struct job_row *row);
void template_put(struct registry *registry, struct job_template *template);
void user_take_groups(struct user *user, const struct caller *owner);
