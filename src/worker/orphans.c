#include "worker/orphans.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/process.h"
#include "store/files.h"
#include "wire/order.h"

#define PATIENCE 10.0
#define PAUSE_US 5000

static bool carries_id(int directory, int64_t id)
{
    AUTO_BUFFER struct buffer env = {0};
    AUTO_FREE char *mark = xasprintf("TPOOL_JOB_ID=%" PRId64, id);
    buffer_read_file(&env, directory, "environ", 16 * MIB);
    FOR_EACH_STRING(variable, &env)
        if (strcmp(variable, mark) == 0)
            return true;
    return false;
}

/* Tells whether it found anything to kill. */
static bool kill_members(int proc, const struct note *started, bool certain)
{
    AUTO_BUFFER struct buffer names = {0};
    bool found = directory_list(proc, &names) < 0;

    FOR_EACH_STRING(name, &names) {
        if (*name < '1' || *name > '9' || getsid((pid_t)strtol(name, NULL, 10)) != started->pid)
            continue;
        AUTO_CLOSE int directory = openat(proc, name, O_DIRECTORY | O_CLOEXEC);
        struct process process = {0};
        if (process_inspect(directory, &process) && process.session == started->pid &&
            (certain || carries_id(directory, started->id)) && process_signal(directory, SIGKILL))
            found = found || process.state != 'Z';
    }
    return found;
}

void orphans_kill(const struct note *started, bool just_now)
{
    if (started->pid <= 1 || strcmp(started->boot.text, boot_id_read().text) != 0)
        return;

    AUTO_CLOSE int proc = open("/proc", O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int directory = process_open(started->pid);
    struct process leader = {0};
    bool has_leader = process_inspect(directory, &leader);

    /* A pid is not reused while a session has its number, so the job's own is gone. */
    if (has_leader && leader.started_at > started->pid_seen_at)
        return;

    /* A foreground job has no session of its own. */
    process_kill_family(directory, started->pid);

    /* Without a leader the session may be a stranger's, and members must prove they are ours. */
    double until = clock_seconds(CLOCK_MONOTONIC) + PATIENCE;
    while (kill_members(proc, started, has_leader || just_now) &&
           clock_seconds(CLOCK_MONOTONIC) < until)
        usleep(PAUSE_US);
}

void orphans_await_agent(const struct note *started)
{
    AUTO_CLOSE int agent = started->flags & NOTE_HAS_AGENT ? process_open(started->pid) : -1;
    double until = clock_seconds(CLOCK_MONOTONIC) + PATIENCE;

    while (process_is_named(agent, AGENT_NAME) && process_is_alive(agent) &&
           clock_seconds(CLOCK_MONOTONIC) < until)
        usleep(PAUSE_US);
}
