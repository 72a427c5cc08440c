#include "runner/process_tree.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/util.h"

/* A process that forks while the tree is being listed is caught by the next round. */
#define KILL_INTERVAL 0.05

struct process_tree tree_of(pid_t leader)
{
    return (struct process_tree){
        .leader = leader,
        .leader_alive = leader > 0,
        .anyone_alive = leader > 0,
        .linger_until = INFINITY,
        .kill_at = INFINITY,
    };
}

size_t tree_signal(const struct process_tree *tree, int signal)
{
    /* List first: a parent that dies moves its children to a place already passed. */
    struct pids pids = process_descendants(getpid());
    /* The group's number is ours only while its leader is unreaped. */
    bool by_group = tree->leader_alive && kill(-tree->leader, signal) == 0;
    size_t found = 0;

    for (size_t i = 0; i < pids.count; i++) {
        AUTO_CLOSE int directory = process_open(pids.items[i]);
        struct process process;
        /* The pid may have gone to a stranger since it was listed. */
        if (!process_inspect(directory, &process) ||
            (process.parent != getpid() && !pids_have(&pids, process.parent)))
            continue;
        found += process.state != 'Z';
        if (!by_group || getpgid(pids.items[i]) != tree->leader)
            process_signal(directory, signal);
    }
    free(pids.items);
    return found;
}

void tree_end(struct process_tree *tree, double grace)
{
    if (tree->ending || !tree->anyone_alive)
        return;
    tree->ending = true;
    tree->kill_at = clock_seconds(CLOCK_MONOTONIC) + grace;
    tree->linger_until = INFINITY;
    size_t found = tree_signal(tree, SIGCONT);
    tree->leftovers = tree->leader_alive ? 0 : found;
    tree_signal(tree, SIGTERM);
}

void tree_kill(struct process_tree *tree)
{
    tree->ending = true;
    tree->linger_until = INFINITY;
    tree->kill_at = 0;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void tree_reap(struct process_tree *tree)
{
    int status;
    struct rusage usage;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        tree->cpu_user += seconds_of(usage.ru_utime);
        tree->cpu_system += seconds_of(usage.ru_stime);
        tree->max_rss = MAX(tree->max_rss, (int64_t)usage.ru_maxrss * 1024);
        if (pid == tree->leader && tree->leader_alive) {
            tree->leader_alive = false;
            tree->status = status;
        }
    }
    tree->anyone_alive = pid == 0;
    if (!tree->anyone_alive)
        tree->kill_at = tree->linger_until = INFINITY;
}

void tree_tend(struct process_tree *tree, double grace)
{
    double now = clock_seconds(CLOCK_MONOTONIC);

    if (!tree->leader_alive && tree->anyone_alive && !tree->ending)
        tree->linger_until = MIN(tree->linger_until, now + tree->linger);
    if (now >= tree->linger_until)
        tree_end(tree, grace);
    if (now >= tree->kill_at) {
        tree_signal(tree, SIGKILL);
        tree->kill_at = now + KILL_INTERVAL;
    }
}
