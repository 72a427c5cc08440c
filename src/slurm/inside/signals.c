#include "slurm/inside/signals.h"

#include <dirent.h>
#include <math.h>

#include "base/paths.h"
#include "base/process.h"
#include "cli/command.h"

static bool belongs_to(int directory, const char *socket, int64_t id)
{
    static const char socket_name[] = "TPOOL_SOCKET=";
    AUTO_FREE char *wanted = xasprintf("TPOOL_JOB_ID=%" PRId64, id);
    AUTO_BUFFER struct buffer variables = {0};
    bool has_id = false, has_socket = false;

    buffer_read_file(&variables, directory, "environ", 16 * MIB);
    FOR_EACH_STRING(variable, &variables) {
        has_id |= strcmp(variable, wanted) == 0;
        has_socket |= strncmp(variable, socket_name, strlen(socket_name)) == 0 &&
                      is_same_file(variable + strlen(socket_name), socket);
    }
    return has_id && has_socket;
}

pid_t signals_find_supervisor(const char *socket, int64_t id)
{
    DIR *processes = opendir("/proc");
    pid_t found = 0;

    for (struct dirent *entry; processes && !found && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        AUTO_CLOSE int directory = pid > 0 ? process_open(pid) : -1;
        if (directory >= 0 && process_is_named(directory, SLURM_PROGRAM) &&
            belongs_to(directory, socket, id))
            found = pid;
    }
    if (processes)
        closedir(processes);
    return found;
}

static bool is_srun(pid_t pid)
{
    AUTO_CLOSE int directory = process_open(pid);
    return process_is_named(directory, "srun");
}

/* All are chosen before any is signalled, because a parent that dies takes its ancestry along. The
 * shell is the supervisor's oldest child; any others are orphans. */
void signals_send(pid_t supervisor, bool to_shell, int signal)
{
    struct pids members = process_descendants(supervisor, NULL), chosen = {0};
    struct process process;
    double oldest = INFINITY;

    for (size_t i = 0; i < members.count; i++) {
        AUTO_CLOSE int directory = process_open(members.items[i]);
        if (!process_inspect(directory, &process) || process_is_named(directory, "srun"))
            continue;
        if (to_shell && process.parent == supervisor && process.started_at < oldest) {
            oldest = process.started_at;
            chosen.count = 0;
        } else if (to_shell || !is_srun(process.parent)) {
            continue;
        }
        *APPEND(chosen.items, chosen.count) = members.items[i];
    }
    for (size_t i = 0; i < chosen.count; i++)
        kill(chosen.items[i], signal);
    free(chosen.items);
    free(members.items);
}
