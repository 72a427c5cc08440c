#include "runner/spawn.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/program.h"
#include "base/ulimits.h"
#include "runner/redirect.h"
#include "runner/rights.h"
#include "runner/shared_child.h"
#include "runner/terminal.h"

struct spawner {
    struct spawn_report *report;
    struct shared_child shared;
    struct ulimits own_ulimits;

    /* What the last child reads. It stays until the next, as that child may share this memory. */
    const struct order *order;
    char **argv, **env;
    char *search_path[2]; /* an environment that has only the child's PATH */
    int stdio[4];
    struct note started;
};

struct spawner *spawner_new(void)
{
    void *page = mmap(NULL, sizeof(struct spawn_report), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        out_of_memory();
    return CLONE((struct spawner){.report = page, .own_ulimits = ulimits_own()});
}

static void forget_last_child(struct spawner *spawner)
{
    free(spawner->argv);
    free(spawner->env);
    free(TAKE(spawner->search_path[0]));
}

void spawner_free(struct spawner *spawner)
{
    if (environ == spawner->search_path)
        clearenv();
    forget_last_child(spawner);
    free(spawner);
}

const struct spawn_report *spawner_report(const struct spawner *spawner)
{
    return spawner->report;
}

/* Otherwise the job could not open /dev/stdout, which names the pipe anew. */
static bool give_streams(const struct order_process *process)
{
    for (int fd = 0; fd < 3; fd++) {
        struct stat file;
        if (fstat(fd, &file) == 0 && (S_ISFIFO(file.st_mode) || isatty(fd)) &&
            fchown(fd, process->uid, process->gid) < 0)
            return false;
    }
    return true;
}

bool spawn_change_user(const struct order *order)
{
    const struct order_process *process = &order->header.process;

    return rights_drop(process->uid, process->gid, &order->parts[PART_GROUPS], STDERR_FILENO + 1);
}

/* Before Linux 6.2 a process loses its affinity when it enters a cpuset, so even a job that has no
 * cores of its own has that set again. */
static enum spawn_step confine(const struct order *order, int cgroup)
{
    cpu_set_t cores = order_options(order)->cores;

    if (cgroup >= 0 && CPU_COUNT(&cores) == 0)
        sched_getaffinity(0, sizeof(cores), &cores);
    if (cgroup >= 0 && write(cgroup, "0", 1) != 1)
        return STEP_CGROUP;
    return CPU_COUNT(&cores) > 0 && sched_setaffinity(0, sizeof(cores), &cores) < 0 ? STEP_CORES
                                                                                    : STEP_NONE;
}

/* Returns only to name the step that failed. Rights are dropped before any path is used. */
static enum spawn_step become(struct spawner *spawner)
{
    const struct order *order = spawner->order;
    struct note *started = &spawner->started;
    const struct order_process *process = &order->header.process;
    enum spawn_step failed = confine(order, spawner->stdio[3]);

    if (failed != STEP_NONE)
        return failed;
    if (!order_options(order)->has_terminal)
        setsid();
    if (started->kind == NOTE_STARTED) {
        started->pid = getsid(0);
        started->pid_seen_at = clock_seconds(CLOCK_BOOTTIME);
        if (journal_write(RUNNER_JOURNAL, started) < 0)
            return STEP_JOURNAL;
    }
    for (int fd = 0; fd < 3; fd++)
        dup2(spawner->stdio[fd], fd);
    umask(process->umask);
    ulimits_apply(&order_options(order)->ulimits, &spawner->own_ulimits);
    if (process->nice != NICE_UNCHANGED && setpriority(PRIO_PROCESS, 0, process->nice) < 0)
        return STEP_NICE;
    /* A child that hangs with the runner's socket and lock open would hide the runner's death. */
    if ((process->change_user && !give_streams(process)) || !spawn_change_user(order))
        return STEP_USER;
    if (chdir(order->parts[PART_CWD].data) < 0 && !process->cwd_is_optional)
        return STEP_DIRECTORY;
    if (order_is_redirected(order) && !redirect_receive(order, &spawner->report->failed_stream))
        return STEP_OUTPUT;

    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    if (order_is_for_cluster(order)) {
        cluster_be_agent(order, spawner->argv, spawner->env, &spawner->report->cluster);
        return STEP_EXEC;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* execvpe() searches the PATH of `environ`, of which the runner itself has no need. */
    environ = spawner->search_path;
    execvpe(spawner->argv[0], spawner->argv, spawner->env);
    return STEP_EXEC;
}

static _Noreturn int child(void *data)
{
    struct spawner *spawner = data;
    struct spawn_report *report = spawner->report;

    report->failed_step = become(spawner);
    report->error = errno;
    _exit(report->failed_step == STEP_EXEC && report->error == ENOENT ? EXIT_NOT_FOUND
                                                                      : EXIT_CANNOT_RUN);
}

static bool may_share_memory(const struct order *order, int cgroup)
{
    /* These children talk to the helper first. */
    bool has_helper = order_is_redirected(order) || order_options(order)->has_terminal;
    /* For a script without #!, execvpe() puts a pointer for each word on the stack. */
    bool fits = order->parts[PART_ARGV].size * sizeof(char *) <= SHARED_CHILD_STACK_SIZE / 2;

    /* In a cgroup that is out of memory, the kernel would kill the runner with the child. */
    return !has_helper && fits && cgroup < 0 && !order_is_for_cluster(order);
}

static char *find_search_path(char **env)
{
    while (*env && strncmp(*env, "PATH=", strlen("PATH=")) != 0)
        env++;
    return *env ? xstrdup(*env) : NULL;
}

pid_t spawn(struct spawner *spawner, const struct order *order, const int stdio[4],
            const struct note *started, struct process_tree *tree)
{
    forget_last_child(spawner);
    spawner->order = order;
    spawner->argv = buffer_strings(&order->parts[PART_ARGV]);
    spawner->env = buffer_strings(&order->parts[PART_ENV]);
    spawner->search_path[0] = find_search_path(spawner->env);
    memcpy(spawner->stdio, stdio, sizeof(spawner->stdio));
    spawner->started = started ? *started : (struct note){0};
    *spawner->report = (struct spawn_report){0};

    /* A child without a note, such as a handler, may outlive its order. */
    pid_t pid = started && may_share_memory(order, stdio[3])
                    ? shared_child_start(&spawner->shared, child, spawner)
                    : -1;
    if (pid < 0)
        pid = order_options(order)->has_terminal ? terminal_fork(tree, stdio[1]) : fork();
    if (pid == 0)
        child(spawner);
    return pid < 0 ? -errno : pid;
}
