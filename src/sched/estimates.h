/* What is learned from jobs that have run: each user's usage, and what like jobs take. Pure. */
#pragma once

#include <bsd/sys/tree.h>

#include "sched/budget.h"
#include "wire/estimates.h"

/* Past so many, those that have gone unused for longest are forgotten. */
#define ESTIMATES_MAX 20000

struct estimate {
    struct run_estimate stored;
    RB_ENTRY(estimate) by_kind;
    TAILQ_ENTRY(estimate) by_use;
    size_t references;
    bool changed; /* since the host last took it */
};

struct estimates {
    RB_HEAD(estimate_tree, estimate) by_kind;
    TAILQ_HEAD(, estimate) unused;
    size_t count;
    bool changed;
};

void estimates_init(struct estimates *estimates);
void estimates_free(struct estimates *estimates);
void estimates_restore(struct estimates *estimates, const struct run_estimate *stored);
/* Gives those that have changed since the last call, for the caller to store and free. */
size_t estimates_take_changed(struct estimates *estimates, struct run_estimate **changed);

/* Finds or adds the one for such jobs. It is kept until estimate_put(). */
struct estimate *estimate_get(struct estimates *estimates, uint32_t uid, uint64_t program,
                              const struct amounts *request, bool auto_memory);
void estimate_put(struct estimates *estimates, struct estimate *estimate);
/* `peak` is 0 if it says nothing about like jobs. */
void estimate_learn(struct estimates *estimates, struct estimate *estimate, struct user_usage *user,
                    double seconds, double peak, double now);
/* Going by like jobs, or else by the user's; or INFINITY. */
double estimate_run_time(const struct estimate *estimate, const struct user_usage *user);
/* What `--memory auto` asks for, before any floor. Without a peak, that is so much of the budget;
 * or for NAN, one CPU's share. */
double estimate_memory(const struct estimate *estimate, const struct budget *budget,
                       double first_share);

/* Brings it up to now, for a user whose jobs have held so many shares meanwhile. */
void usage_advance(struct user_usage *user, double shares, double now);
/* Less is less used. All usage fades alike, so the order stays true while no job runs. */
double usage_rank(const struct user_usage *user);
