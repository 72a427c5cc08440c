/* Users, their groups and their labels. */
#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"
#include "jobs/registry/private.h"

/* So many of a user's own hooks run at once, and as many of their pools'. */
#define HOOKS_AT_ONCE 4

struct user *registry_user(struct registry *registry, uid_t uid)
{
    struct sched_user *known;

    SLIST_FOREACH(known, &registry->sched->users, link)
        if (known->usage.uid == uid)
            return CONTAINER_OF(known, struct user, sched);
    struct user *user =
        CLONE((struct user){.uid = uid,
                            .owner = {uid, .gid = (gid_t)-1},
                            .has_new_groups = true,
                            .hook_limits = {{.most = HOOKS_AT_ONCE}, {.most = HOOKS_AT_ONCE}}});
    sched_add_user(registry->sched, &user->sched, uid);
    return user;
}

struct user *registry_find_user(struct registry *registry, const char *name)
{
    struct sched_user *known;
    int64_t number = -1;

    parse_integer(name, 0, UINT32_MAX, &number);
    SLIST_FOREACH(known, &registry->sched->users, link) {
        struct user *user = CONTAINER_OF(known, struct user, sched);
        if (user->uid == number || (user->name && strcmp(user->name, name) == 0))
            return user;
    }
    return NULL;
}

void log_act(struct registry *registry, const struct caller *caller, const char *act, int64_t id,
             uid_t owner)
{
    const char *name = caller->uid != owner ? registry_user(registry, owner)->name : NULL;

    if (caller->uid != owner)
        log_info("user %u has %s job %" PRId64 " of user %u%s%s", caller->uid, act, id, owner,
                 name ? ", " : "", name ? name : "");
}

void user_take_groups(struct user *user, const struct caller *owner)
{
    free(user->owner.groups);
    user->owner = (struct caller){owner->uid, owner->gid, .admin = owner->admin};
    for (size_t i = 0; i < owner->group_count; i++)
        *APPEND(user->owner.groups, user->owner.group_count) = owner->groups[i];
    user->has_new_groups = true;
}

void owner_store(const struct caller *owner, struct spec *spec)
{
    AUTO_BUFFER struct buffer text = {0};

    if (owner->uid == geteuid())
        return;
    buffer_printf(&text, "%u ", owner->gid);
    for (size_t i = 0; i < owner->group_count; i++)
        buffer_printf(&text, "%u ", owner->groups[i]);
    spec_set_text(spec, FIELD_GROUPS, text.data);
}

struct caller owner_load(uid_t uid, const struct spec *spec)
{
    struct caller owner = {.uid = uid,
                           .gid = uid == geteuid() ? getegid() : (gid_t)-1,
                           .admin = uid == 0 || uid == geteuid()};

    for (const char *at = spec_text(spec, FIELD_GROUPS); at && strchr(at, ' ');
         at = strchr(at, ' ') + 1)
        *APPEND(owner.groups, owner.group_count) = (gid_t)strtoul(at, NULL, 10);
    return owner;
}

static int compare(const struct job_label *a, const struct job_label *b)
{
    return a->user != b->user ? COMPARE((uintptr_t)a->user, (uintptr_t)b->user)
                              : strcmp(a->text, b->text);
}

RB_GENERATE_INTERNAL(label_tree, job_label, link, compare, UNUSED static)

struct job_label *label_get(struct registry *registry, uid_t uid, const char *text)
{
    struct job_label *label = xmalloc(sizeof(*label) + strlen(text) + 1);

    *label = (struct job_label){.user = registry_user(registry, uid)};
    memcpy(label->text, text, strlen(text) + 1);
    struct job_label *known = RB_INSERT(label_tree, &registry->labels, label);
    if (known) {
        free(label);
        label = known;
    }
    label->references++;
    return label;
}

void label_put(struct registry *registry, struct job_label *label)
{
    if (--label->references == 0 && label->limit.most == 0)
        free(RB_REMOVE(label_tree, &registry->labels, label));
}
