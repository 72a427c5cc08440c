/* Each user's counts and quota, and their name, which is looked up where nobody else waits for it.
 */
#include <inttypes.h>

#include "base/account.h"
#include "jobs/internal.h"

/* Dependencies on unfinished jobs that one user may have in all. */
#define DEPENDENCIES_MAX 2000000
#define NAME_LIFETIME 60.0

struct name_lookup {
    struct chore chore;
    struct write write;
    struct jobs *jobs;
    struct user *user;
    struct user_entry entry;
    struct buffer groups;
    TAILQ_HEAD(, submission) waiting;
};

struct user *user_get(struct jobs *jobs, uid_t uid)
{
    struct user *user;

    SLIST_FOREACH(user, &jobs->users, link)
        if (user->uid == uid)
            return user;
    user = xcalloc(1, sizeof(*user));
    user->uid = uid;
    SLIST_INSERT_HEAD(&jobs->users, user, link);
    return user;
}

bool user_within_quota(struct jobs *jobs, uid_t uid, size_t new_jobs, size_t new_dependencies,
                       struct refusal *refusal)
{
    const struct user *user = user_get(jobs, uid);
    int64_t most = jobs->config->daemon.max_jobs_per_user;

    if (new_jobs > 0 && (int64_t)(user->unfinished + new_jobs) > most)
        return refuse(refusal, ERROR_QUOTA,
                      "your unfinished jobs have reached max_jobs_per_user (%" PRId64 ")", most);
    if (user->dependencies + new_dependencies > DEPENDENCIES_MAX)
        return refuse(refusal, ERROR_QUOTA, "your jobs may wait for at most %d dependencies in all",
                      DEPENDENCIES_MAX);
    return true;
}

static void apply_name(struct write *write, struct db *db)
{
    const struct name_lookup *lookup = CONTAINER_OF(write, struct name_lookup, write);
    if (lookup->entry.name)
        change_user(db, lookup->user->uid, lookup->entry.name, lookup->groups.data);
}

static void name_stored(struct write *write, const char *failure UNUSED)
{
    AUTO_FREE struct name_lookup *lookup = CONTAINER_OF(write, struct name_lookup, write);
    user_entry_free(&lookup->entry);
    buffer_free(&lookup->groups);
}

static void look_up(struct chore *chore)
{
    struct name_lookup *lookup = CONTAINER_OF(chore, struct name_lookup, chore);
    user_entry_read(lookup->user->uid, &lookup->entry);
}

static void looked_up(struct chore *chore)
{
    struct name_lookup *lookup = CONTAINER_OF(chore, struct name_lookup, chore);

    lookup->user->named_at = monotonic_now();
    lookup->user->lookup = NULL;
    store_write(lookup->jobs->store, &lookup->write, 0, apply_name, name_stored);
    for (struct submission *first; (first = TAILQ_FIRST(&lookup->waiting));) {
        TAILQ_REMOVE(&lookup->waiting, first, link);
        first->unblocked(first);
    }
}

static struct name_lookup *lookup_new(struct jobs *jobs, struct user *user)
{
    struct name_lookup *lookup = user->lookup = xmalloc(sizeof(*lookup));
    *lookup = (struct name_lookup){
        .jobs = jobs, .user = user, .waiting = TAILQ_HEAD_INITIALIZER(lookup->waiting)};
    return lookup;
}

bool user_is_named(struct jobs *jobs, struct submission *submission)
{
    struct user *user = user_get(jobs, submission->caller->uid);
    bool named = user->named_at > 0;

    if (!user->lookup && (!named || monotonic_now() > user->named_at + NAME_LIFETIME))
        thread_post(jobs->lookups, &lookup_new(jobs, user)->chore, look_up, looked_up);
    if (!named)
        TAILQ_INSERT_TAIL(&user->lookup->waiting, submission, link);
    return named;
}

void user_name_now(struct jobs *jobs, uid_t uid, struct buffer *groups)
{
    struct name_lookup *lookup = lookup_new(jobs, user_get(jobs, uid));
    AUTO_BUFFER struct buffer ids = {0};

    look_up(&lookup->chore);
    if (lookup->entry.name && groups)
        user_entry_groups(&lookup->entry, &ids);
    for (size_t i = 0; i < ids.size / sizeof(gid_t); i++)
        buffer_printf(&lookup->groups, "%u ", ((const gid_t *)(void *)ids.data)[i]);
    if (groups)
        buffer_add_text(groups, buffer_text(&lookup->groups));
    looked_up(&lookup->chore);
}
