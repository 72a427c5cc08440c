#include "sched/lessons.h"

#include <math.h>

#include "base/util.h"

#define HALF_LIFE (7 * 86400.0)
#define JOBS_PER_PEAK 20

static int compare(const struct kept_lesson *a, const struct kept_lesson *b)
{
    return a->lesson.uid != b->lesson.uid ? COMPARE(a->lesson.uid, b->lesson.uid)
                                          : COMPARE(a->lesson.kind, b->lesson.kind);
}

RB_GENERATE_INTERNAL(lesson_tree, kept_lesson, by_key, compare, UNUSED static)

void lessons_init(struct lessons *lessons)
{
    *lessons = (struct lessons){.unused = TAILQ_HEAD_INITIALIZER(lessons->unused)};
}

static void forget_oldest(struct lessons *lessons)
{
    struct kept_lesson *oldest = TAILQ_FIRST(&lessons->unused);

    TAILQ_REMOVE(&lessons->unused, oldest, by_use);
    RB_REMOVE(lesson_tree, &lessons->by_key, oldest);
    lessons->count--;
    free(oldest);
}

void lessons_free(struct lessons *lessons)
{
    struct kept_lesson *kept, *next;

    RB_FOREACH_SAFE(kept, lesson_tree, &lessons->by_key, next) {
        RB_REMOVE(lesson_tree, &lessons->by_key, kept);
        free(kept);
    }
}

/* A user's own lesson is never forgotten, or they could shed their usage. */
struct kept_lesson *lesson_get(struct lessons *lessons, uint32_t uid, uint64_t kind)
{
    struct kept_lesson wanted = {{uid, kind, .at = 0}, .references = 1 + (kind == ANY_KIND)};
    struct kept_lesson *kept = RB_FIND(lesson_tree, &lessons->by_key, &wanted);

    if (kept) {
        if (kept->references++ == 0)
            TAILQ_REMOVE(&lessons->unused, kept, by_use);
        return kept;
    }
    kept = xmalloc(sizeof(*kept));
    *kept = wanted;
    RB_INSERT(lesson_tree, &lessons->by_key, kept);
    lessons->count++;
    return kept;
}

void lesson_put(struct lessons *lessons, struct kept_lesson *kept)
{
    if (--kept->references > 0)
        return;
    TAILQ_INSERT_TAIL(&lessons->unused, kept, by_use);
    if (lessons->count > LESSONS_MAX)
        forget_oldest(lessons);
}

void lessons_restore(struct lessons *lessons, const struct lesson *lesson)
{
    struct kept_lesson *kept = lesson_get(lessons, lesson->uid, lesson->kind);

    kept->lesson = *lesson;
    lesson_put(lessons, kept);
}

double lesson_usage(struct kept_lesson *user, double now)
{
    struct lesson *lesson = &user->lesson;

    if (now > lesson->at) {
        double decayed = -expm1((lesson->at - now) * M_LN2 / HALF_LIFE);
        lesson->usage += (user->rate * HALF_LIFE / M_LN2 - lesson->usage) * decayed;
    }
    lesson->at = now;
    return lesson->usage;
}

size_t lessons_take_changed(struct lessons *lessons, double now, struct lesson **changed)
{
    struct kept_lesson *kept;
    size_t count = 0;

    if (!lessons->changed)
        return 0;
    lessons->changed = false;
    RB_FOREACH(kept, lesson_tree, &lessons->by_key) {
        if (kept->rate > 0)
            lesson_usage(kept, now);
        if (kept->changed)
            *APPEND(*changed, count) = kept->lesson;
        kept->changed = kept->rate > 0;
    }
    return count;
}

void lesson_add_rate(struct lessons *lessons, struct kept_lesson *user, double share, double now)
{
    lesson_usage(user, now);
    /* Rounding must not leave a trace that counts as use. */
    user->rate = user->rate + share < 1e-12 ? 0 : user->rate + share;
    lessons->changed = user->changed = true;
}

void lesson_add_run(struct lessons *lessons, struct kept_lesson *kept, double seconds, double now)
{
    lesson_usage(kept, now);
    kept->lesson.runs[1] = kept->lesson.runs[0];
    kept->lesson.runs[0] = fmax(seconds, 1e-6);
    lessons->changed = kept->changed = true;
}

void lesson_add_peak(struct kept_lesson *kept, double bytes)
{
    struct lesson *lesson = &kept->lesson;

    if (lesson->peak_count++ % JOBS_PER_PEAK == 0) {
        lesson->peaks[1] = lesson->peaks[0];
        lesson->peaks[0] = 0;
    }
    lesson->peaks[0] = fmax(lesson->peaks[0], bytes);
}

double lesson_run_time(const struct kept_lesson *kept)
{
    const double *runs = kept->lesson.runs;
    return runs[1] > 0 ? (runs[0] + runs[1]) / 2 : runs[0] > 0 ? runs[0] : INFINITY;
}

double lesson_peak(const struct kept_lesson *kept)
{
    return fmax(kept->lesson.peaks[0], kept->lesson.peaks[1]);
}
