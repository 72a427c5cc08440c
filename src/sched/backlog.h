/*
 * The tasks that wait for resources. Tasks that differ only in their id form a class, and only a
 * class's first is ever looked at, so a choice costs the same however long the queue is. Pure.
 */
#pragma once

#include "pool/queue.h"
#include "sched/budget.h"
#include "sched/lessons.h"

/* All that the scheduler is told about a task, beside what is in it. */
struct description {
    struct request request; /* without the memory, if that is `auto` */
    bool auto_memory;
    double memory_floor; /* `auto` asks for no less */
    uint64_t program;
    double timeout;
    /* Tasks have the same number here if the host's reasons to keep them waiting are the same. */
    uint64_t line;
};

struct class_key {
    uint64_t group, kind;
    double timeout, memory_floor;
    int64_t priority, owner;
};

struct task_class {
    RB_ENTRY(task_class) by_key, by_rank, by_age;
    struct class_key key;
    struct group *group;
    RB_HEAD(class_tasks, task) tasks;
    struct task *first;
    struct kept_lesson *lesson;
    bool auto_memory;
    bool too_large;     /* for the budget, so it is in no order of its group's */
    double promised_at; /* the first time that `first` was promised; NAN if it never was */
    struct request request;
    struct demand demands[]; /* with `auto`, the memory is last */
};

/* One user's classes that are in the same line and name the same resources. */
struct group {
    TAILQ_ENTRY(group) link;
    uint64_t key;
    struct kept_lesson *user;
    size_t class_count;
    RB_HEAD(class_ranking, task_class) by_rank;
    RB_HEAD(class_ages, task_class) by_age;
};

struct backlog {
    struct budget *budget;
    struct lessons *lessons;
    RB_HEAD(class_tree, task_class) classes;
    TAILQ_HEAD(, group) groups;
};

/* What like jobs have in common. */
uint64_t description_kind(const struct description *description);

void backlog_add(struct backlog *backlog, struct task *task, const struct description *description);
void backlog_remove(struct backlog *backlog, struct task *task);
/* Call when the budget has changed. */
void backlog_review(struct backlog *backlog);

/* A group's classes by priority and then id; and the one whose first has waited longest. Or NULL.
 */
struct task_class *group_first(struct group *group);
struct task_class *class_next(struct task_class *class);
struct task_class *group_oldest(struct group *group);

/* What its tasks ask for now. */
const struct request *class_request(const struct backlog *backlog, struct task_class *class);
/* How long one is expected to take. */
double class_run_time(const struct task_class *class);
