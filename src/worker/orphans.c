#include "worker/orphans.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "store/files.h"

#define PATIENCE 10.0
#define PAUSE_US 5000

struct process {
    bool zombie;
    pid_t session;
    double started_at; /* on CLOCK_BOOTTIME, rounded down to a tick */
};

/* `directory` is a /proc/PID. It stands for that one process, even if the pid is used again. */
static bool inspect(int directory, struct process *process)
{
    AUTO_BUFFER struct buffer stat = {0};
    if (buffer_read_file(&stat, directory, "stat", MIB) < 0)
        return false;

    /* The fields are numbered as in proc(5). The second, the name, may hold anything. */
    char *rest = strrchr(buffer_text(&stat), ')');
    const char *word;
    for (int field = 2; rest && (word = strtok_r(rest, " ", &rest)); field++) {
        if (field == 3)
            process->zombie = *word == 'Z';
        if (field == 6)
            process->session = (pid_t)strtol(word, NULL, 10);
        if (field == 22) {
            process->started_at = strtod(word, NULL) / (double)sysconf(_SC_CLK_TCK);
            return true;
        }
    }
    return false;
}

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
        if (inspect(directory, &process) && process.session == started->pid &&
            (certain || carries_id(directory, started->id)) &&
            syscall(SYS_pidfd_send_signal, directory, SIGKILL, NULL, 0) == 0)
            found = found || !process.zombie;
    }
    return found;
}

void orphans_kill(const struct note *started, bool just_now)
{
    if (started->pid <= 1 || strcmp(started->boot.text, boot_id_read().text) != 0)
        return;

    AUTO_CLOSE int proc = open("/proc", O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *name = xasprintf("%d", started->pid);
    AUTO_CLOSE int directory = openat(proc, name, O_DIRECTORY | O_CLOEXEC);
    struct process leader = {0};
    bool has_leader = inspect(directory, &leader);

    /* A pid is not reused while a session has its number, so the job's own is gone. */
    if (has_leader && leader.started_at > started->pid_seen_at)
        return;

    /* Without a leader the session may be a stranger's, and members must prove they are ours. */
    double until = clock_seconds(CLOCK_MONOTONIC) + PATIENCE;
    while (kill_members(proc, started, has_leader || just_now) &&
           clock_seconds(CLOCK_MONOTONIC) < until)
        usleep(PAUSE_US);
}
