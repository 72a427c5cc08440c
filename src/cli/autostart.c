#include "cli/autostart.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/process.h"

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

/*
 * Under the user's own systemd, a daemon that tpool started would be killed with the service that
 * called tpool. Elsewhere that systemd is not asked, because it may stop at the user's logout.
 */
static char *start_user_unit(bool tells)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    AUTO_BUFFER struct buffer unused = {0};

    if (!getenv("MANAGERPID") || !runtime || geteuid() == 0 ||
        process_output((const char *const[]){"/bin/sh", "-c",
                                             "systemctl --user start tpoold.service 2>/dev/null",
                                             NULL},
                       &unused) != 0)
        return NULL;
    if (tells)
        say("started tpoold for you; stop it with: systemctl --user stop tpoold.socket tpoold.service");
    return xasprintf("%s/tpoold.sock", runtime);
}

/* A terminal's shell may have the variable too. The other commands wait for their jobs. */
static bool dies_with_service(const struct invocation *invocation)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);

    return getenv("INVOCATION_ID") && terminal < 0 &&
           (strcmp(invocation->command->name, "submit") == 0 || invocation->options.detach);
}

/* After a reboot, a user's results are not out of reach until their next job. */
static bool is_needed(const struct command *command)
{
    AUTO_FREE char *state = default_state_dir();

    return command->starts_daemon || (!command->is_about_daemon && access(state, W_OK) == 0);
}

char *autostart(const struct invocation *invocation)
{
    const char *setting = getenv("TPOOL_AUTOSTART");
    if (!is_needed(invocation->command) || (setting && strcmp(setting, "0") == 0) ||
        is_systemds_to_start())
        return NULL;
    bool tells = !invocation->command->is_terse || isatty(STDERR_FILENO);
    char *unit_socket = start_user_unit(tells);
    if (unit_socket)
        return unit_socket;

    if (!setting && dies_with_service(invocation))
        fail(
            invocation, EXIT_NO_DAEMON,
            "no daemon answers, and systemd would kill one that is started here, with its jobs, when this service ends; enable tpoold.socket, or set TPOOL_AUTOSTART=1 if the service waits for its jobs");

    AUTO_FREE char *program = daemon_path();
    AUTO_BUFFER struct buffer answer = {0};
    int r = process_output((const char *const[]){program, "--detach", NULL}, &answer);
    if (answer.size == 0)
        fail(invocation, EXIT_NO_DAEMON, "no daemon answers, and %s did not start%s%s", program,
             r < 0 ? ": " : "",
             r == -ENOENT ? "it is missing; link to tpool, and do not copy it"
             : r < 0      ? strerror(-r)
                          : "");

    char *rest = answer.data;
    const char *socket = strsep(&rest, "\n"), *pid = strsep(&rest, "\n"),
               *log = strsep(&rest, "\n");
    if (log && tells)
        say("started tpoold for you, as process %s with its log in %s; stop it with: tpool stop",
            pid, log);
    return xstrdup(socket);
}
