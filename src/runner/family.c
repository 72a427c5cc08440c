#include "runner/family.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"

/* A process that forks while the family is being listed is caught by the next round. */
#define KILL_INTERVAL 0.05

struct family family_of(pid_t leader)
{
    return (struct family){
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

void family_signal(const struct family *family, int signal)
{
    /* List first: a parent that dies moves its children to a place already passed. */
    AUTO_BUFFER struct buffer list = {0};
    list_children(getpid(), &list);
    for (size_t at = 0; at < list.size; at += strcspn(list.data + at, " ") + 1)
        list_children((pid_t)strtol(list.data + at, NULL, 10), &list);

    /* The group's number is ours only while its leader is unreaped. */
    bool by_group = family->leader_alive && kill(-family->leader, signal) == 0;
    for (size_t at = 0; at < list.size; at += strcspn(list.data + at, " ") + 1) {
        pid_t pid = (pid_t)strtol(list.data + at, NULL, 10);
        if (pid > 0 && !(by_group && getpgid(pid) == family->leader))
            kill(pid, signal);
    }
}

void family_end(struct family *family, double grace)
{
    if (family->ending || !family->anyone_alive)
        return;
    family->ending = true;
    family->kill_at = clock_seconds(CLOCK_MONOTONIC) + grace;
    family_signal(family, SIGTERM);
    family_signal(family, SIGCONT);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

void family_reap(struct family *family)
{
    int status;
    struct rusage usage;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        family->cpu_user += seconds_of(usage.ru_utime);
        family->cpu_system += seconds_of(usage.ru_stime);
        family->max_rss = MAX(family->max_rss, (int64_t)usage.ru_maxrss * 1024);
        if (pid == family->leader && family->leader_alive) {
            family->leader_alive = false;
            family->status = status;
        }
    }
    family->anyone_alive = pid == 0;
    if (!family->anyone_alive)
        family->kill_at = INFINITY;
}

void family_tend(struct family *family, double grace)
{
    if (!family->leader_alive)
        family_end(family, grace);
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (now >= family->kill_at) {
        family_signal(family, SIGKILL);
        family->kill_at = now + KILL_INTERVAL;
    }
}
