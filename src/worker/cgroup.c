#include "worker/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/log.h"
#include "base/machine.h"
#include "base/paths.h"
#include "base/process.h"
#include "loop/thread.h"

#define REMOVAL_TRIES 1000
#define REMOVAL_PAUSE_US 5000

struct cgroups {
    char *own, *jobs; /* the paths of the two units */
    bool can_filter;
    _Atomic unsigned features;
    pthread_mutex_t check_lock;

    struct thread *thread;
    struct chore chore;
    bool is_checking;
};

static const struct controller {
    const char *name;
    enum cgroup_feature feature;
} controllers[] = {{"cpu", CGROUP_WEIGHT}, {"cpuset", CGROUP_CPUSET}, {"memory", CGROUP_MEMORY}};

static bool marked(const char *path, const char *attribute)
{
    char value;
    return getxattr(path, attribute, &value, 1) == 1 && value == '1';
}

/* A user's systemd sets no mark before version 255, but tpoold's own units all delegate. */
static bool is_delegated(const char *path)
{
    return marked(path, "user.delegate") || marked(path, "trusted.delegate") ||
           (geteuid() != 0 && strncmp(strrchr(path, '/'), "/tpoold", 7) == 0 &&
            access(path, W_OK) == 0);
}

static unsigned read_controllers(int cgroup, const char *file)
{
    AUTO_BUFFER struct buffer text = {0};
    unsigned features = 0;

    buffer_read_file(&text, cgroup, file, MIB);
    for (char *rest = text.data, *word; (word = strsep(&rest, " \n"));)
        for (size_t i = 0; i < ARRAY_SIZE(controllers); i++)
            features |= strcmp(word, controllers[i].name) == 0 ? controllers[i].feature : 0;
    return features;
}

/* The kernel takes a write whole or not at all, so each has its own. Gives the last failure. */
static int enable_controllers(int cgroup, unsigned features)
{
    int failure = 0;

    for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
        int r = features & controllers[i].feature
                    ? write_file(cgroup, "cgroup.subtree_control", "+%s", controllers[i].name)
                    : 0;
        failure = r < 0 ? r : failure;
    }
    return failure;
}

/* Jobs of any user read their limits there, whatever the daemon's umask. */
static int make_cgroup(int parent, const char *name)
{
    if ((mkdirat(parent, name, 0755) < 0 && errno != EEXIST) || fchmodat(parent, name, 0755, 0) < 0)
        return -errno;
    int cgroup = openat(parent, name, O_DIRECTORY | O_CLOEXEC);
    return cgroup < 0 ? -errno : cgroup;
}

static int move_process(int parent, const char *name, pid_t pid)
{
    AUTO_CLOSE int cgroup = make_cgroup(parent, name);
    return cgroup < 0 ? cgroup : write_file(cgroup, "cgroup.procs", "%d", pid);
}

/* To move a process from one unit to the other takes the right to write to their slice. */
static unsigned find_features(const struct cgroups *cgroups)
{
    AUTO_CLOSE int unit =
        is_delegated(cgroups->jobs) ? open(cgroups->jobs, O_DIRECTORY | O_CLOEXEC) : -1;
    if (unit < 0 || !may_access(unit, "../cgroup.procs", W_OK))
        return 0;

    unsigned offered = read_controllers(unit, "cgroup.controllers");
    if (offered != read_controllers(unit, "cgroup.subtree_control")) {
        /* The unit of an earlier release has its process here, where none may then be. */
        double pid = read_number(unit, "cgroup.procs", "");
        if (pid > 0)
            move_process(unit, "keeper", (pid_t)pid);
        enable_controllers(unit, offered);
    }
    return read_controllers(unit, "cgroup.subtree_control") |
           (cgroups->can_filter ? CGROUP_DEVICES : 0);
}

void cgroups_check(struct cgroups *cgroups)
{
    if (!cgroups)
        return;
    pthread_mutex_lock(&cgroups->check_lock);
    cgroups->features = find_features(cgroups);
    pthread_mutex_unlock(&cgroups->check_lock);
}

int cgroups_open(struct loop *loop, struct cgroups **result)
{
    AUTO_FREE char *own = process_cgroup(getpid());
    const char *type = own ? strrchr(own, '.') : NULL;

    *result = NULL;
    /* A terminal's scope may be delegated too, but it is the terminal's. */
    if (!type || strcmp(type, ".service") != 0 || !is_delegated(own))
        return 0;

    char *jobs = xasprintf("%.*s-jobs.service", (int)(type - own), own);
    *result = xmalloc(sizeof(**result));
    **result = (struct cgroups){TAKE(own), jobs, device_filter_is_allowed(),
                                .check_lock = PTHREAD_MUTEX_INITIALIZER};
    cgroups_check(*result);
    return thread_start(loop, "cgroups", &(*result)->thread);
}

static void run_check(struct chore *chore)
{
    cgroups_check(CONTAINER_OF(chore, struct cgroups, chore));
}

static void checked(struct chore *chore)
{
    CONTAINER_OF(chore, struct cgroups, chore)->is_checking = false;
}

void cgroups_tick(struct cgroups *cgroups)
{
    if (!cgroups || cgroups->is_checking)
        return;
    cgroups->is_checking = true;
    thread_post(cgroups->thread, &cgroups->chore, run_check, checked);
}

unsigned cgroups_features(const struct cgroups *cgroups)
{
    return cgroups ? cgroups->features : 0;
}

char *cgroup_path(const struct cgroups *cgroups, const char *name)
{
    return xasprintf("%s/%s", cgroups->jobs, name);
}

/* While a runner's cgroup has the controllers enabled, systemd cannot disable the unit's. */
static int enter_jobs_unit(const char *path, pid_t pid, unsigned features)
{
    AUTO_CLOSE int cgroup = make_cgroup(AT_FDCWD, path);
    int r = cgroup < 0 ? cgroup : enable_controllers(cgroup, features);
    cpu_set_t own;

    if (r < 0 || (r = move_process(cgroup, "runner", pid)) < 0)
        return r;
    /* Before Linux 6.2, a process loses its affinity when it enters a cpuset. */
    if (sched_getaffinity(0, sizeof(own), &own) == 0)
        sched_setaffinity(pid, sizeof(own), &own);
    return 0;
}

int cgroup_enter(const struct cgroups *cgroups, const char *name, pid_t pid, unsigned features,
                 struct cgroup_settings *current, char **why)
{
    if (!cgroups)
        return 0;

    AUTO_FREE char *path = xasprintf("%s/%s", features ? cgroups->jobs : cgroups->own, name);
    int r = features ? enter_jobs_unit(path, pid, features) : move_process(AT_FDCWD, path, pid);
    if (r < 0 && features)
        return explain(why, r, "cannot move a runner to %s: %s", path, strerror(-r));
    if (r < 0)
        log_warning("cannot move a runner to %s: %s", path, strerror(-r));
    current->features = features;
    current->weight = 0;
    /* The cgroup may be a new one or the old, so a filter that it had is set again, or removed. */
    current->filter.count = current->filter.is_on ? UINT8_MAX : 0;
    return 0;
}

int cgroup_configure(const struct cgroups *cgroups, const char *name,
                     const struct cgroup_settings *wanted, struct cgroup_settings *current,
                     char **why)
{
    bool same_filter = memcmp(&wanted->filter, &current->filter, sizeof(wanted->filter)) == 0;
    if (!wanted->features || (wanted->weight == current->weight && same_filter))
        return 0;

    AUTO_FREE char *path = cgroup_path(cgroups, name);
    AUTO_CLOSE int cgroup = open(path, O_DIRECTORY | O_CLOEXEC);
    int r = cgroup < 0 ? -errno : 0;
    if (r == 0 && wanted->weight != current->weight)
        r = write_file(cgroup, "cpu.weight", "%d", wanted->weight);
    if (r < 0)
        return explain(why, r, "cannot set the CPU weight of %s: %s", path, strerror(-r));
    current->weight = wanted->weight;
    if (!same_filter && (r = device_filter_set(cgroup, &wanted->filter)) < 0)
        return explain(why, r, "cannot set the device filter of %s: %s", path, strerror(-r));
    current->filter = wanted->filter;
    return 0;
}

static int remove_directory(const char *path, const struct stat *file UNUSED, int type,
                            struct FTW *place UNUSED)
{
    return type == FTW_DP && rmdir(path) < 0 ? errno : 0;
}

static void destroy(const char *unit, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", unit, name);
    AUTO_FREE char *kill = xasprintf("%s/cgroup.kill", path);

    for (int i = 0; i < REMOVAL_TRIES; i++) {
        if (nftw(path, remove_directory, 1, FTW_DEPTH | FTW_PHYS) != EBUSY)
            return;
        write_file(AT_FDCWD, kill, "1");
        usleep(REMOVAL_PAUSE_US);
    }
}

/* A runner of an earlier release has a cgroup in each unit. */
void cgroup_destroy(const struct cgroups *cgroups, const char *name)
{
    if (!cgroups)
        return;
    destroy(cgroups->own, name);
    destroy(cgroups->jobs, name);
}
