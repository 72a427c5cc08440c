#include "base/process.h"

#include "base/buffer.h"
#include "base/paths.h"
#include "base/syscalls.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Linux takes this from 6.12 on. Children do not inherit it, but would lose a negative nice with
 * it. */
void prefer_short_turns(void)
{
    enum {
        RESET_ON_FORK = 1,
        TURN_NANOSECONDS = 100000
    };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 ||
        attributes.policy != SCHED_OTHER || attributes.nice < 0)
        return;
    attributes.flags = RESET_ON_FORK;
    attributes.runtime = TURN_NANOSECONDS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int process_open(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", pid);
    return open(path, O_DIRECTORY | O_CLOEXEC);
}

bool process_inspect(int directory, struct process *process)
{
    AUTO_BUFFER struct buffer stat = {0};
    double fields[23];
    if (buffer_read_file(&stat, directory, "stat", MIB) < 0 || !strrchr(buffer_text(&stat), ')'))
        return false;

    /* The fields are numbered as in proc(5). The second, the name, may hold anything. */
    char *state = strrchr(stat.data, ')') + 2, *rest = state + 1;
    for (size_t i = 4; i < ARRAY_SIZE(fields); i++)
        fields[i] = (double)strtoll(rest, &rest, 10);
    *process = (struct process){
        .state = *state,
        .parent = (pid_t)fields[4],
        .session = (pid_t)fields[6],
        .threads = (int)fields[20],
        .cpu_time =
            (fields[14] + fields[15] + fields[16] + fields[17]) / (double)sysconf(_SC_CLK_TCK),
        .started_at = fields[22] / (double)sysconf(_SC_CLK_TCK),
    };
    return true;
}

/* A process whose first thread has ended shows as a zombie, and `hidepid` hides one that is setuid.
 */
bool process_is_alive(int directory)
{
    struct process process;

    if (!process_inspect(directory, &process))
        return !process_signal(directory, 0) && errno == EPERM;
    return !strchr("ZX", process.state) || process.threads > 1;
}

bool process_is_of(int directory, uid_t uid)
{
    AUTO_BUFFER struct buffer status = {0};

    buffer_read_file(&status, directory, "status", MIB);

    char *real = strstr(buffer_text(&status), "\nUid:"), *effective;
    return real && (strtoul(real + strlen("\nUid:"), &effective, 10) == uid ||
                    strtoul(effective, NULL, 10) == uid);
}

bool process_is_named(int directory, const char *name)
{
    AUTO_BUFFER struct buffer line = {0};

    return buffer_read_file(&line, directory, "comm", KIB) >= 0 && line.size == strlen(name) + 1 &&
           strncmp(line.data, name, strlen(name)) == 0;
}

/*
 * The directory of a process that has been reaped is empty. So before Linux 5.1 a signal can reach
 * a stranger only if the pid is freed and given out again between these two calls.
 */
bool process_signal(int directory, int signal)
{
    /* Some sandboxes refuse a call that they do not know with EPERM, as if of this process. */
    if (syscall(SYS_pidfd_send_signal, -1, 0, NULL, 0) < 0 && errno == EBADF)
        return syscall(SYS_pidfd_send_signal, directory, signal, NULL, 0) == 0;

    double pid = read_number(directory, "status", "\nPid:");
    errno = ESRCH;
    return pid > 0 && kill((pid_t)pid, signal) == 0;
}

static uint64_t mask_after(const struct buffer *text, const char *label)
{
    const char *found = strstr(buffer_text(text), label);
    return found ? strtoull(found + strlen(label), NULL, 16) : 0;
}

bool process_expects(int directory, int signal)
{
    AUTO_BUFFER struct buffer status = {0};

    buffer_read_file(&status, directory, "status", MIB);
    return (mask_after(&status, "\nSigCgt:") | mask_after(&status, "\nSigBlk:")) >> (signal - 1) &
           1;
}

static int64_t bytes_after(const struct buffer *text, const char *label)
{
    const char *found = strstr(buffer_text(text), label);
    return found ? strtoll(found + strlen(label), NULL, 10) * 1024 : 0;
}

/* The shares of a process that may not be traced cannot be read. Before Linux 5.3 they include
 * those of files. */
struct memory process_memory(int directory, bool shared_once)
{
    AUTO_BUFFER struct buffer status = {0};
    AUTO_BUFFER struct buffer shares = {0};

    buffer_read_file(&status, directory, "status", MIB);
    if (shared_once)
        buffer_read_file(&shares, directory, "smaps_rollup", MIB);

    int64_t cached = bytes_after(&status, "\nRssFile:"),
            held = bytes_after(&status, "\nVmRSS:") - cached,
            share = bytes_after(&shares, "\nPss:") - bytes_after(&shares, "\nPss_File:");
    return (struct memory){shares.size ? MIN(share, held) : held, cached};
}

/* Adds the path of `file` in the directory of each of its threads, as strings. */
static void list_threads(pid_t pid, const char *file, struct buffer *paths)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    DIR *threads = opendir(path);

    for (struct dirent *thread; threads && (thread = readdir(threads));)
        if (thread->d_name[0] != '.')
            buffer_printf_string(paths, "%s/%s/%s", path, thread->d_name, file);
    if (threads)
        closedir(threads);
}

static void read_children(pid_t pid, struct pids *children)
{
    AUTO_BUFFER struct buffer paths = {0};
    AUTO_BUFFER struct buffer list = {0};

    list_threads(pid, "children", &paths);
    FOR_EACH_STRING(path, &paths)
        buffer_read_file(&list, AT_FDCWD, path, SIZE_MAX);
    char *rest = list.data;
    for (pid_t child; rest && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        *APPEND(children->items, children->count) = child;
}

/* Every process of the machine, with its parent at the same index. */
struct census {
    struct pids pids, parents;
};

static struct census take_census(void)
{
    AUTO_CLOSE int proc = open("/proc", O_DIRECTORY | O_CLOEXEC);
    AUTO_BUFFER struct buffer names = {0};
    struct census all = {0};

    directory_list(proc, &names);
    FOR_EACH_STRING(name, &names) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid <= 0)
            continue;
        *APPEND(all.pids.items, all.pids.count) = pid;
        *APPEND(all.parents.items, all.parents.count) = process_parent(pid);
    }
    return all;
}

static void add_children(pid_t pid, const struct census *all, const struct pids *except,
                         struct pids *pids)
{
    struct pids children = {0};

    if (all->pids.count == 0)
        read_children(pid, &children);
    for (size_t i = 0; i < all->pids.count; i++)
        if (all->parents.items[i] == pid) {
            *APPEND(children.items, children.count) = all->pids.items[i];
            /* The census is of no one moment, so with reused pids it might hold a circle. */
            all->parents.items[i] = -1;
        }
    for (size_t i = 0; i < children.count; i++)
        if (!except || !pids_have(except, children.items[i]))
            *APPEND(pids->items, pids->count) = children.items[i];
    free(children.items);
}

static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

/* A census costs every runner as much as the machine has processes, so it is taken only where the
 * kernel does not list children. */
struct pids process_descendants(pid_t pid, const struct pids *except)
{
    struct census all =
        access("/proc/thread-self/children", F_OK) == 0 ? (struct census){0} : take_census();
    struct pids pids = {0};

    add_children(pid, &all, except, &pids);
    for (size_t i = 0; i < pids.count; i++)
        add_children(pids.items[i], &all, except, &pids);
    if (pids.count > 1)
        qsort(pids.items, pids.count, sizeof(pid_t), compare_pids);
    free(all.pids.items);
    free(all.parents.items);
    return pids;
}

bool pids_have(const struct pids *pids, pid_t pid)
{
    return pids->count > 0 && bsearch(&pid, pids->items, pids->count, sizeof(pid), compare_pids);
}

int process_open_descendant(pid_t root, const struct pids *descendants, size_t index,
                            struct process *process)
{
    AUTO_CLOSE int directory = process_open(descendants->items[index]);

    return process_inspect(directory, process) &&
                   (process->parent == root || pids_have(descendants, process->parent))
               ? take_fd(&directory)
               : -1;
}

void process_signal_descendants(pid_t root, int signal)
{
    struct pids pids = process_descendants(root, NULL);

    for (size_t i = 0; i < pids.count; i++) {
        AUTO_CLOSE int directory = process_open_descendant(root, &pids, i, &(struct process){0});
        if (pids.items[i] != getpid())
            process_signal(directory, signal);
    }
    free(pids.items);
}

/* All are opened first, because a process that dies takes its children out of the family. */
void process_kill_family(int directory, pid_t pid)
{
    if (!process_signal(directory, SIGSTOP))
        return;

    struct pids family = process_descendants(pid, NULL);
    AUTO_FREE int *members = xcalloc(family.count + 1, sizeof(int));
    for (size_t i = 0; i < family.count; i++)
        members[i] = process_open_descendant(pid, &family, i, &(struct process){0});
    for (size_t i = 0; i < family.count; i++) {
        process_signal(members[i], SIGKILL);
        close_fd(&members[i]);
    }
    process_signal(directory, SIGKILL);
    free(family.items);
}

static void count_state(struct activity *activity, const struct process *thread)
{
    activity->runnable += thread->state == 'R';
    activity->on_disk += thread->state == 'D';
}

static void count_threads(struct activity *activity, pid_t pid)
{
    AUTO_BUFFER struct buffer paths = {0};

    list_threads(pid, "", &paths);
    FOR_EACH_STRING(path, &paths) {
        AUTO_CLOSE int directory = open(path, O_DIRECTORY | O_CLOEXEC);
        struct process thread;
        if (process_inspect(directory, &thread))
            count_state(activity, &thread);
    }
}

struct activity process_activity(pid_t pid)
{
    struct pids pids = process_descendants(pid, NULL);
    struct activity activity = {0};

    for (size_t i = 0; i < pids.count; i++) {
        AUTO_CLOSE int directory = process_open(pids.items[i]);
        struct process process;
        if (!process_inspect(directory, &process))
            continue;
        activity.resident += process_memory(directory, false).held;
        if (process.threads > 1)
            count_threads(&activity, pids.items[i]);
        else
            count_state(&activity, &process);
    }
    free(pids.items);
    return activity;
}

/* Each hierarchy of version 1 has a line too. */
char *process_cgroup(pid_t pid)
{
    AUTO_CLOSE int directory = process_open(pid);
    AUTO_BUFFER struct buffer lines = {0};

    buffer_add_text(&lines, "\n");
    buffer_read_file(&lines, directory, "cgroup", MIB);

    const char *line = strstr(lines.data, "\n0::"), *path = line ? line + strlen("\n0::") : NULL;
    return path ? xasprintf("/sys/fs/cgroup%.*s", (int)strcspn(path, "\n"), path) : NULL;
}

/* Unlike stat, the file status never waits for a process that is busy. */
pid_t process_parent(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    return (pid_t)larger(read_number(AT_FDCWD, path, "\nPPid:"), 0);
}

void die_of_signal(int number)
{
    sigset_t set;

    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigemptyset(&set);
    sigaddset(&set, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

int process_output(const char *const *argv, struct buffer *output)
{
    posix_spawn_file_actions_t actions;
    int ends[2], status = -1;
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    buffer_read_all(output, ends[0], MIB);
    close(ends[0]);
    if (!error)
        waitpid(pid, &status, 0);
    return error ? -error : status;
}
