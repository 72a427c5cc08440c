#include "base/ulimits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/process.h"

/* Where the soft limit starts in a line of /proc/PID/limits. */
#define VALUES_COLUMN 26

/* The text is the nice value, and then each soft and hard limit. "-" is no limit. */
char *ulimits_of_process(pid_t pid, uid_t uid)
{
    AUTO_CLOSE int directory = process_open(pid);
    AUTO_BUFFER struct buffer table = {0};
    struct buffer text = {0};
    struct stat owner;

    errno = 0;
    int nice = getpriority(PRIO_PROCESS, (id_t)pid);
    /* The owner is checked last, since the pid may have gone to a process with more rights. */
    if (errno || buffer_read_file(&table, directory, "limits", MIB) < 0 || table.size == 0 ||
        fstatat(directory, ".", &owner, 0) < 0 || owner.st_uid != uid)
        return NULL;

    buffer_printf(&text, "%d", nice);
    char *rest = strchr(table.data, '\n');
    for (char *line; (line = strtok_r(rest, "\n", &rest)) && strlen(line) > VALUES_COLUMN;) {
        line += VALUES_COLUMN;
        for (int i = 0; i < 2; i++) {
            const char *value = strtok_r(line, " ", &line);
            buffer_printf(&text, " %s", value && *value != 'u' ? value : "-");
        }
    }
    return text.data;
}

static rlim_t next_limit(char **text)
{
    if (strncmp(*text, " -", 2) != 0)
        return strtoull(*text, text, 10);
    *text += 2;
    return RLIM_INFINITY;
}

struct ulimits ulimits_parse(const char *text)
{
    char *rest = NULL;
    struct ulimits ulimits = {.nice = text ? (int)strtol(text, &rest, 10) : 0};

    for (; rest && *rest && ulimits.count < RLIM_NLIMITS; ulimits.count++) {
        ulimits.limits[ulimits.count].rlim_cur = next_limit(&rest);
        ulimits.limits[ulimits.count].rlim_max = next_limit(&rest);
    }
    return ulimits;
}

struct ulimits ulimits_own(void)
{
    struct ulimits own = {getpriority(PRIO_PROCESS, 0), .count = RLIM_NLIMITS};

    for (unsigned i = 0; i < own.count; i++)
        getrlimit(i, &own.limits[i]);
    return own;
}

/* Editors raise the limit on descriptors to more than a service may have, with no need of it. */
char ulimits_out_of_reach(const char *text)
{
    static const struct {
        unsigned resource;
        char letter;
        rlim_t enough;
    } limits[] = {{RLIMIT_STACK, 's', RLIM_INFINITY}, {RLIMIT_AS, 'v', RLIM_INFINITY},
                  {RLIMIT_DATA, 'd', RLIM_INFINITY},  {RLIMIT_FSIZE, 'f', RLIM_INFINITY},
                  {RLIMIT_CPU, 't', RLIM_INFINITY},   {RLIMIT_NOFILE, 'n', 65536}};
    struct ulimits wanted = ulimits_parse(geteuid() == 0 ? NULL : text);
    struct rlimit own;

    for (size_t i = 0; i < ARRAY_SIZE(limits) && wanted.count > 0; i++)
        if (getrlimit(limits[i].resource, &own) == 0 &&
            own.rlim_max < MIN(wanted.limits[limits[i].resource].rlim_cur, limits[i].enough))
            return limits[i].letter;
    return 0;
}

void ulimits_apply(const struct ulimits *wanted, const struct ulimits *own)
{
    for (unsigned i = 0; i < wanted->count; i++) {
        const struct rlimit *limit = &wanted->limits[i];
        rlim_t most = own->limits[i].rlim_max;
        if (memcmp(limit, &own->limits[i], sizeof(*limit)) != 0 && setrlimit(i, limit) < 0)
            setrlimit(i, &(struct rlimit){MIN(limit->rlim_cur, most), most});
    }
    if (wanted->count > 0 && wanted->nice != own->nice)
        setpriority(PRIO_PROCESS, 0, wanted->nice);
}
