#include "worker/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/buffer.h"

#define REMOVAL_TRIES 1000
#define REMOVAL_PAUSE_US 5000

static bool marked(int fd, const char *attribute)
{
    char value;
    return fgetxattr(fd, attribute, &value, 1) == 1 && value == '1';
}

int cgroup_open_delegated(void)
{
    AUTO_BUFFER struct buffer own = {0};
    if (buffer_read_file(&own, AT_FDCWD, "/proc/self/cgroup", MIB) < 0 ||
        strncmp(buffer_text(&own), "0::", 3) != 0)
        return -1;

    /* A terminal's scope may be delegated too, but it is the terminal's. */
    own.data[strcspn(own.data, "\n")] = '\0';
    const char *suffix = strrchr(own.data, '.');
    AUTO_FREE char *path = xasprintf("/sys/fs/cgroup%s", own.data + 3);
    int fd = suffix && strcmp(suffix, ".service") == 0 ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0 && !marked(fd, "user.delegate") && !marked(fd, "trusted.delegate"))
        close_fd(&fd);
    return fd;
}

static void write_control(int parent, const char *name, const char *file, int value)
{
    AUTO_FREE char *path = xasprintf("%s/%s", name, file);
    AUTO_FREE char *text = xasprintf("%d", value);
    AUTO_CLOSE int fd = openat(parent, path, O_WRONLY | O_CLOEXEC);
    write_all(fd, text, strlen(text));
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
