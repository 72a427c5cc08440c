#include "worker/identity.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/account.h"

#define LIFETIME 1.0
#define USER_PATH "/usr/local/bin:/usr/bin:/bin"

void identity_free(struct identity *identity)
{
    buffer_free(&identity->groups);
    buffer_free(&identity->login);
    free(identity->home);
    free(identity->name);
    *identity = (struct identity){0};
}

int identity_look_up(struct identity *identity, uid_t uid, gid_t gid, char **why)
{
    double now = clock_seconds(CLOCK_MONOTONIC_COARSE);
    if (identity->uid == uid && now < identity->expires)
        return 0;

    AUTO_USER_ENTRY struct user_entry user = {0};
    int r = user_entry_read(uid, &user);
    if (r < 0)
        return explain(why, r, "cannot look up user %u: %s", uid, strerror(-r));

    identity_free(identity);
    gid = uid == geteuid() ? getegid() : user.name ? user.gid : gid;
    *identity = (struct identity){now + LIFETIME, uid, gid, gid,
                                  .home = xstrdup(user.name ? user.home : "/")};
    buffer_printf_string(&identity->login, "HOME=%s", identity->home);
    buffer_printf_string(&identity->login, "PATH=%s", uid == 0 ? ROOT_PATH : USER_PATH);
    if (!user.name)
        return 0;
    buffer_printf_string(&identity->login, "USER=%s", user.name);
    buffer_printf_string(&identity->login, "LOGNAME=%s", user.name);
    buffer_printf_string(&identity->login, "SHELL=%s", *user.shell ? user.shell : "/bin/sh");
    if (uid != geteuid())
        user_entry_groups(&user, &identity->groups);
    identity->name = xstrdup(user.name);
    identity->has_expired = uid != geteuid() && account_has_expired(user.name);
    identity->account_groups_size = identity->groups.size;
    return 0;
}

int identity_check(const struct identity *identity, const char *known_as, char **why)
{
    if (known_as && !account_is_same(identity->uid, identity->name, known_as))
        return explain(why, -ESRCH, "the account %s no longer exists", known_as);
    return identity->has_expired
               ? explain(why, -ESRCH, "the account %s has expired", identity->name)
               : 0;
}

void identity_take_groups(struct identity *identity, const gid_t *gid, const char *groups)
{
    identity->gid = gid ? *gid : identity->account_gid;
    buffer_resize(&identity->groups, identity->account_groups_size);
    for (const char *at = groups; gid && at && strchr(at, ' '); at = strchr(at, ' ') + 1) {
        gid_t group = (gid_t)strtoul(at, NULL, 10);
        bool has = false;
        for (size_t i = 0; i < identity->groups.size / sizeof(group); i++)
            has = has || ((const gid_t *)(void *)identity->groups.data)[i] == group;
        buffer_add(&identity->groups, &group, has ? 0 : sizeof(group));
    }
}
