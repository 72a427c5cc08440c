#include "daemon/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"

/* A dead daemon's socket stays open for a moment in a child that was about to become a runner. */
#define LINGER_MS 500

int listening_inherit(struct listening *listening, char **why)
{
    int count = sd_listen_fds(true);
    *listening = (struct listening){.fd = -1};
    if (count == 0)
        return 0;

    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address) - 1;
    int fd = SD_LISTEN_FDS_START;
    if (count != 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0 || address.sun_path[0] != '/' ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return explain(why, -EINVAL,
                       "systemd must pass one listening UNIX stream socket with a path");
    *listening = (struct listening){fd, xstrdup(address.sun_path), .activated = true};
    return 0;
}

static int remove_stale(const char *path, char **why)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (stat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return explain(why, -EEXIST, "a file that is not a socket is in the way");

    AUTO_CLOSE int probe = socket_connect(path, SOCK_NONBLOCK);
    struct pollfd hangup = {.fd = probe};
    if (probe == -EAGAIN || (probe >= 0 && poll(&hangup, 1, LINGER_MS) == 0))
        return explain(why, -EADDRINUSE, "another daemon is already listening there");
    if (probe < 0 && probe != -ECONNREFUSED && probe != -ENOENT)
        return probe;
    return unlink(path) < 0 ? -errno : 0;
}

static int create(struct listening *listening, const char *path, char **why)
{
    struct sockaddr_un address;
    int r = socket_address(path, &address);
    if (r < 0 || (r = remove_stale(path, why)) < 0)
        return r;
    listening->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listening->fd < 0 || bind(listening->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    listening->path = xstrdup(path);
    return listen(listening->fd, SOMAXCONN) < 0 ? -errno : 0;
}

int listening_open(struct listening *listening, const struct daemon_config *config, char **why)
{
    const char *path = config->socket;
    AUTO_FREE char *usual = default_socket_path(config->state_dir);
    AUTO_FREE char *runtime = runtime_socket_path();
    AUTO_FREE char *cause = NULL;
    bool is_usual = strcmp(path, usual) == 0;

    if (listening->activated && !is_usual && !is_same_file(listening->path, path))
        return explain(
            why, -EINVAL,
            "socket is %s, but systemd listens on %s; change ListenStream in tpoold.socket too, or leave socket out",
            path, listening->path);
    if (listening->activated)
        return 0;
    int r = create(listening, path, &cause);
    /* Some shared file systems hold no sockets. */
    if ((r == -EPERM || r == -EOPNOTSUPP) && is_usual && runtime) {
        close_fd(&listening->fd);
        r = create(listening, path = runtime, &cause);
    }
    if (r < 0)
        return explain(why, r, "cannot listen on %s: %s", path, cause ? cause : strerror(-r));
    if (is_usual && runtime && strcmp(runtime, path) != 0) {
        remove_stale(runtime, &cause);
        listening->link = TAKE(runtime);
        listening_tick(listening);
    }
    return 0;
}

void listening_tick(const struct listening *listening)
{
    if (listening->link && symlink(listening->path, listening->link) == 0)
        log_debug("%s leads to the socket", listening->link);
}

/* systemd's socket keeps the rights that its unit gave it, unless the config names a group. */
void listening_grant(const struct listening *listening, const struct daemon_config *config)
{
    bool root = geteuid() == 0;
    const struct account *group = &config->socket_group;
    if (listening->activated && !(root && group->name))
        return;
    if ((root && chown(listening->path, 0, group->name ? group->id : 0) < 0) ||
        chmod(listening->path, root ? 0660 : 0600) < 0)
        log_warning("cannot set the rights of %s: %s", listening->path, strerror(errno));
}

void listening_remove(const struct listening *listening)
{
    if (listening->link && is_same_file(listening->link, listening->path))
        unlink(listening->link);
    if (listening->path && !listening->activated)
        unlink(listening->path);
}
