#include "runner/process_tree.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/units.h"
#include "runner/cluster.h"

/* A process that forks while the tree is being listed is caught by the next round. */
#define KILL_INTERVAL 0.05
/* An agent has so long to kill its job, for which a cluster that is down has to come back. */
#define AGENT_PATIENCE 3600.0
/* A process that computes or writes at this rate may go on for any time. */
#define BUSY_CPU_SHARE 0.05
#define BUSY_BYTES_A_SECOND (64.0 * KIB)
/* One that is slower may be a monitor that never ends, so it gets only so many times `linger`. A
 * server's timers count as writes too, so it has to do more than the second. */
#define SLOW_TURNS_MAX 24
#define SERVING_BYTES_A_SECOND (1.0 * KIB)

void tree_begin(struct process_tree *tree, pid_t leader)
{
    free(tree->servers.items);
    *tree = (struct process_tree){
        .root = getpid(),
        .leader = leader,
        .leader_alive = leader > 0,
        .anyone_alive = leader > 0,
        .session = leader,
        .linger_until = INFINITY,
        .end_at = INFINITY,
        .kill_at = INFINITY,
        .helper = tree->helper,
    };
}

void tree_begin_kept(struct process_tree *tree, pid_t leader, pid_t keeper, int keeper_directory)
{
    tree_begin(tree, leader);
    tree->root = keeper;
    tree->is_kept = true;
    tree->keeper = keeper_directory;
    tree->session = getsid(keeper);
}

struct pids tree_members(const struct process_tree *tree)
{
    if (!tree->is_kept)
        return process_descendants(tree->root, &(struct pids){&(pid_t){tree->helper.pid}, 1});
    return process_is_alive(tree->keeper) ? process_descendants(tree->root, &tree->servers)
                                          : (struct pids){0};
}

/* Parents mostly come first, so a child that is reaped meanwhile is missed, and not counted twice.
 */
double tree_cpu_time(const struct process_tree *tree, const struct pids *members)
{
    double total = tree->cpu_user + tree->cpu_system;

    for (size_t i = 0; i < members->count; i++) {
        AUTO_CLOSE int directory = process_open(members->items[i]);
        struct process process;
        total += process_inspect(directory, &process) ? process.cpu_time : 0;
    }
    return total;
}

double tree_leader_cpu_time(const struct process_tree *tree)
{
    clockid_t clock;
    return clock_getcpuclockid(tree->leader, &clock) == 0 ? clock_seconds(clock) : NAN;
}

size_t tree_signal(const struct process_tree *tree, int signal)
{
    if (tree->has_agent && tree->leader_alive)
        return sigqueue(tree->leader, AGENT_SIGNAL, (union sigval){signal}) == 0;

    /* List first: a parent that dies moves its children to a place already passed. */
    struct pids pids = tree_members(tree);
    /* The group's number is ours only while its leader is unreaped. */
    bool by_group = tree->leader_alive && !tree->is_kept && kill(-tree->leader, signal) == 0;
    size_t found = 0;

    for (size_t i = 0; i < pids.count; i++) {
        struct process process;
        AUTO_CLOSE int directory = process_open_descendant(tree->root, &pids, i, &process);
        if (directory < 0)
            continue;
        found += process.state != 'Z';
        if (!by_group || getpgid(pids.items[i]) != tree->leader)
            process_signal(directory, signal);
    }
    free(pids.items);
    return found;
}

void tree_warn(struct process_tree *tree, int signal)
{
    if (tree->has_agent && tree->leader_alive) {
        sigqueue(tree->leader, AGENT_SIGNAL, (union sigval){-signal});
        return;
    }

    struct pids pids = tree_members(tree);
    bool expected = false;

    for (size_t i = 0; i < pids.count; i++) {
        struct process process;
        AUTO_CLOSE int directory = process_open_descendant(tree->root, &pids, i, &process);
        if (directory >= 0 && process.state != 'Z' && process_expects(directory, signal))
            expected |= process_signal(directory, signal);
    }
    free(pids.items);
    if (!expected)
        tree_signal(tree, signal);
    /* bash catches every signal for an EXIT trap, and then dies of it. */
    tree->warning = expected ? signal : 0;
}

void tree_spare_servers(struct process_tree *tree)
{
    struct pids pids =
        tree->ending || tree->servers.count > 0 ? (struct pids){0} : tree_members(tree);

    for (size_t i = 0; i < pids.count; i++)
        if (pids.items[i] != tree->leader && getsid(pids.items[i]) != tree->session &&
            process_parent(pids.items[i]) == tree->root)
            *APPEND(tree->servers.items, tree->servers.count) = pids.items[i];
    free(pids.items);
}

void tree_end(struct process_tree *tree, double grace)
{
    if (tree->ending || !tree->anyone_alive)
        return;
    tree->ending = true;
    tree->kill_at = clock_seconds(CLOCK_MONOTONIC) + grace;
    tree->linger_until = tree->end_at = INFINITY;
    size_t found = tree_signal(tree, SIGCONT);
    tree->leftovers = tree->leader_alive ? 0 : found;
    tree_signal(tree, SIGTERM);
}

void tree_kill(struct process_tree *tree)
{
    tree->ending = true;
    tree->linger_until = tree->end_at = INFINITY;
    tree->kill_at = 0;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void tree_note_exit(struct process_tree *tree, int status)
{
    tree->leader_alive = false;
    tree->status = status;
    if (WIFSIGNALED(status) && WTERMSIG(status) == tree->warning)
        tree->linger = INFINITY;
}

void tree_reap(struct process_tree *tree)
{
    int status;
    struct rusage usage;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        if (pid == tree->helper.pid) {
            tree->helper.pid = 0;
            continue;
        }
        tree->cpu_user += seconds_of(usage.ru_utime);
        tree->cpu_system += seconds_of(usage.ru_stime);
        tree->max_rss = MAX(tree->max_rss, (int64_t)usage.ru_maxrss * 1024);
        tree->page_faults += usage.ru_minflt + usage.ru_majflt;
        if (pid == tree->leader && tree->leader_alive)
            tree_note_exit(tree, status);
    }
    tree->anyone_alive = pid == 0;
    if (tree->helper.pid && !tree->leader_alive) {
        struct pids members = tree_members(tree);
        tree->anyone_alive = members.count > 0;
        free(members.items);
    }
    if (!tree->anyone_alive)
        tree->kill_at = tree->linger_until = tree->end_at = INFINITY;
}

/* Gives the number of members in the session. `is_runnable` tells of one that waits for a CPU or a
 * disk. */
static size_t measure_effort(const struct process_tree *tree, struct effort *work,
                             struct effort *serving, bool *is_runnable)
{
    struct pids pids = tree_members(tree);
    size_t count = 0;

    *work = *serving = (struct effort){0};
    for (size_t i = 0; i < pids.count; i++) {
        AUTO_CLOSE int directory = process_open(pids.items[i]);
        struct process process;
        if (!process_inspect(directory, &process) || (process.state == 'Z' && process.threads == 1))
            continue;
        bool is_work = process.session == tree->session;
        struct effort *effort = is_work ? work : serving;
        effort->cpu_time += process.cpu_time;
        effort->written += (int64_t)fmax(read_number(directory, "io", "wchar:"), 0);
        *is_runnable |= is_work && strchr("RD", process.state);
        count += is_work;
    }
    free(pids.items);
    return count;
}

bool tree_is_at_work(const struct process_tree *tree)
{
    struct effort unused;

    return tree->leader_alive || (!tree->ending && tree->linger > 0 &&
                                  measure_effort(tree, &unused, &unused, &(bool){0}) > 0);
}

/* The sums fall when a member exits, and that is progress too. */
static void linger(struct process_tree *tree, double now, double grace)
{
    struct effort work = tree->work, serving = tree->serving;
    bool is_runnable = false;
    size_t working = measure_effort(tree, &tree->work, &tree->serving, &is_runnable);

    double written = fabs((double)(tree->work.written - work.written)),
           served = (double)(tree->serving.written - serving.written);
    bool is_slow = written > 0 || served > SERVING_BYTES_A_SECOND * tree->linger || is_runnable;

    bool is_busy =
        isinf(tree->linger_until) || written + served > BUSY_BYTES_A_SECOND * tree->linger ||
        fabs(tree->work.cpu_time - work.cpu_time) + tree->serving.cpu_time - serving.cpu_time >
            BUSY_CPU_SHARE * tree->linger;
    tree->slow_turns += !is_busy && (written > 0 || !is_runnable);
    if (tree->linger > 0 &&
        (is_busy || (is_slow && tree->slow_turns < SLOW_TURNS_MAX && tree->status == 0))) {
        tree->linger_until = now + fmin(tree->linger, DURATION_MAX);
        return;
    }
    tree->cut_short = working > 0 && tree->linger > 0;
    tree_end(tree, grace);
}

double tree_next_duty(const struct process_tree *tree)
{
    return fmin(tree->linger_until, fmin(tree->end_at, tree->kill_at));
}

void tree_tend(struct process_tree *tree, double grace)
{
    double now = clock_seconds(CLOCK_MONOTONIC);

    if (!tree->leader_alive && tree->anyone_alive && !tree->ending &&
        (isinf(tree->linger_until) || now >= tree->linger_until))
        linger(tree, now, grace);
    if (now >= tree->end_at)
        tree_end(tree, grace);
    if (now >= tree->kill_at) {
        tree_signal(tree, SIGKILL);
        tree->kill_at =
            now + (tree->has_agent && tree->leader_alive ? AGENT_PATIENCE : KILL_INTERVAL);
        tree->has_agent = false;
    }
}

pid_t tree_fork_helper(struct process_tree *tree)
{
    int pair[2];

    tree_end_helper(tree);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "tpoold-helper");
        dup2(pair[1], STDIN_FILENO);
    }
    close_fd(&pair[1]);
    tree->helper = (struct helper){MAX(pid, 0), pair[0]};
    return pid < 0 ? -errno : pid;
}

void tree_end_helper(struct process_tree *tree)
{
    if (tree->helper.pid > 0 && kill(tree->helper.pid, SIGKILL) == 0)
        waitpid(tree->helper.pid, NULL, 0);
    tree->helper.pid = 0;
    close_fd(&tree->helper.socket);
}
