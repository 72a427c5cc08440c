#include "daemon/detach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/order.h"

static _Noreturn void give_up(const char *action, const char *path, int error)
{
    log_error("cannot %s %s: %s", action, path, strerror(error));
    exit(EXIT_FAILURE);
}

/* What systemd told the caller is not about this daemon. */
static int leave_caller(int ready, const char *log)
{
    static const char *const variables[] = {"NOTIFY_SOCKET", "WATCHDOG_USEC", "LISTEN_FDS",
                                            "JOURNAL_STREAM"};
    /* The numbers below are kept free for what runners are given. */
    const int kept = RUNNER_FD_END;
    int null = open("/dev/null", O_RDWR);

    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        unsetenv(variables[i]);
    if (setsid() < 0 || chdir("/") < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDOUT_FILENO) < 0 || log_to_file(log) < 0 ||
        (ready != kept && dup3(ready, kept, O_CLOEXEC) < 0) || !close_from(kept + 1))
        give_up("go into the background, with the log", log, errno);
    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    return kept;
}

static _Noreturn void await_daemon(int ready, pid_t pid, const char *socket, const char *log,
                                   size_t logged)
{
    AUTO_BUFFER struct buffer text = {0};
    char byte;

    if (read_all(ready, &byte, 1) == 0) {
        AUTO_FREE char *runtime = access(socket, F_OK) < 0 ? runtime_socket_path() : NULL;
        exit(printf("%s\n%d\n%s\n", runtime ? runtime : socket, pid, log) < 0 ? EXIT_FAILURE
                                                                              : EXIT_SUCCESS);
    }
    buffer_read_file(&text, AT_FDCWD, log, SIZE_MAX);
    fputs(buffer_text(&text) + (logged <= text.size ? logged : 0), stderr);
    exit(EXIT_FAILURE);
}

/* Those who ask at the same time take turns on the directory's lock, so only the first starts one.
 */
int detach(const struct daemon_config *config)
{
    int directory = make_directories(config->state_dir), ready[2];
    AUTO_FREE char *log = xasprintf("%s/tpoold.log", config->state_dir);
    struct stat before = {0};

    if (directory < 0 || flock(directory, LOCK_EX) < 0)
        give_up("use the state directory", config->state_dir, errno);
    AUTO_CLOSE int running = socket_connect(config->socket, 0);
    if (running >= 0)
        exit(puts(config->socket) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);

    stat(log, &before);
    pid_t pid = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0)
        give_up("start a daemon for", config->state_dir, errno);
    if (pid == 0)
        return leave_caller(ready[1], log);
    close(ready[1]);
    await_daemon(ready[0], pid, config->socket, log, (size_t)before.st_size);
}
