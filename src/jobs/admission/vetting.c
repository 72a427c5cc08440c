/*
 * Who a uid is. It is looked up, where nobody else waits, whenever its user connects: it may have
 * gone to someone new, who must find nothing of the last user's.
 */
#include <signal.h>

#include "base/account.h"
#include "base/log.h"
#include "jobs/admission/private.h"
#include "jobs/jobs.h"
#include "store/settings.h"

/* A user database that hangs keeps nobody out for longer. */
#define PATIENCE 5.0

struct vetting {
    struct chore chore;
    struct write write;
    struct admission *admission;
    struct user *user;
    uid_t uid, former_uid;
    const char *known_as;
    struct user_entry entry;
    bool is_new, is_overdue;
    struct deferred *patience;
    vetted_hook *vetted;
    void *data;
};

static void look_up(struct chore *chore)
{
    struct vetting *vetting = CONTAINER_OF(chore, struct vetting, chore);

    user_entry_read(vetting->uid, &vetting->entry);
    vetting->is_new = vetting->entry.name &&
                      !(vetting->known_as &&
                        account_is_same(vetting->uid, vetting->entry.name, vetting->known_as));
}

static void lose_patience(void *data)
{
    struct vetting *vetting = data;

    vetting->is_overdue = true;
    vetting->vetted(vetting->data, false);
}

static void conclude(struct vetting *vetting)
{
    struct jobs *jobs = vetting->admission->jobs;

    vetting->user->vetting = NULL;
    if (vetting->is_new) {
        settings_save_name(jobs->store, vetting->uid, vetting->entry.name);
        registry_user(jobs->registry, vetting->uid)->name = TAKE(vetting->entry.name);
    }
    vetting->vetted(vetting->data, vetting->is_new);
    user_entry_free(&vetting->entry);
    free(vetting);
}

static void apply_move(struct write *write, struct db *db)
{
    struct vetting *vetting = CONTAINER_OF(write, struct vetting, write);
    vetting->former_uid = settings_retire_user(db, vetting->uid);
}

static void moved(struct write *write, const char *failure UNUSED)
{
    struct vetting *vetting = CONTAINER_OF(write, struct vetting, write);
    struct user *user = vetting->user;
    struct jobs *jobs = vetting->admission->jobs;
    struct sched_worker *worker, *next;

    log_warning("uid %u has gone from %s to %s; the jobs and usage of %s are now under uid %u",
                vetting->uid, user->name, vetting->entry.name, user->name, vetting->former_uid);
    user->uid = user->owner.uid = user->sched.usage.uid = vetting->former_uid;
    /* Its processes would pass for the new user's. */
    TAILQ_FOREACH_SAFE(worker, &jobs->sched.workers, link, next) {
        struct job *job = job_of_task(worker->task);
        if (job && job_template(job)->user == user && job->phase == PHASE_RUNNING &&
            !jobs->leaving) {
            job_cancel(jobs, job, NULL, NULL);
            worker_signal(job_worker(job), SIGKILL);
        }
    }
    conclude(vetting);
}

static void looked_up(struct chore *chore)
{
    struct vetting *vetting = CONTAINER_OF(chore, struct vetting, chore);

    deferred_free(vetting->patience);
    vetting->is_overdue = false;
    if (vetting->is_new && vetting->known_as)
        store_write(vetting->admission->jobs->store, &vetting->write, WRITE_ESSENTIAL, apply_move,
                    moved);
    else
        conclude(vetting);
}

/* The daemon's own user may see everything anyway, so only their name is wanted. */
bool admission_vet(struct admission *admission, const struct caller *caller, vetted_hook *vetted,
                   void *data)
{
    struct user *user = registry_user(admission->jobs->registry, caller->uid);

    if (user->vetting)
        return user->vetting->is_overdue;
    if (caller->admin && (user->name || admission->has_vetted_admin))
        return true;
    admission->has_vetted_admin |= caller->admin;
    user->vetting = CLONE((struct vetting){.admission = admission,
                                           .user = user,
                                           .uid = user->uid,
                                           .known_as = user->name,
                                           .vetted = vetted,
                                           .data = data});
    user->vetting->patience = deferred_new(admission->loop, lose_patience, user->vetting);
    deferred_after(user->vetting->patience, PATIENCE);
    thread_post(admission->lookups, &user->vetting->chore, look_up, looked_up);
    return false;
}

void names_load(struct admission *admission, struct db *db)
{
    struct sched_user *known;

    SLIST_FOREACH(known, &admission->jobs->sched.users, link)
        CONTAINER_OF(known, struct user, sched)->name = settings_read_name(db, known->usage.uid);
}
