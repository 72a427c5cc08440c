/*
 * Nested search trees of task classes. Each node sums up all that is below it: the first class in
 * each order, and the least that any asks for. So a search leaves out whole subtrees that could not
 * start or could not win, and takes about logarithmic time. Sums are brought up to date when they
 * are next read. Pure.
 */
#pragma once

#include "sched/task.h"

/* A search can rule out subtrees by only so many of a line's resources. */
#define BOUNDED_DEMANDS 4
/* A promised task that fair share has let so many others pass is overdue. */
#define PASSES_MAX 8

/* Each puts expedited tasks first, and ends with the order of a user's own. */
enum ranking {
    BY_TURN,  /* at a worker */
    BY_SHARE, /* the least usage */
    BY_AGE,   /* the first to be overdue */
    BY_RUN_TIME,
    RANKING_COUNT,
};

struct summary {
    size_t tasks;
    struct task_class *first[RANKING_COUNT];
    int64_t amounts[BOUNDED_DEMANDS];
    double run_time, timeout;
};

enum level {
    LEVEL_LINE,
    LEVEL_USER,
    LEVEL_GROUP,
    LEVEL_CLASS,
};

struct node {
    RB_ENTRY(node) link;
    RB_HEAD(node_tree, node) children;
    struct node *parent;
    uint64_t key;
    enum level level;
    bool blocked; /* its children are left out */
    bool stale;
    struct summary summary; /* of itself, and of its subtree among its siblings */
};

/* A pool's tasks that name the same resources. */
struct line {
    struct node node;
    SLIST_ENTRY(line) link;
    struct sched_pool *pool;
    struct amounts resources;
    bool awaited, preemptible, saves_work;
    bool owed; /* an overdue task has had a turn at its resources since fair share had one here */
};

static inline bool drain_permits(const struct line *line, double start, double timeout)
{
    return drain_lets(line->pool, line->saves_work, start, timeout);
}

/* One user's part of a line. Below it are groups, each under the same limits. */
struct user_node {
    struct node node;
    LIST_ENTRY(user_node) link;
    uint64_t turn; /* the same in all lines of a pool; the lowest is next */
};

/* Tasks that differ only in id, priority and age. Only the first is ever looked at. */
struct task_class {
    struct node node;
    LIST_ENTRY(task_class) of_shape, of_offspring;
    TAILQ_ENTRY(task_class) of_user;
    struct task_shape *shape;
    struct line *line;
    struct user_node *owner;
    RB_HEAD(task_tree, task) by_rank;
    TAILQ_HEAD(task_ages, task) by_age;
    struct task *first, *last;
    size_t count, provisional;
    size_t claimed;      /* so many of them wait only for preemption; see preemption.h */
    unsigned cap_passes; /* by its user's later tasks, while `first` was over a cap */
    double overdue_at;
    double served_until; /* when the last of them to start should end, or 0 */

    struct estimate *estimate; /* NULL if it asks for nothing */
    double run_time, timeout;
    bool auto_memory;

    /* From when `first` was first given a promise: */
    struct {
        LIST_ENTRY(task_class) link; /* until it has been passed too often */
        bool made;
        double at;            /* the earliest time that it has been promised */
        uint64_t start, turn; /* `starts` and its user's turn, then */
        unsigned passed;      /* by so many starts that did not have to keep it */
    } promise;
    struct amounts request;
};

/* Finds the child with that key, or gives NULL. Classes cannot be found, and may share a key. */
struct node *node_find(struct node *parent, uint64_t key);
void node_insert(struct node *parent, struct node *node, uint64_t key);
void node_remove(struct node *node);
/* Call when anything that its summary or an order is made from has changed. */
void node_touch(struct node *node);
/* Of all its children. */
const struct summary *node_summary(struct node *node);
bool class_precedes(enum ranking order, const struct task_class *a, const struct task_class *b);

/* The least that some classes ask for. `first` is the first by turn, if all are one user's. */
struct bounds {
    const struct line *line;
    const struct amounts *request;
    double run_time, timeout;
    const struct task_class *first;
};

#define CLASS_BOUNDS(class)                                                                        \
    ((struct bounds){(class)->line, &(class)->request, (class)->run_time, (class)->timeout, class})

/* Whether they are those of `first` alone. */
static inline bool bounds_are_exact(const struct bounds *bounds)
{
    return bounds->first && bounds->request == &bounds->first->request;
}

struct search {
    enum ranking order;
    /* If it admits a class, it must admit any bounds that are no greater. */
    bool (*admits)(void *data, const struct bounds *bounds);
    void *data;
    struct task_class *found; /* only a class that precedes it is looked for */
};

/* Looks below a line, or below a user's node in it. Gives `found`. */
struct task_class *search_below(struct search *search, const struct line *line, struct node *node);
