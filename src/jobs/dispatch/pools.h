/* The pools as the config names them, and what is reported of them. Only the event loop calls this.
 */
#pragma once

#include "gpu/cards.h"
#include "jobs/dispatch/dispatch.h"
#include "jobs/dispatch/stats.h"
#include "pool/adaptive.h"
#include "store/settings.h"

/* Others may read this part of a pool. */
struct pool_state {
    struct job_queue queue;
    const struct pool_config *settings;
    struct pool_stats *stats; /* the hooks' workers count as the default pool's */
    struct adaptive adaptive;
    bool paused;
    bool removed;   /* it has left the config, and is finishing its jobs */
    char *fault;    /* why it cannot start jobs, or NULL */
    char *overload; /* why max_load or min_free_memory lets nothing start, or NULL */
};

static inline struct instant instant_now(void)
{
    return (struct instant){clock_seconds(CLOCK_REALTIME), clock_seconds(CLOCK_MONOTONIC)};
}

static inline struct pool_state *job_pool(const struct job *job)
{
    return CONTAINER_OF(job->task.pool, struct pool_state, queue.sched);
}

struct config *dispatch_config(const struct dispatch *dispatch);
void dispatch_configure(struct dispatch *dispatch, struct config *config);
void dispatch_tick(struct dispatch *dispatch);
/* Starts nothing more. With `leave`, its workers let go of their jobs. */
void dispatch_stop(struct dispatch *dispatch, bool leave);
/* Call until it gives 0: retires the idle workers, and counts those that have not gone. */
size_t dispatch_continue_stop(struct dispatch *dispatch, size_t *running);
size_t dispatch_worker_count(const struct dispatch *dispatch);

/* NULL if the config has none of that name. */
struct pool_state *dispatch_find_pool(struct dispatch *dispatch, const char *name);
/* For a stored job. A pool that has left the config comes back: with its settings in `config`, if
 * that is given; or else with those in the store. */
struct pool_state *dispatch_pool_for(struct dispatch *dispatch, const struct job_row *row,
                                     struct config *config, struct db *db);
/* For a job that names that pool and brings a handler: the user's pool of such handlers. With a
 * refusal to fill, it gives NULL if that would be one too many. */
struct pool_state *dispatch_own_pool(struct pool_state *named, uid_t uid, const struct spec *job,
                                     struct refusal *refusal);
/* The settings of the pool that its jobs name, by which they are judged. */
const struct pool_config *pool_named(const struct pool_state *pool);
/* The one after it, or the first; NULL at the end. Leaves out those that have nothing to show. */
const struct pool_state *dispatch_next_pool(struct dispatch *dispatch,
                                            const struct pool_state *after);
const struct pool_state *dispatch_hook_pool(const struct dispatch *dispatch);

/* Gives false if there is no such pool. */
bool dispatch_pause(struct dispatch *dispatch, const char *pool, bool paused);
/* Has the handlers of the user's own pool with that `program`, or with any if it is NAN, replaced
 * between jobs. Tells whether there is such a pool. */
bool dispatch_restart_own(struct dispatch *dispatch, uid_t uid, double program);
/* At most `most` of a user's jobs with the label run at once; 0 is any number. It is stored. The
 * user is the one who is named; or else the caller, and for the admin all who have such jobs. */
bool dispatch_limit(struct dispatch *dispatch, const struct caller *caller, const char *user,
                    const char *label, size_t most, bool for_batch, struct refusal *refusal);

const struct cards *dispatch_cards(const struct dispatch *dispatch);
const struct gpu_sizes *dispatch_gpus(const struct dispatch *dispatch);
/* Whether those have been looked for lately. If not, they are, and the hook `rested` follows. */
bool dispatch_knows_gpus(struct dispatch *dispatch);

const struct drain *dispatch_drain(const struct dispatch *dispatch);
/* Takes the message. It is stored. */
void dispatch_set_drain(struct dispatch *dispatch, struct drain drain);

/* What users are told of it, or NULL if it is not on. */
char *drain_explain(const struct drain *drain);
/* Whether the viewer may see that user's jobs. */
bool dispatch_shows(const struct dispatch *dispatch, const struct sched_user *owner,
                    const struct caller *viewer);
/* As `own_pools`, `next`, `resources` and `users` in `status`. */
json_t *dispatch_report_own_pools(const struct dispatch *dispatch, const struct caller *viewer);
json_t *dispatch_report_next(const struct dispatch *dispatch, const struct caller *viewer);
json_t *dispatch_report_resources(const struct dispatch *dispatch, const struct caller *viewer);
json_t *dispatch_report_users(const struct dispatch *dispatch, const struct caller *viewer);
/* With the jobs that wait in a cluster's queue. */
size_t pool_queued(const struct pool_state *pool);
/* For how many seconds its oldest queued job has been queued, or 0. */
double pool_longest_wait(const struct pool_state *pool);

/* A reference to the last config of each pool that has been removed. */
struct config **dispatch_removed_pools(struct dispatch *dispatch, size_t *count);
/* Someone wants to know, so cards that are missing are looked for again soon. */
void dispatch_ask_about_gpus(struct dispatch *dispatch);
json_t *user_name_json(const struct user *user);

/* No job starts before this. */
void dispatch_begin(struct dispatch *dispatch);
