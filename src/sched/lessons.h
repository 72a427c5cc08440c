/* What is learned from jobs that have run: each user's usage, and what like jobs take. Pure. */
#pragma once

#include <bsd/sys/queue.h>
#include <bsd/sys/tree.h>

#include "wire/lesson.h"

/* Past so many, those that have gone unused for longest are forgotten. */
#define LESSONS_MAX 20000

struct kept_lesson {
    struct lesson lesson;
    RB_ENTRY(kept_lesson) by_key;
    TAILQ_ENTRY(kept_lesson) by_use;
    size_t references;
    bool changed; /* since the host last took it */
    /* For a user: */
    double rate;   /* the shares that their jobs hold now */
    uint64_t turn; /* when one of their jobs last started, counted in starts */
};

struct lessons {
    RB_HEAD(lesson_tree, kept_lesson) by_key;
    TAILQ_HEAD(, kept_lesson) unused;
    size_t count;
    bool changed;
};

void lessons_init(struct lessons *lessons);
void lessons_free(struct lessons *lessons);
/* Finds or adds it. It is kept until lesson_put(). */
struct kept_lesson *lesson_get(struct lessons *lessons, uint32_t uid, uint64_t kind);
void lesson_put(struct lessons *lessons, struct kept_lesson *kept);

void lessons_restore(struct lessons *lessons, const struct lesson *lesson);
/* Gives those that have changed since the last call, for the caller to store and free. */
size_t lessons_take_changed(struct lessons *lessons, double now, struct lesson **changed);

/* A user's usage, brought up to now. */
double lesson_usage(struct kept_lesson *user, double now);
void lesson_add_rate(struct lessons *lessons, struct kept_lesson *user, double share, double now);
void lesson_add_run(struct lessons *lessons, struct kept_lesson *kept, double seconds, double now);
void lesson_add_peak(struct kept_lesson *kept, double bytes);
/* The mean of the last two runs, or INFINITY. */
double lesson_run_time(const struct kept_lesson *kept);
/* The largest recent peak, or 0. */
double lesson_peak(const struct kept_lesson *kept);
