/* Whether a user's caps, a label's limit or the budget's size keep a task waiting. Pure. */
#pragma once

#include "sched/ranking.h"

/* Whether such tasks count against their user's caps; and how much a request takes of one. */
bool caps_apply(const struct task_shape *shape, const struct sched_pool *pool);
int64_t cap_amount(const struct amounts *request, enum cap cap);
/* The cap that such a request of that class would pass, or CAP_COUNT. It leaves room for `kept`,
 * if that is given. */
enum cap caps_passed(const struct task_class *class, const struct amounts *request,
                     const struct task_class *kept);
/* The class of its user's for which this one has to leave room under the caps, or NULL. */
const struct task_class *caps_kept_for(const struct task_class *class);
/* The most memory that one task of that shape may have there. */
int64_t caps_most_memory(const struct task_shape *shape, const struct sched_pool *pool);

bool limit_is_reached(const struct task_limit *limit);
/* The first of its limits that lets no more run, or NULL. */
const struct task_limit *shape_limit_reached(const struct task_shape *shape);
/* Whether the budget is large enough for that request, beside the handlers that always stay. */
bool line_could_have(const struct line *line, const struct amounts *request);
/* Whether it would start once enough of the running tasks had ended. */
bool class_is_in_prospect(const struct task_class *class);

/* The most that the request can come to, once it has its devices. */
int64_t cap_wanted(const struct amounts *request, enum cap cap);
