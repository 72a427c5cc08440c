#include "runner/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"

/* A process that forks while the tree is being listed is caught by the next round. */
#define KILL_INTERVAL 0.05

struct process_tree tree_of(pid_t leader)
{
    return (struct process_tree){
        .leader = leader,
        .leader_alive = leader > 0,
        .anyone_alive = leader > 0,
        .kill_at = INFINITY,
    };
}

/* Adds the children of each of the process's threads, as numbers with a space after each. */
static void list_children(pid_t pid, struct buffer *list)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (struct dirent *thread; (thread = readdir(threads));) {
        AUTO_FREE char *children = xasprintf("%s/children", thread->d_name);
        if (thread->d_name[0] != '.')
            buffer_read_file(list, dirfd(threads), children, SIZE_MAX);
    }
    closedir(threads);
}

void tree_signal(const struct process_tree *tree, int signal)
{
    /* List first: a parent that dies moves its children to a place already passed. */
    AUTO_BUFFER struct buffer list = {0};
    list_children(getpid(), &list);
    for (size_t at = 0; at < list.size; at += strcspn(list.data + at, " ") + 1)
        list_children((pid_t)strtol(list.data + at, NULL, 10), &list);

    /* The group's number is ours only while its leader is unreaped. */
    bool by_group = tree->leader_alive && kill(-tree->leader, signal) == 0;
    for (size_t at = 0; at < list.size; at += strcspn(list.data + at, " ") + 1) {
        pid_t pid = (pid_t)strtol(list.data + at, NULL, 10);
        if (pid > 0 && !(by_group && getpgid(pid) == tree->leader))
            kill(pid, signal);
    }
}

void tree_end(struct process_tree *tree, double grace)
{
    if (tree->ending || !tree->anyone_alive)
        return;
    tree->ending = true;
    tree->kill_at = clock_seconds(CLOCK_MONOTONIC) + grace;
    tree_signal(tree, SIGTERM);
    tree_signal(tree, SIGCONT);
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
        tree->kill_at = INFINITY;
}

void tree_tend(struct process_tree *tree, double grace)
{
    if (!tree->leader_alive)
        tree_end(tree, grace);
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (now >= tree->kill_at) {
        tree_signal(tree, SIGKILL);
        tree->kill_at = now + KILL_INTERVAL;
    }
}
