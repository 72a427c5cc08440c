#include "runner/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/machine.h"

#define INTERVAL 0.1
/* A tree that has no limit is measured less and less often, down to this. */
#define INTERVAL_MAX 5.0
/* Measuring takes at most this share of the time. */
#define DUTY 0.1
#define LET_GO_ROUNDS 100

static int limit_memory(int cgroup, const struct order_options *options)
{
    /* A kernel that does not count swap lacks the first file, and Linux 4.18 the second. */
    write_file(cgroup, "memory.swap.max", "0");
    write_file(cgroup, "memory.oom.group", "%d", !options->oom_kills_one);
    return write_file(cgroup, "memory.max", "%" PRId64, options->memory_limit);
}

static int limit_cores(int cgroup, const cpu_set_t *cores)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < CPU_SETSIZE; i++)
        if (CPU_ISSET(i, cores))
            buffer_printf(&list, "%s%zu", list.size ? "," : "", i);
    return write_file(cgroup, "cpuset.cpus", "%s", buffer_text(&list));
}

int limits_begin(struct limits *limits, const struct order *order, int *procs)
{
    const struct order_options *options = order_options(order);
    double now = clock_seconds(CLOCK_MONOTONIC);

    limits_end(limits);
    *limits =
        (struct limits){*options, .cgroup = -1, .began_at = now, .measure_at = now + INTERVAL};
    if (!order->parts[PART_CGROUP].size)
        return 0;

    /* The last job's may remain, if that made cgroups of its own. Jobs of any user read their
     * limits there. */
    limits->path = xasprintf("%s/job-XXXXXX", order->parts[PART_CGROUP].data);
    if (!mkdtemp(limits->path) || chmod(limits->path, 0755) < 0 ||
        (limits->cgroup = open(limits->path, O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (*procs = openat(limits->cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC)) < 0)
        return -errno;
    int r = options->cgroup_has_cores ? limit_cores(limits->cgroup, &options->cores) : 0;
    return r == 0 && options->cgroup_has_memory ? limit_memory(limits->cgroup, options) : r;
}

/* A user's own daemon may not move a process out of a login's cgroup, and then it measures. Before
 * Linux 6.2 a process loses its affinity when it enters a cpuset. */
int limits_take_in(struct limits *limits, pid_t pid)
{
    cpu_set_t cores = limits->options.cores;

    if (limits->cgroup >= 0) {
        AUTO_FREE char *origin = process_cgroup(pid);
        if (CPU_COUNT(&cores) == 0)
            sched_getaffinity(pid, sizeof(cores), &cores);

        int r = origin ? write_file(limits->cgroup, "cgroup.procs", "%d", pid) : -ENOENT;
        if (r == 0)
            limits->origin = TAKE(origin);
        else if (geteuid() == 0)
            return r;
        else
            limits->options.cgroup_has_memory = false;
    }
    return CPU_COUNT(&cores) > 0 && sched_setaffinity(pid, sizeof(cores), &cores) < 0 ? -errno : 0;
}

/* The caller's cgroup may have gone with the caller. */
static bool move_back(const char *origin, const char *pid)
{
    AUTO_FREE char *path = xstrdup(origin);

    for (char *end = path + strlen(path); end && end > path; end = strrchr(path, '/')) {
        *end = '\0';
        AUTO_FREE char *procs = xasprintf("%s/cgroup.procs", path);
        if (write_file(AT_FDCWD, procs, "%s", pid) == 0)
            return true;
    }
    return false;
}

/* A process that forks meanwhile is caught by the next round. */
void limits_let_go(struct limits *limits)
{
    for (int round = 0, moved = 1; limits->origin && moved > 0 && round < LET_GO_ROUNDS; round++) {
        AUTO_BUFFER struct buffer list = {0};
        moved = 0;
        buffer_read_file(&list, limits->cgroup, "cgroup.procs", SIZE_MAX);
        for (char *rest = list.data, *pid; rest && (pid = strtok_r(rest, "\n", &rest));)
            moved += move_back(limits->origin, pid);
    }
}

/* The mark is a lock on the byte with that number, in a directory that no job can open. It goes
 * with the runner. */
void limits_mark_keeper(pid_t keeper, bool is_one)
{
    fcntl(RUNNER_OUTPUT, F_SETLK,
          &(struct flock){is_one ? F_RDLCK : F_UNLCK, .l_start = keeper, .l_len = 1});
}

/* What a `tpool run` within the job has started is another job, with memory of its own. */
static void leave_out_inner_jobs(struct pids *pids, pid_t root)
{
    struct pids keepers = {0};

    for (size_t i = 0; i < pids->count; i++) {
        struct flock mark = {F_WRLCK, .l_start = pids->items[i], .l_len = 1};
        if (fcntl(RUNNER_OUTPUT, F_GETLK, &mark) == 0 && mark.l_type != F_UNLCK)
            *APPEND(keepers.items, keepers.count) = pids->items[i];
    }
    if (keepers.count > 0) {
        free(pids->items);
        *pids = process_descendants(root, &keepers);
    }
    free(keepers.items);
}

static int64_t measure(struct limits *limits, const struct pids *pids, bool shared_once)
{
    int64_t total = 0;

    for (size_t i = 0; i < pids->count; i++) {
        AUTO_CLOSE int directory = process_open(pids->items[i]);
        struct memory memory = process_memory(directory, shared_once);
        total += memory.held;
        limits->most_cached = MAX(limits->most_cached, memory.cached);
    }
    return total;
}

static void kill_largest(const struct pids *pids)
{
    AUTO_CLOSE int largest = -1;
    int64_t most = -1;

    for (size_t i = 0; i < pids->count; i++) {
        AUTO_CLOSE int directory = process_open(pids->items[i]);
        int64_t held = process_memory(directory, false).held;
        if (held > most) {
            most = held;
            close_fd(&largest);
            largest = take_fd(&directory);
        }
    }
    process_signal(largest, SIGKILL);
}

bool limits_tend(struct limits *limits, struct process_tree *tree)
{
    double now = clock_seconds(CLOCK_MONOTONIC);
    int64_t limit = limits->options.cgroup_has_memory ? 0 : limits->options.memory_limit;
    if (now < limits->measure_at)
        return false;

    double cpu_before = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    struct pids pids = tree_members(tree);
    int64_t size = measure(limits, &pids, false);
    limits->cpu_time = fmax(limits->cpu_time, tree_cpu_time(tree, &pids));
    if (pids.count > 1 && size > limits->peak) {
        leave_out_inner_jobs(&pids, tree->root);
        size = measure(limits, &pids, true);
    }
    /* A child between vfork() and exec has all of its parent's pages, so one such reading is not
     * trusted. */
    if (pids.count > 1 && limit > 0 && size > limit) {
        usleep(5000);
        int64_t again = measure(limits, &pids, true);
        size = MIN(size, again);
    }
    limits->held = size;
    limits->peak = MAX(limits->peak, size);
    if (limit > 0 && size > limit) {
        limits->exceeded = true;
        if (limits->options.oom_kills_one)
            kill_largest(&pids);
        else
            tree_kill(tree);
    }
    free(pids.items);
    double interval =
        limit > 0 ? INTERVAL : fmin(fmax((now - limits->began_at) / 8, INTERVAL), INTERVAL_MAX);
    double spent = clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    limits->measure_at = tree->anyone_alive ? now + fmax(interval, spent / DUTY) : INFINITY;
    return true;
}

/*
 * The kernel's figure for the largest process catches a peak between two measurements, but counts
 * mapped files. So those that were seen are taken off. For those that were not, it is held to what
 * the job's page faults can have brought in; though not under a cgroup's limit, where a peak that
 * is too low, as that one is for huge pages, would get the next such job killed.
 */
int64_t limits_peak(const struct limits *limits, const struct process_tree *tree)
{
    int64_t largest = tree->max_rss - limits->most_cached;

    if (limits->options.memory_limit && !limits->options.cgroup_has_memory)
        largest = MIN(largest, tree->page_faults * sysconf(_SC_PAGESIZE));
    return MAX(limits->peak, largest);
}

/* `oom` counts only this cgroup's own limit; `oom_kill` alone could be the whole machine's. */
bool limits_exceeded(const struct limits *limits)
{
    return limits->exceeded ||
           (limits->cgroup >= 0 && read_number(limits->cgroup, "memory.events", "\noom ") > 0 &&
            read_number(limits->cgroup, "memory.events", "\noom_kill ") > 0);
}

void limits_end(struct limits *limits)
{
    if (limits->path)
        rmdir(limits->path);
    close_fd(&limits->cgroup);
    free(limits->path);
    free(limits->origin);
    *limits = NO_LIMITS;
}
