#include "base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/account.h"
#include "base/claim.h"

/* The XDG specification has relative paths ignored. */
static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

static char *user_path(const char *variable, const char *below_home, const char *name)
{
    const char *directory = absolute_variable(variable);
    if (directory)
        return xasprintf("%s/%s", directory, name);

    const char *home = absolute_variable("HOME");
    AUTO_USER_ENTRY struct user_entry entry = {0};
    if (!home && user_entry_read(geteuid(), &entry) == 0)
        home = entry.home;
    return xasprintf("%s/%s/%s", home ? home : "", below_home, name);
}

char *default_config_path(void)
{
    return geteuid() == 0 ? xstrdup("/etc/tpoold.conf")
                          : user_path("XDG_CONFIG_HOME", ".config", "tpoold.conf");
}

char *default_state_dir(void)
{
    char *path = geteuid() == 0 ? xstrdup("/var/lib/tpoold")
                                : user_path("XDG_STATE_HOME", ".local/state", "tpoold");
    AUTO_FREE char *other = claim_of_other_machine(path);

    if (other)
        explain(&path, 0, "%s-%s", path, claim_host().nodename);
    return path;
}

char *runtime_socket_path(void)
{
    const char *runtime = absolute_variable("XDG_RUNTIME_DIR");
    return runtime && geteuid() != 0 ? xasprintf("%s/tpoold.sock", runtime) : NULL;
}

char *default_socket_path(const char *state_dir)
{
    AUTO_FREE char *lasting =
        geteuid() == 0 ? xstrdup(SYSTEM_SOCKET) : xasprintf("%s/tpoold.sock", state_dir);
    char *runtime =
        socket_address(lasting, &(struct sockaddr_un){0}) < 0 ? runtime_socket_path() : NULL;

    return runtime ? runtime : TAKE(lasting);
}

/* cron sets no XDG_RUNTIME_DIR. */
void other_socket_paths(struct buffer *paths)
{
    AUTO_FREE char *runtime = runtime_socket_path();

    if (geteuid() == 0)
        return;
    if (runtime)
        buffer_add_string(paths, runtime);
    buffer_printf_string(paths, "/run/user/%u/tpoold.sock", geteuid());
    buffer_add_string(paths, SYSTEM_SOCKET);
}

char *path_resolved(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    char *resolved = xstrdup("");

    for (char *rest = copy, *name; (name = strtok_r(rest, "/", &rest));) {
        if (strcmp(name, "..") == 0 && *resolved)
            *strrchr(resolved, '/') = '\0';
        else if (strcmp(name, ".") != 0)
            explain(&resolved, 0, "%s/%s", resolved, name);
        AUTO_FREE char *real = realpath(resolved, NULL);
        if (real && real[1])
            explain(&resolved, 0, "%s", real);
    }
    return resolved;
}

bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool may_access(int directory, const char *name, int mode)
{
    return syscall(SYS_faccessat, directory, name, mode) == 0;
}

static int list_some(int directory, size_t most, struct buffer *names)
{
    int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        close_fd(&fd);
        return -errno;
    }
    const struct dirent *entry;
    while (most > 0 && (errno = 0, entry = readdir(entries)))
        if (entry->d_name[0] != '.') {
            buffer_add_string(names, entry->d_name);
            most--;
        }
    int r = most > 0 ? -errno : 0;
    closedir(entries);
    return r;
}

bool directory_is_empty(int directory)
{
    AUTO_BUFFER struct buffer names = {0};
    return list_some(directory, 1, &names) == 0 && names.size == 0;
}

int directory_list(int directory, struct buffer *names)
{
    return list_some(directory, SIZE_MAX, names);
}

int make_directories(const char *path)
{
    AUTO_FREE char *partial = xstrdup(path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0700);
        *slash = '/';
    }
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -errno;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static char *program_path(const char *name, const char *installed)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const char *directory = self ? dirname(self) : "";
    char *beside = xasprintf("%s/%s", directory, name);
    if (access(beside, X_OK) == 0)
        return beside;
    free(beside);
    return xasprintf("%s/%s/%s", directory, installed, name);
}

char *helper_path(const char *name)
{
    return program_path(name, HELPERS_FROM_BINDIR);
}

char *daemon_path(void)
{
    return program_path("tpoold", BINDIR_FROM_HELPERS);
}

int socket_address(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(address->sun_path))
        return -ENAMETOOLONG;
    memcpy(address->sun_path, path, strlen(path) + 1);
    return 0;
}

int socket_connect(const char *path, int flags)
{
    struct sockaddr_un address;
    int r = socket_address(path, &address);
    if (r < 0)
        return r;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        close_fd(&fd);
    return fd < 0 ? -errno : fd;
}
