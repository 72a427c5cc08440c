#include "pool/queue.h"

#include "base/util.h"

/* One user's tasks. A lane exists only while it holds some. */
struct lane {
    TAILQ_ENTRY(lane) link;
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
    TAILQ_INIT(&queue->lanes);
    queue->length = 0;
}

static struct lane *find_lane(const struct queue *queue, uint32_t owner)
{
    struct lane *lane;
    TAILQ_FOREACH(lane, &queue->lanes, link)
        if (lane->owner == owner)
            break;
    return lane;
}

void queue_add(struct queue *queue, struct task *task)
{
    struct lane *lane = find_lane(queue, task->owner);
    if (!lane) {
        lane = xcalloc(1, sizeof(*lane));
        lane->owner = task->owner;
        TAILQ_INIT(&lane->by_age);
        TAILQ_INSERT_TAIL(&queue->lanes, lane, link);
    }
    RB_INSERT(ranking, &lane->by_rank, task);
    TAILQ_INSERT_TAIL(&lane->by_age, task, by_age);
    task->lane = lane;
    queue->length++;
}

void queue_remove(struct queue *queue, struct task *task)
{
    struct lane *lane = TAKE(task->lane);
    RB_REMOVE(ranking, &lane->by_rank, task);
    TAILQ_REMOVE(&lane->by_age, task, by_age);
    queue->length--;
    if (TAILQ_EMPTY(&lane->by_age)) {
        TAILQ_REMOVE(&queue->lanes, lane, link);
        free(lane);
    }
}

struct task *queue_take(struct queue *queue)
{
    struct lane *lane = TAILQ_FIRST(&queue->lanes);
    if (!lane)
        return NULL;
    TAILQ_REMOVE(&queue->lanes, lane, link);
    TAILQ_INSERT_TAIL(&queue->lanes, lane, link);
    struct task *task = RB_MIN(ranking, &lane->by_rank);
    queue_remove(queue, task);
    return task;
}

struct task *queue_oldest(const struct queue *queue, uint32_t owner)
{
    struct lane *lane = find_lane(queue, owner);
    return lane ? TAILQ_FIRST(&lane->by_age) : NULL;
}

struct task *queue_newest(const struct queue *queue, uint32_t owner)
{
    struct lane *lane = find_lane(queue, owner);
    return lane ? TAILQ_LAST(&lane->by_age, ages) : NULL;
}
