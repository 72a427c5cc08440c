#include "base/machine.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <sched.h>

unsigned usable_cpus(void)
{
    cpu_set_t set[8];
    return sched_getaffinity(0, sizeof(set), set) < 0 ? 1 : (unsigned)CPU_COUNT_S(sizeof(set), set);
}

/* The least that `measure` gives for this process's cgroup, those above it, and the unit of its
 * jobs. It gives NAN for no limit. */
static double least_of_cgroups(const char *controller, double (*measure)(int cgroup), double least)
{
    AUTO_BUFFER struct buffer list = {0};

    buffer_read_file(&list, AT_FDCWD, "/proc/self/cgroup", MIB);
    for (char *rest = list.data, *line; rest && (line = strtok_r(rest, "\n", &rest));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !strstr(controllers, controller)))
            continue;
        const char *type = strrchr(line, '.');
        if (!*controllers && type && strcmp(type, ".service") == 0) {
            AUTO_FREE char *path =
                xasprintf("/sys/fs/cgroup%.*s-jobs.service", (int)(type - line), line);
            AUTO_CLOSE int jobs = open(path, O_DIRECTORY | O_CLOEXEC);
            least = jobs < 0 ? least : smaller(least, measure(jobs));
        }
        for (char *end = line + strlen(line); end; end = strrchr(line, '/')) {
            *end = '\0';
            AUTO_FREE char *path = xasprintf("/sys/fs/cgroup/%s%s", controllers, line);
            AUTO_CLOSE int cgroup = open(path, O_DIRECTORY | O_CLOEXEC);
            least = cgroup < 0 ? least : smaller(least, measure(cgroup));
        }
    }
    return least;
}

/* Each of these knows the files of both versions of cgroups. */
static double cpu_limit(int cgroup)
{
    double quota =
        larger(read_number(cgroup, "cpu.max", ""), read_number(cgroup, "cpu.cfs_quota_us", ""));
    return quota > 0 ? quota / larger(read_number(cgroup, "cpu.max", " "),
                                      read_number(cgroup, "cpu.cfs_period_us", ""))
                     : NAN;
}

static double memory_limit(int cgroup)
{
    return smaller(read_number(cgroup, "memory.max", ""),
                   read_number(cgroup, "memory.limit_in_bytes", ""));
}

static double memory_left(int cgroup)
{
    double limit = memory_limit(cgroup);
    if (!(limit < 0x1p60))
        return NAN;
    double used = smaller(read_number(cgroup, "memory.current", ""),
                          read_number(cgroup, "memory.usage_in_bytes", ""));
    double cache = larger(read_number(cgroup, "memory.stat", "\ninactive_file ") +
                              read_number(cgroup, "memory.stat", "\nactive_file "),
                          read_number(cgroup, "memory.stat", "total_inactive_file ") +
                              read_number(cgroup, "memory.stat", "total_active_file "));
    return limit - used + larger(cache, 0);
}

double machine_cpus(void)
{
    return least_of_cgroups("cpu", cpu_limit, usable_cpus());
}

double machine_memory(void)
{
    return least_of_cgroups("memory", memory_limit,
                            read_number(AT_FDCWD, "/proc/meminfo", "MemTotal:") * KIB);
}

double machine_free_memory(void)
{
    return least_of_cgroups("memory", memory_left,
                            read_number(AT_FDCWD, "/proc/meminfo", "MemAvailable:") * KIB);
}

double machine_stall(const char *resource)
{
    AUTO_FREE char *path = xasprintf("/proc/pressure/%s", resource);
    return read_number(AT_FDCWD, path, "total=") / 1e6;
}

double machine_load(void)
{
    return read_number(AT_FDCWD, "/proc/loadavg", "");
}

struct cpu_threads machine_threads(const char *sys)
{
    struct cpu_threads threads = {0};
    cpu_set_t set[8] = {0};

    sched_getaffinity(0, sizeof(set), set);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, set))
            continue;
        AUTO_FREE char *siblings =
            xasprintf("%s/devices/system/cpu/cpu%u/topology/thread_siblings_list", sys, cpu);
        AUTO_FREE char *nodes = xasprintf("%s/devices/system/cpu/cpu%u/node[0-9]*", sys, cpu);
        glob_t found = {0};
        unsigned long node = glob(nodes, 0, NULL, &found) == 0
                                 ? strtoul(strrchr(found.gl_pathv[0], 'e') + 1, NULL, 10)
                                 : 0;
        *APPEND(threads.items, threads.count) =
            (struct cpu_thread){cpu, (unsigned)(node % CPU_SETSIZE),
                                (unsigned)smaller(read_number(AT_FDCWD, siblings, ""), cpu)};
        globfree(&found);
    }
    return threads;
}
