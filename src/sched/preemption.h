/*
 * Preemption. Other tasks are planned as if no preemptible task ran. One that would start then,
 * and cannot yet, makes a claim: it counts as running, and preemptible tasks end to make room for
 * it. Claims last for one look at the backlog. Pure.
 */
#pragma once

#include "sched/plan.h"

struct claims {
    struct sched *sched;
    STAILQ_HEAD(, claim_of_task) list;
};

/* A sign of -1 leaves the running preemptible tasks out of the budget and their pools, and 1 puts
 * them back. */
void preemptible_charge(struct sched *sched, int sign);

/* These two are for while they are left out. Whether the class can start beside them. */
bool claims_needless(const struct claims *claims, const struct plan *plan,
                     const struct task_class *class);
void claims_add(struct claims *claims, struct task_class *class, double now);
/* Once they are back, forgets the claims. With `preempt`, it sets `ending` where they need that. */
void claims_settle(struct claims *claims, bool preempt, double now);

bool preemption_is_underway(const struct sched *sched);
