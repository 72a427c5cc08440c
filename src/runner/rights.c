#include "runner/rights.h"

#include <errno.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"

/*
 * The memory may be the runner's own, so the user must never trace this process or have it dump
 * core. A new effective uid makes it as dumpable as fs.suid_dumpable says. So the other two uids
 * stay root's, which bars both tracing and signals, until prctl() has undone that.
 */
static bool set_uid(uid_t uid)
{
    return seteuid(uid) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 && setresuid(uid, uid, uid) == 0;
}

bool rights_drop(uid_t uid, gid_t gid, const struct buffer *groups, int kept)
{
    if (uid == geteuid())
        return close_from(kept) && (gid == getegid() || setgid(gid) == 0);

    /* Whoever shares a session keyring can read the keys in it. A kernel may have none. */
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS &&
        errno != EPERM)
        return false;
    if (!close_from(kept) ||
        setgroups(groups->size / sizeof(gid_t), (const gid_t *)(void *)groups->data) < 0 ||
        setgid(gid) < 0 || !set_uid(uid))
        return false;
    syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
    return true;
}
