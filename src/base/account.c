#include "base/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <shadow.h>
#include <string.h>
#include <time.h>

/* Runs a reentrant lookup with more room each time, until its entry fits. */
#define LOOK_UP(function, key, entry, space, found)                                                \
    __extension__({                                                                                \
        int result = ERANGE;                                                                       \
        for (size_t size = 4 * KIB; result == ERANGE && size <= 64 * MIB; size *= 4)               \
            result = function(key, entry, buffer_reserve(space, size), size, found);               \
        result;                                                                                    \
    })

int user_entry_read(uid_t uid, struct user_entry *entry)
{
    AUTO_BUFFER struct buffer space = {0};
    struct passwd fields, *found = NULL;
    int error = LOOK_UP(getpwuid_r, uid, &fields, &space, &found);

    *entry = (struct user_entry){0};
    if (found)
        *entry = (struct user_entry){xstrdup(found->pw_name), xstrdup(found->pw_dir),
                                     xstrdup(found->pw_shell), found->pw_gid};
    return error == ENOENT || error == ESRCH ? 0 : -error;
}

void user_entry_free(struct user_entry *entry)
{
    free(entry->name);
    free(entry->home);
    free(entry->shell);
    *entry = (struct user_entry){0};
}

void user_entry_groups(const struct user_entry *entry, struct buffer *groups)
{
    int count = 32;
    while (getgrouplist(entry->name, entry->gid,
                        (gid_t *)(void *)buffer_reserve(groups, (size_t)count * sizeof(gid_t)),
                        &count) < 0)
        continue;
    buffer_resize(groups, (size_t)count * sizeof(gid_t));
}

int account_find(const char *name, bool group, id_t *id)
{
    AUTO_BUFFER struct buffer space = {0};
    struct passwd user_fields, *user = NULL;
    struct group group_fields, *found = NULL;
    int error = group ? LOOK_UP(getgrnam_r, name, &group_fields, &space, &found)
                      : LOOK_UP(getpwnam_r, name, &user_fields, &space, &user);

    if (!user && !found)
        return error == 0 || error == ESRCH ? -ENOENT : -error;
    *id = user ? user->pw_uid : found->gr_gid;
    return 0;
}

/* A directory service may know one user by several names. */
bool account_is_same(uid_t uid, const char *name, const char *known_as)
{
    id_t id = 0;
    return name &&
           (strcmp(name, known_as) == 0 || (account_find(known_as, false, &id) == 0 && id == uid));
}

bool account_has_expired(const char *name)
{
    AUTO_BUFFER struct buffer space = {0};
    struct spwd fields, *found = NULL;

    return LOOK_UP(getspnam_r, name, &fields, &space, &found) == 0 && found &&
           found->sp_expire >= 0 && time(NULL) / (24L * 60 * 60) >= found->sp_expire;
}
