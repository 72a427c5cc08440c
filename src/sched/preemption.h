/*
 * Preemption. Other tasks are planned as if no preemptible task ran. One that would start then,
 * and cannot yet, makes a claim: it counts as running, and preemptible tasks end to make room for
 * it. Claims last for one look at the backlog. Pure.
 */
#pragma once

#include "sched/plan.h"

struct claims {
    struct sched *sched;
    struct load firm_load, load; /* the scheduler's, with the claims */
    STAILQ_HEAD(, claim_of_task) list;
};

void claims_init(struct claims *claims, struct sched *sched);
/* With the claims counted in. */
struct view claims_view(const struct claims *claims, bool is_firm, struct instant now);
/* These two are for a class that a firm plan has chosen. Whether it can start beside the
 * preemptible tasks. */
bool claims_needless(const struct claims *claims, const struct plan *plan,
                     const struct task_class *class);
void claims_add(struct claims *claims, struct task_class *class, double now);
/* Forgets the claims. With `preempt`, it sets `ending` where they need that. */
void claims_settle(struct claims *claims, bool preempt, double now);
