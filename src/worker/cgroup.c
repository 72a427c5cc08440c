#include "worker/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/machine.h"

#define REMOVAL_TRIES 1000
#define REMOVAL_PAUSE_US 5000

static bool marked(const char *path, const char *attribute)
{
    char value;
    return getxattr(path, attribute, &value, 1) == 1 && value == '1';
}

/* A user's systemd sets no mark before version 255, but tpoold's own units all delegate. */
static bool is_delegated(const char *path)
{
    return marked(path, "user.delegate") || marked(path, "trusted.delegate") ||
           (geteuid() != 0 && strncmp(strrchr(path, '/'), "/tpoold", 7) == 0 &&
            access(path, W_OK) == 0);
}

/* The path of the service whose name is the daemon's own with this suffix, if it is delegated. */
static char *find_delegated(const char *suffix)
{
    AUTO_BUFFER struct buffer own = {0};
    if (buffer_read_file(&own, AT_FDCWD, "/proc/self/cgroup", MIB) < 0 ||
        strncmp(buffer_text(&own), "0::", 3) != 0)
        return NULL;

    /* A terminal's scope may be delegated too, but it is the terminal's. */
    own.data[strcspn(own.data, "\n")] = '\0';
    char *type = strrchr(own.data, '.');
    if (!type || strcmp(type, ".service") != 0)
        return NULL;
    *type = '\0';
    AUTO_FREE char *path = xasprintf("/sys/fs/cgroup%s%s.service", own.data + 3, suffix);
    return is_delegated(path) ? TAKE(path) : NULL;
}

int cgroup_open_delegated(void)
{
    AUTO_FREE char *path = find_delegated("");
    return path ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
}

static void write_control(int parent, const char *name, const char *file, int value)
{
    AUTO_FREE char *path = xasprintf("%s/%s", name, file);
    write_file(parent, path, "%d", value);
}

/* A cgroup that has controllers for its children may have no process, so the unit's own moves down.
 */
char *cgroup_prepare_for_jobs(void)
{
    AUTO_FREE char *path = find_delegated("-jobs");
    AUTO_CLOSE int unit = path ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
    if (unit < 0)
        return NULL;

    double pid = read_number(unit, "cgroup.procs", "");
    mkdirat(unit, "keeper", 0755);
    if (pid > 0)
        write_control(unit, "keeper", "cgroup.procs", (int)pid);
    write_file(unit, "cgroup.subtree_control", "+cpu");
    return write_file(unit, "cgroup.subtree_control", "+memory") < 0 ? NULL : TAKE(path);
}

void cgroup_enter(int parent, const char *name, pid_t pid)
{
    /* Jobs of any user read their limits there, whatever the daemon's umask. */
    if (parent >= 0 && mkdirat(parent, name, 0755) == 0 && fchmodat(parent, name, 0755, 0) == 0)
        write_control(parent, name, "cgroup.procs", pid);
}

void cgroup_destroy(int parent, const char *name)
{
    for (int i = 0; parent >= 0 && i < REMOVAL_TRIES; i++) {
        if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
            return;
        write_control(parent, name, "cgroup.kill", 1);
        usleep(REMOVAL_PAUSE_US);
    }
}
