#include "base/claim.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LOCAL "local:"
#define CLAIM_SIZE 128

struct utsname claim_host(void)
{
    struct utsname host = {0};

    uname(&host);
    host.nodename[strcspn(host.nodename, "/")] = '\0';
    return host;
}

static bool is_local(const char *directory)
{
    /* After those that have a name: Ceph, CIFS, SMB2, Lustre, GPFS, BeeGFS, GFS2, PanFS, Weka and
     * FUSE. */
    static const uint32_t shared[] = {
        NFS_SUPER_MAGIC, AFS_SUPER_MAGIC, AFS_FS_MAGIC, OCFS2_SUPER_MAGIC, 0x00c36400,
        0xff534d42,      0xfe534d42,      0x0bd00bd0,   0x47504653,        0x19830326,
        0x01161970,      0xaad7aaea,      0x18031977,   0x65735546};
    struct statfs disk = {0};

    statfs(directory, &disk);
    for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
        if ((uint32_t)disk.f_type == shared[i])
            return false;
    return true;
}

static bool read_claim(const char *directory, char claim[CLAIM_SIZE])
{
    AUTO_FREE char *path = xasprintf("%s/machine", directory);
    ssize_t size = readlink(path, claim, CLAIM_SIZE - 1);

    claim[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

char *claim_of_other_machine(const char *directory)
{
    char claim[CLAIM_SIZE];

    if (!read_claim(directory, claim))
        return NULL;
    bool was_local = strncmp(claim, LOCAL, strlen(LOCAL)) == 0;
    const char *host = claim + (was_local ? strlen(LOCAL) : 0);
    return strcmp(host, claim_host().nodename) == 0 || (was_local && is_local(directory))
               ? NULL
               : xstrdup(host);
}

/* Making a link is atomic on NFS too, also where locks are not shared. */
int claim_for_this_machine(const char *directory, char **why)
{
    AUTO_FREE char *path = xasprintf("%s/machine", directory);
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_FREE char *ours =
        xasprintf("%s%s", is_local(directory) ? LOCAL : "", claim_host().nodename);
    char claim[CLAIM_SIZE];

    /* On a full disk the daemon must still start. */
    if (symlink(ours, path) == 0 || !read_claim(directory, claim) || strcmp(claim, ours) == 0)
        return 0;
    AUTO_FREE char *other = claim_of_other_machine(directory);
    if (other)
        return explain(
            why, -EBUSY,
            "it belongs to the machine %s, and two cannot share it; if that one no longer uses it, remove %s",
            other, path);
    unlink(draft);
    if (symlink(ours, draft) == 0)
        rename(draft, path);
    return 0;
}
