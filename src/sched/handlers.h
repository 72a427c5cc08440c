/* Idle handlers above their pools' `min` give up what other tasks wait for. Pure. */
#pragma once

#include "sched/plan.h"

/* Retires idle handlers that hold what the class lacks, until it lacks nothing. */
void handlers_retire_for(const struct task_class *class, const struct load *now);
/* Does so for the promised tasks, and for any task that could start in their place. */
void handlers_retire_wanted(struct plan *plan);

/* And for each awaited task that lacks more than it could borrow. */
void handlers_retire_for_loans(const struct sched *sched);
