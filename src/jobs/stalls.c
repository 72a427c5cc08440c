#include "jobs/stalls.h"

#include "base/json.h"
#include "base/log.h"
#include "jobs/jobs.h"

#define TICKS_BETWEEN_TRIES 2
#define PATIENCE_TICKS 60
#define REPORTED_MAX 10

struct stall {
    RB_ENTRY(stall) link;
    const struct user *user;
    char *cause;
    struct ids ids; /* those from `next` on may be in it */
    size_t next, count;
    int64_t tried; /* the job that was last let go, unless it has come back */
    unsigned ticks;
    bool is_patient;
};

static int compare(const struct stall *a, const struct stall *b)
{
    return a->user != b->user ? COMPARE((uintptr_t)a->user, (uintptr_t)b->user)
                              : strcmp(a->cause, b->cause);
}

RB_GENERATE_INTERNAL(stall_tree, stall, link, compare, UNUSED static)

void stall_enter(struct jobs *jobs, struct job *job, const char *cause, bool is_patient)
{
    struct stall wanted = {.user = job_template(job)->user, .cause = (char *)cause};
    struct stall *stall = RB_FIND(stall_tree, &jobs->stalls, &wanted);

    if (!stall) {
        log_warning("%s; those jobs of user %u wait", cause, wanted.user->uid);
        stall = CLONE(wanted);
        stall->cause = xstrdup(cause);
        RB_INSERT(stall_tree, &jobs->stalls, stall);
    }
    /* The one that was tried is the next to be tried again, so they keep their order. */
    if (stall->tried == job->task.id) {
        stall->tried = 0;
        stall->ids.items[--stall->next] = job->task.id;
    } else {
        ids_add(&stall->ids, job->task.id);
    }
    stall->is_patient |= is_patient || stall->count > 0;
    for (struct stall *other = RB_PREV(stall_tree, NULL, stall),
                      *after = RB_NEXT(stall_tree, NULL, stall);
         other || after; other = TAKE(after))
        if (other && other->user == stall->user)
            stall->is_patient = other->is_patient = true;
    stall->count++;
    job->stall = stall;
}

void stall_leave(struct job *job)
{
    if (job->stall)
        job->stall->count--;
    job->stall = NULL;
}

char *stall_explain(const struct stall *stall)
{
    return xasprintf("%s; it is tried again every few seconds", stall->cause);
}

static struct job *take_next(struct jobs *jobs, struct stall *stall)
{
    while (stall->next < stall->ids.count) {
        struct job *job = registry_find_open(jobs->registry, stall->ids.items[stall->next++]);
        if (job && job->stall == stall) {
            stall_leave(job);
            return job;
        }
    }
    return NULL;
}

static void dissolve(struct jobs *jobs, const struct graph_hooks *hooks, struct stall *stall)
{
    RB_REMOVE(stall_tree, &jobs->stalls, stall);
    for (struct job *job; (job = take_next(jobs, stall));)
        hooks->unblocked(jobs, job);
    ids_free(&stall->ids);
    free(stall->cause);
    free(stall);
}

static void try_next(struct jobs *jobs, const struct graph_hooks *hooks, struct stall *stall)
{
    const struct job *tried = registry_find_open(jobs->registry, stall->tried);
    bool is_over = stall->tried && (!tried || tried->phase != PHASE_QUEUED);
    struct job *job = is_over ? NULL : take_next(jobs, stall);

    if (job && !stall->is_patient && stall->ticks >= PATIENCE_TICKS) {
        hooks->skipped(jobs, job, JOB_FAILED, xstrdup(stall->cause));
    } else if (job) {
        stall->tried = job->task.id;
        hooks->unblocked(jobs, job);
    } else if (is_over || !tried) {
        dissolve(jobs, hooks, stall);
    }
}

void stalls_tick(struct jobs *jobs, const struct graph_hooks *hooks)
{
    struct stall *stall, *next;

    RB_FOREACH_SAFE(stall, stall_tree, &jobs->stalls, next)
        if (++stall->ticks % TICKS_BETWEEN_TRIES == 0)
            try_next(jobs, hooks, stall);
}

json_t *jobs_report_stalls(struct jobs *jobs, const struct caller *viewer)
{
    json_t *list = json_array();
    struct stall *stall;

    RB_FOREACH(stall, stall_tree, &jobs->stalls)
        if ((viewer->admin || viewer->uid == stall->user->uid) &&
            json_array_size(list) < REPORTED_MAX && stall->count + !!stall->tried > 0)
            json_array_append_new(list, json_pack("{sosIso}", "user", user_name_json(stall->user),
                                                  "jobs", (json_int_t)stall->count + !!stall->tried,
                                                  "cause", json_message(stall->cause)));
    return list;
}
