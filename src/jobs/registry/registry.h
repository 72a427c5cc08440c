/* The jobs that are in memory, their phases, labels and users. Only the event loop calls this. */
#pragma once

#include "jobs/registry/job.h"

struct registry;

FRESH struct registry *registry_new(struct sched *sched);

/* Gives the first of so many new ids. The last can be given back, if nothing has been stored under
 * it. */
int64_t registry_take_ids(struct registry *registry, int count);
void registry_return_id(struct registry *registry, int64_t id);
int64_t registry_last_id(const struct registry *registry);
void registry_set_last_id(struct registry *registry, int64_t id);

struct job *registry_find(struct registry *registry, int64_t id);
/* NULL if the job has, or is being given, a final state. */
struct job *registry_find_open(struct registry *registry, int64_t id);
/* The job with the lowest id above this one, or NULL. */
struct job *registry_find_after(struct registry *registry, int64_t id);

struct job *registry_load(struct registry *registry, struct job_queue *queue,
                          const struct job_row *row);
struct job *registry_load_finished(struct registry *registry, int64_t id);
/* Takes the fields that an edit can change. The job must not be queued, and if it runs, only its
 * timeout may differ. */
void registry_update(struct registry *registry, struct job *job, struct job_queue *queue,
                     const struct job_row *row);
/* Changes its phase, by the table, and the counts that follow phases. */
void job_apply(struct registry *registry, struct job *job, enum job_event event);
/* For a finished job that has no watcher. */
void registry_free(struct registry *registry, struct job *job);

/* Both find or add. A label is kept until label_put(), and for as long as it has a limit. */
struct user *registry_user(struct registry *registry, uid_t uid);
struct job_label *label_get(struct registry *registry, uid_t uid, const char *text);
void label_put(struct registry *registry, struct job_label *label);
/* By name or by number, among those who have had a job; or NULL. */
struct user *registry_find_user(struct registry *registry, const char *name);
/* Logs what was done to a job, unless it is the caller's own. */
void log_act(struct registry *registry, const struct caller *caller, const char *act, int64_t id,
             uid_t owner);
/* The template after this one, or the first; NULL at the end. */
struct job_template *registry_next_template(struct registry *registry,
                                            struct job_template *template);

/* A job keeps its user's groups, as the kernel gave them, for `allow` to be asked again later. */
void owner_store(const struct caller *owner, struct spec *spec);
/* The caller frees `groups`. */
struct caller owner_load(uid_t uid, const struct spec *spec);
