#include "sched/sched.h"

#include <math.h>

#include "base/util.h"

/* A task that has waited so long goes before all that have not. */
#define PATIENCE 86400.0
/* Backfill looks at so many of each group's classes. */
#define LOOKAHEAD 64
#define PROMISES_MAX 4

/* The earliest time at which a task will fit, and what will be free then. */
struct promise {
    const struct task_class *class;
    double at;
    bool missed; /* so only timeouts are trusted */
    struct room room;
};

struct contender {
    struct task_class *class;
    enum readiness readiness;
    bool overdue;
    double usage;
};

struct choice {
    struct sched *sched;
    double now;
    struct contender *contenders;
    size_t contender_count;
    struct promise promises[PROMISES_MAX];
    size_t promise_count;
};

void sched_init(struct sched *sched, enum readiness (*readiness)(void *, struct task *, bool),
                void *host)
{
    *sched = (struct sched){
        .backlog = {&sched->budget, &sched->lessons,
                    .groups = TAILQ_HEAD_INITIALIZER(sched->backlog.groups)},
        .grants = TAILQ_HEAD_INITIALIZER(sched->grants),
        .readiness = readiness,
        .host = host,
    };
    budget_init(&sched->budget);
    lessons_init(&sched->lessons);
}

void sched_free(struct sched *sched)
{
    budget_free(&sched->budget);
    lessons_free(&sched->lessons);
}

static struct grant *grant_new(struct sched *sched, struct task *task, uint64_t kind,
                               const struct request *request, double now)
{
    struct grant *grant = xmalloc(sizeof(*grant) + request->count * sizeof(struct demand));

    *grant = (struct grant){
        .task = task,
        .user = lesson_get(&sched->lessons, task->owner, ANY_KIND),
        .lesson = lesson_get(&sched->lessons, task->owner, kind),
        .share = request_share(request),
        .started_at = now,
        .request = {grant->demands, request->count, request->devices},
    };
    for (size_t i = 0; i < request->count; i++)
        grant->demands[i] = request->demands[i];
    TAILQ_INSERT_TAIL(&sched->grants, grant, link);
    sched->grant_count++;
    budget_charge(&sched->budget, &grant->request, 1);
    if (request->count > 0)
        lesson_add_rate(&sched->lessons, grant->user, grant->share, now);
    grant->user->turn = ++sched->starts;
    return grant;
}

struct grant *sched_adopt(struct sched *sched, struct task *task,
                          const struct description *description, const struct request *granted,
                          double started_at, double now)
{
    struct grant *grant = grant_new(sched, task, description_kind(description), granted, now);

    grant->started_at = started_at;
    grant->timeout = description->timeout;
    grant->run_time = fmin(lesson_run_time(grant->lesson), grant->timeout);
    return grant;
}

void sched_learn(struct sched *sched, const struct grant *grant, double seconds, double peak,
                 double now)
{
    if (grant->request.count == 0)
        return;
    lesson_add_run(&sched->lessons, grant->user, seconds, now);
    lesson_add_run(&sched->lessons, grant->lesson, seconds, now);
    if (peak > 0)
        lesson_add_peak(grant->lesson, peak);
}

void sched_release(struct sched *sched, struct grant *grant, double now)
{
    if (grant->request.count > 0)
        lesson_add_rate(&sched->lessons, grant->user, -grant->share, now);
    budget_charge(&sched->budget, &grant->request, -1);
    lesson_put(&sched->lessons, grant->lesson);
    lesson_put(&sched->lessons, grant->user);
    TAILQ_REMOVE(&sched->grants, grant, link);
    sched->grant_count--;
    free(grant);
}

struct ending_grant {
    double at;
    size_t order;
    const struct grant *grant;
};

/* A job that has outrun its estimate is expected to take four times as long as it has so far. */
static double expected_end(const struct grant *grant, double now, bool by_timeout)
{
    double elapsed = now - grant->started_at;
    double run_time = grant->run_time > elapsed ? grant->run_time : 4 * elapsed;

    return grant->leaving
               ? now
               : fmax(now, grant->started_at +
                               (by_timeout ? grant->timeout : fmin(run_time, grant->timeout)));
}

/* Of jobs with no known end, the older are taken to end first, so a newer one never becomes what is
 * waited for. */
static int compare_ends(const void *left, const void *right)
{
    const struct ending_grant *a = left, *b = right;
    return a->at != b->at ? COMPARE(a->at, b->at) : COMPARE(a->order, b->order);
}

/* Gives false if it would not fit even after all had ended that can. */
static bool foresee(struct sched *sched, struct promise *promise, double now)
{
    AUTO_FREE struct ending_grant *ends = xmalloc(sched->grant_count * sizeof(*ends));
    const struct grant *grant;
    size_t count = 0;

    TAILQ_FOREACH(grant, &sched->grants, link)
        if (grant->request.count > 0 && (!grant->lasting || grant->leaving)) {
            ends[count] =
                (struct ending_grant){expected_end(grant, now, promise->missed), count, grant};
            count++;
        }
    qsort(ends, count, sizeof(*ends), compare_ends);
    room_init(&promise->room, &sched->budget, &promise->class->request);
    promise->at = now;
    for (size_t i = 0; i < count && (!room_fits(&promise->room) ||
                                     (ends[i].at == promise->at && isfinite(promise->at)));
         i++) {
        promise->at = ends[i].at;
        room_charge(&promise->room, &ends[i].grant->request, -1);
    }
    return room_fits(&promise->room);
}

static void make_promise(struct choice *choice, struct task_class *class)
{
    struct sched *sched = choice->sched;
    struct promise *promise = &choice->promises[choice->promise_count];
    bool fits = budget_fits(&sched->budget, &class->request);

    promise->class = class;
    promise->missed = choice->now > class->promised_at;
    if (!foresee(sched, promise, choice->now))
        return;
    choice->promise_count++;
    class->promised_at = isfinite(class->promised_at) ? class->promised_at : promise->at;
    for (struct demand *demand = class->demands; demand < class->demands + class->request.count;
         demand++)
        if (fits || !budget_covers(&sched->budget, demand))
            demand->resource->scarce_in = sched->choices;
}

static bool keeps_promises(struct choice *choice, const struct task_class *class)
{
    struct request request = class->request;
    bool kept = true;

    request.devices = budget_choose_devices(&choice->sched->budget, &request);
    for (struct promise *promise = choice->promises;
         kept && promise < choice->promises + choice->promise_count; promise++) {
        double end = choice->now + (promise->missed ? class->key.timeout : class_run_time(class));
        if (isfinite(end) && end <= promise->at)
            continue;
        room_charge(&promise->room, &request, 1);
        kept = room_fits(&promise->room);
        room_charge(&promise->room, &request, -1);
    }
    return kept;
}

static enum readiness readiness_of(const struct sched *sched, const struct task_class *class)
{
    return sched->readiness(sched->host, class->first, !isnan(class->promised_at));
}

/* A task that could not have a worker anyway gets no new promise, which would only idle what it
 * asks for. */
static void gather_contenders(struct choice *choice)
{
    struct group *group;

    TAILQ_FOREACH(group, &choice->sched->backlog.groups, link) {
        struct task_class *class = group_oldest(group);
        if (!class)
            continue;
        bool overdue =
            class->request.count > 0 && choice->now - class->first->queued_at >= PATIENCE;
        class = overdue ? class : group_first(group);
        enum readiness readiness = readiness_of(choice->sched, class);
        if (readiness == NOT_READY || (readiness != READY && isnan(class->promised_at)))
            continue;
        class_request(&choice->sched->backlog, class);
        *APPEND(choice->contenders, choice->contender_count) =
            (struct contender){class, readiness, overdue, lesson_usage(group->user, choice->now)};
    }
}

/* Tasks that ask for nothing, and are here only for a limit, add no usage. Their users take turns.
 */
static bool goes_before(const struct contender *a, const struct contender *b)
{
    const struct task *task = a->class->first, *other = b->class->first;

    if (a->overdue != b->overdue)
        return a->overdue;
    if (a->overdue && task->queued_at != other->queued_at)
        return task->queued_at < other->queued_at;
    if (task->owner == other->owner)
        return task_compare(task, other) < 0;
    if (a->class->request.count > 0 && b->class->request.count > 0 && a->usage != b->usage)
        return a->usage < b->usage;
    uint64_t turn = a->class->group->user->turn, other_turn = b->class->group->user->turn;
    return turn != other_turn ? turn < other_turn : task->id < other->id;
}

static bool asks_for_scarce(const struct choice *choice, const struct task_class *class)
{
    for (size_t i = 0; i < class->request.count; i++)
        if (class->demands[i].resource->scarce_in == choice->sched->choices)
            return true;
    return false;
}

/* The first of those that do not compete with a task that has a promise. Its class is NULL if there
 * is none. */
static struct contender take_first(struct choice *choice)
{
    struct contender *first = NULL, taken = {0};

    for (struct contender *next = choice->contenders;
         next < choice->contenders + choice->contender_count; next++)
        if (!asks_for_scarce(choice, next->class) && (!first || goes_before(next, first)))
            first = next;
    if (first) {
        taken = *first;
        *first = choice->contenders[--choice->contender_count];
    }
    return taken;
}

/* The shortest task that fits now and leaves every promise whole. */
static struct task_class *backfill(struct choice *choice)
{
    struct sched *sched = choice->sched;
    struct task_class *best = NULL;
    double shortest = INFINITY;
    struct group *group;

    TAILQ_FOREACH(group, &sched->backlog.groups, link) {
        struct task_class *class = group_first(group);
        for (int seen = 0; class && seen < LOOKAHEAD; seen++, class = class_next(class)) {
            if (!budget_fits(&sched->budget, class_request(&sched->backlog, class)))
                continue;
            double run_time = class_run_time(class);
            if (best && (run_time > shortest ||
                         (run_time == shortest && task_compare(class->first, best->first) > 0)))
                continue;
            if (readiness_of(sched, class) != READY)
                break;
            if (keeps_promises(choice, class)) {
                best = class;
                shortest = run_time;
            }
        }
    }
    return best;
}

/* Tasks that wait for different resources each get a promise, so that one's wait does not expose
 * the other. */
static struct task_class *choose(struct choice *choice)
{
    gather_contenders(choice);
    if (choice->contender_count == 0)
        return NULL;
    for (struct contender first; (first = take_first(choice)).class;) {
        bool can_start =
            first.readiness == READY && budget_fits(&choice->sched->budget, &first.class->request);
        if (can_start && keeps_promises(choice, first.class))
            return first.class;
        if (!can_start && choice->promise_count < PROMISES_MAX)
            make_promise(choice, first.class);
    }
    return backfill(choice);
}

struct grant *sched_next(struct sched *sched, double now)
{
    if (TAILQ_EMPTY(&sched->backlog.groups))
        return NULL;

    struct choice choice = {sched, now, .contenders = NULL};
    sched->choices++;
    struct task_class *class = choose(&choice);
    free(choice.contenders);
    if (!class)
        return NULL;

    struct request request = class->request;
    request.devices = budget_choose_devices(&sched->budget, &request);
    struct grant *grant = grant_new(sched, class->first, class->key.kind, &request, now);
    grant->run_time = class_run_time(class);
    grant->timeout = class->key.timeout;
    backlog_remove(&sched->backlog, grant->task);
    return grant;
}

static bool lacks_what_it_holds(struct sched *sched, struct task_class *class,
                                const struct grant *held)
{
    const struct grant *grant;
    struct room room;

    room_init(&room, &sched->budget, class_request(&sched->backlog, class));
    TAILQ_FOREACH(grant, &sched->grants, link)
        if (grant->leaving)
            room_charge(&room, &grant->request, -1);
    for (size_t i = 0; i < class->request.count; i++)
        if (!room_covers(&room, i) &&
            request_amount(&held->request, class->demands[i].resource) > 0)
            return true;
    return false;
}

bool sched_is_wanted(struct sched *sched, const struct grant *grant, const struct task *except)
{
    struct group *group;

    TAILQ_FOREACH(group, &sched->backlog.groups, link) {
        struct task_class *class = group_first(group);
        if (class && class->first != except && readiness_of(sched, class) == READY &&
            lacks_what_it_holds(sched, class, grant))
            return true;
    }
    return false;
}

struct outlook sched_outlook(struct sched *sched, const struct task *task, double now)
{
    struct task_class *class = task->class;
    const struct request *request = class_request(&sched->backlog, class);
    struct promise promise = {.class = class};

    return (struct outlook){request, task == class->first && !isnan(class->promised_at),
                            foresee(sched, &promise, now) ? promise.at : INFINITY};
}
