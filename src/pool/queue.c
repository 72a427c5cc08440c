#include "pool/queue.h"

#include "base/util.h"

/* One user's tasks. A user_queue exists only while it holds some. */
struct user_queue {
    TAILQ_ENTRY(user_queue) link;
    uint32_t owner;
    RB_HEAD(ranking, task) by_rank;
    TAILQ_HEAD(ages, task) by_age;
};

int task_compare(const struct task *a, const struct task *b)
{
    return a->priority != b->priority ? COMPARE(b->priority, a->priority) : COMPARE(a->id, b->id);
}

RB_GENERATE_INTERNAL(ranking, task, by_rank, task_compare, UNUSED static)

void queue_init(struct queue *queue)
{
    TAILQ_INIT(&queue->users);
    queue->length = queue->scheduled = 0;
}

static struct user_queue *find_user_queue(const struct queue *queue, uint32_t owner)
{
    struct user_queue *user_queue;
    TAILQ_FOREACH(user_queue, &queue->users, link)
        if (user_queue->owner == owner)
            break;
    return user_queue;
}

void queue_add(struct queue *queue, struct task *task)
{
    struct user_queue *user_queue = find_user_queue(queue, task->owner);
    if (!user_queue) {
        user_queue = xcalloc(1, sizeof(*user_queue));
        user_queue->owner = task->owner;
        TAILQ_INIT(&user_queue->by_age);
        TAILQ_INSERT_TAIL(&queue->users, user_queue, link);
    }
    if (task->class)
        queue->scheduled++;
    else
        RB_INSERT(ranking, &user_queue->by_rank, task);
    TAILQ_INSERT_TAIL(&user_queue->by_age, task, by_age);
    task->user_queue = user_queue;
    queue->length++;
}

void queue_remove(struct queue *queue, struct task *task, bool scheduled)
{
    struct user_queue *user_queue = TAKE(task->user_queue);
    if (scheduled)
        queue->scheduled--;
    else
        RB_REMOVE(ranking, &user_queue->by_rank, task);
    TAILQ_REMOVE(&user_queue->by_age, task, by_age);
    queue->length--;
    if (TAILQ_EMPTY(&user_queue->by_age)) {
        TAILQ_REMOVE(&queue->users, user_queue, link);
        free(user_queue);
    }
}

struct task *queue_peek(struct queue *queue)
{
    struct user_queue *user_queue;

    TAILQ_FOREACH(user_queue, &queue->users, link)
        if (!RB_EMPTY(&user_queue->by_rank))
            return RB_MIN(ranking, &user_queue->by_rank);
    return NULL;
}

struct task *queue_take(struct queue *queue)
{
    struct task *task = queue_peek(queue);
    if (!task)
        return NULL;
    TAILQ_REMOVE(&queue->users, task->user_queue, link);
    TAILQ_INSERT_TAIL(&queue->users, task->user_queue, link);
    queue_remove(queue, task, false);
    return task;
}

struct task *queue_oldest(const struct queue *queue, uint32_t owner)
{
    struct user_queue *user_queue = find_user_queue(queue, owner);
    return user_queue ? TAILQ_FIRST(&user_queue->by_age) : NULL;
}

struct task *queue_newest(const struct queue *queue, uint32_t owner)
{
    struct user_queue *user_queue = find_user_queue(queue, owner);
    return user_queue ? TAILQ_LAST(&user_queue->by_age, ages) : NULL;
}
