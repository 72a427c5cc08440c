#include "jobs/claim.h"

#include "jobs/internal.h"
#include "store/search.h"

static int compare(const struct claim *a, const struct claim *b)
{
    if (a->uid != b->uid)
        return COMPARE(a->uid, b->uid);
    return a->unique != b->unique ? COMPARE(a->unique, b->unique) : strcmp(a->text, b->text);
}

RB_GENERATE_INTERNAL(claim_tree, claim, link, compare, UNUSED static)

static void look_up(struct read *read, struct db *db)
{
    struct claim *claim = CONTAINER_OF(read, struct claim, read);
    claim->job = search_key(db, claim->uid, claim->text, claim->unique);
}

static void looked_up(struct read *read, const char *failure)
{
    struct claim *claim = CONTAINER_OF(read, struct claim, read);
    claim->known = true;
    claim->failure = failure ? xstrdup(failure) : NULL;
    for (struct claim_waiter *waiter; (waiter = LIST_FIRST(&claim->waiters));) {
        LIST_REMOVE(waiter, link);
        waiter->ready(waiter);
    }
    claim_put(claim);
}

struct claim *claim_get(struct jobs *jobs, uid_t uid, const char *text, bool unique, bool is_new)
{
    struct claim *claim = xmalloc(sizeof(*claim));
    *claim = (struct claim){.jobs = jobs, .uid = uid, .unique = unique, .text = xstrdup(text)};
    struct claim *shared = RB_INSERT(claim_tree, &jobs->claims, claim);
    if (shared) {
        free(claim->text);
        free(claim);
        shared->references++;
        return shared;
    }
    claim->known = is_new;
    claim->references = is_new ? 1 : 2;
    if (!is_new)
        store_read(jobs->store, &claim->read, 0, look_up, looked_up);
    return claim;
}

void claim_put(struct claim *claim)
{
    if (!claim || --claim->references > 0)
        return;
    RB_REMOVE(claim_tree, &claim->jobs->claims, claim);
    free(claim->failure);
    free(claim->text);
    free(claim);
}

void claim_await(struct claim *claim, struct claim_waiter *waiter)
{
    LIST_INSERT_HEAD(&claim->waiters, waiter, link);
}
