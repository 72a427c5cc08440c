/* The user database. Every call may block for long, so none is for the event loop or the writer. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* When a uid goes to someone new, what its last user had is moved to a number from this one down.
 * The first is for a name in the config that stands for nobody. */
#define NO_ACCOUNT 4294900000U
#define FORMER_ACCOUNTS_MAX 1000000U

static inline bool account_is_former(uid_t uid)
{
    return uid <= NO_ACCOUNT && uid > NO_ACCOUNT - FORMER_ACCOUNTS_MAX;
}

struct user_entry {
    char *name; /* NULL if the user has no entry */
    char *home;
    char *shell;
    gid_t gid;
};

#define AUTO_USER_ENTRY __attribute__((cleanup(user_entry_free)))

/* A user who has no entry is no error. */
int user_entry_read(uid_t uid, struct user_entry *entry);
void user_entry_free(struct user_entry *entry);
/* Fills the buffer with a gid_t for each of the user's groups. */
void user_entry_groups(const struct user_entry *entry, struct buffer *groups);

/* Gives -ENOENT if there is no user, or group, of that name. */
int account_find(const char *name, bool group, id_t *id);

/* Whether the uid, whose name is now `name` or NULL, is still that of the user who was `known_as`.
 */
bool account_is_same(uid_t uid, const char *name, const char *known_as);
/* Only root can tell. */
bool account_has_expired(const char *name);
