#include "cli/autostart.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/paths.h"

/* An administrator who has installed the unit wants all jobs under one budget. */
static bool is_systemds_to_start(void)
{
    static const char *const roots[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
    bool installed = false;

    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        AUTO_FREE char *unit = xasprintf("%s/systemd/system/tpoold.service", roots[i]);
        installed = installed || access(unit, F_OK) == 0;
    }
    return installed && access("/run/systemd/system", F_OK) == 0;
}

static int run_daemon(const char *program, struct buffer *answer)
{
    posix_spawn_file_actions_t actions;
    int ends[2], status = -1;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawn(&pid, program, &actions, NULL,
                            (char *[]){(char *)program, (char[]){"--detach"}, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    buffer_read_all(answer, ends[0], MIB);
    close(ends[0]);
    if (!error)
        waitpid(pid, &status, 0);
    return -error;
}

char *autostart(const struct invocation *invocation)
{
    const char *setting = getenv("TPOOL_AUTOSTART");
    if ((setting && strcmp(setting, "0") == 0) || is_systemds_to_start())
        return NULL;

    AUTO_FREE char *program = daemon_path();
    AUTO_BUFFER struct buffer answer = {0};
    int r = run_daemon(program, &answer);
    if (answer.size == 0)
        fail(invocation, EXIT_NO_DAEMON, "no daemon answers, and %s did not start%s%s", program,
             r < 0 ? ": " : "", r < 0 ? strerror(-r) : "");

    char *rest = answer.data;
    const char *socket = strsep(&rest, "\n"), *pid = strsep(&rest, "\n"),
               *log = strsep(&rest, "\n");
    if (log)
        say("started tpoold for you, with its log in %s; stop it with: kill %s", log, pid);
    return xstrdup(socket);
}
