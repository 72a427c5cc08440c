#include "sched/backlog.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

#define MEMORY_MARGIN 0.15
#define MEMORY_MARGIN_MIN (128.0 * MIB)

static int compare_keys(const struct task_class *a, const struct task_class *b)
{
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): any order will do */
    return memcmp(&a->key, &b->key, sizeof(a->key));
}

static int compare_ranks(const struct task_class *a, const struct task_class *b)
{
    return task_compare(a->first, b->first);
}

static int compare_ages(const struct task_class *a, const struct task_class *b)
{
    return a->first->queued_at != b->first->queued_at
               ? COMPARE(a->first->queued_at, b->first->queued_at)
               : compare_ranks(a, b);
}

RB_GENERATE_INTERNAL(class_tasks, task, by_rank, task_compare, UNUSED static)
RB_GENERATE_INTERNAL(class_tree, task_class, by_key, compare_keys, UNUSED static)
RB_GENERATE_INTERNAL(class_ranking, task_class, by_rank, compare_ranks, UNUSED static)
RB_GENERATE_INTERNAL(class_ages, task_class, by_age, compare_ages, UNUSED static)

static uint64_t mix(uint64_t a, uint64_t b)
{
    return hash_bytes((uint64_t[]){a, b}, 2 * sizeof(uint64_t));
}

/* It is the same in whatever order the demands come, and after a restart. */
static uint64_t hash_demands(const struct description *description, bool with_amounts)
{
    const struct request *request = &description->request;
    uint64_t sum = description->auto_memory;

    for (const struct demand *demand = request->demands; demand < request->demands + request->count;
         demand++)
        sum += mix(hash_bytes(demand->resource->name, strlen(demand->resource->name)),
                   with_amounts ? (uint64_t)demand->amount : 0);
    return sum;
}

uint64_t description_kind(const struct description *description)
{
    uint64_t kind = mix(description->program, hash_demands(description, true));
    return kind == ANY_KIND ? 1 : kind;
}

static struct group *find_group(struct backlog *backlog, uint32_t owner, uint64_t key)
{
    struct group *group;

    TAILQ_FOREACH(group, &backlog->groups, link)
        if (group->key == key && group->user->lesson.uid == owner)
            return group;
    group = xmalloc(sizeof(*group));
    *group = (struct group){.key = key, .user = lesson_get(backlog->lessons, owner, ANY_KIND)};
    TAILQ_INSERT_TAIL(&backlog->groups, group, link);
    return group;
}

static struct task_class *find_class(struct backlog *backlog, const struct task *task,
                                     const struct description *description)
{
    const struct request *request = &description->request;
    struct task_class wanted = {
        .key = {mix(description->line, hash_demands(description, false)),
                description_kind(description), description->timeout, description->memory_floor,
                task->priority, task->owner},
        .auto_memory = description->auto_memory,
    };
    struct task_class *class = RB_FIND(class_tree, &backlog->classes, &wanted);
    if (class)
        return class;

    class = xmalloc(sizeof(*class) + (request->count + 1) * sizeof(struct demand));
    *class = wanted;
    class->group = find_group(backlog, task->owner, class->key.group);
    class->group->class_count++;
    class->lesson = lesson_get(backlog->lessons, task->owner, class->key.kind);
    class->request = (struct request){class->demands, .count = request->count};
    for (size_t i = 0; i < request->count; i++)
        class->demands[i] = request->demands[i];
    if (class->auto_memory)
        request_add(&class->request, backlog->budget->memory, 1);
    RB_INSERT(class_tree, &backlog->classes, class);
    return class;
}

static void class_free(struct backlog *backlog, struct task_class *class)
{
    if (--class->group->class_count == 0) {
        TAILQ_REMOVE(&backlog->groups, class->group, link);
        lesson_put(backlog->lessons, class->group->user);
        free(class->group);
    }
    RB_REMOVE(class_tree, &backlog->classes, class);
    lesson_put(backlog->lessons, class->lesson);
    free(class);
}

/* Puts the class in its place among its group's. */
static void set_first(struct backlog *backlog, struct task_class *class, struct task *first)
{
    struct group *group = class->group;

    if (class->first && !class->too_large) {
        RB_REMOVE(class_ranking, &group->by_rank, class);
        RB_REMOVE(class_ages, &group->by_age, class);
    }
    if (first != class->first)
        class->promised_at = NAN;
    class->first = first;
    class->too_large = request_excess(class_request(backlog, class));
    if (first && !class->too_large) {
        RB_INSERT(class_ranking, &group->by_rank, class);
        RB_INSERT(class_ages, &group->by_age, class);
    }
}

void backlog_add(struct backlog *backlog, struct task *task, const struct description *description)
{
    struct task_class *class = task->class = find_class(backlog, task, description);

    RB_INSERT(class_tasks, &class->tasks, task);
    if (!class->first || task->id < class->first->id)
        set_first(backlog, class, task);
}

void backlog_remove(struct backlog *backlog, struct task *task)
{
    struct task_class *class = TAKE(task->class);

    RB_REMOVE(class_tasks, &class->tasks, task);
    if (task == class->first)
        set_first(backlog, class, RB_MIN(class_tasks, &class->tasks));
    if (!class->first)
        class_free(backlog, class);
}

void backlog_review(struct backlog *backlog)
{
    struct task_class *class;

    RB_FOREACH(class, class_tree, &backlog->classes)
        set_first(backlog, class, class->first);
}

struct task_class *group_first(struct group *group)
{
    return RB_MIN(class_ranking, &group->by_rank);
}

struct task_class *class_next(struct task_class *class)
{
    return RB_NEXT(class_ranking, NULL, class);
}

struct task_class *group_oldest(struct group *group)
{
    return RB_MIN(class_ages, &group->by_age);
}

const struct request *class_request(const struct backlog *backlog, struct task_class *class)
{
    if (!class->auto_memory)
        return &class->request;

    double total = (double)backlog->budget->memory->total, peak = lesson_peak(class->lesson);
    double cpus = fmax((double)backlog->budget->cpus->total / WHOLE_UNIT, 1);
    double wanted = peak > 0 ? peak + fmax(peak * MEMORY_MARGIN, MEMORY_MARGIN_MIN) : total / cpus;
    class->demands[class->request.count - 1].amount =
        (int64_t)fmax(fmin(fmax(wanted, class->key.memory_floor), total), 1);
    return &class->request;
}

double class_run_time(const struct task_class *class)
{
    double like = lesson_run_time(class->lesson);
    return fmin(isinf(like) ? lesson_run_time(class->group->user) : like, class->key.timeout);
}
