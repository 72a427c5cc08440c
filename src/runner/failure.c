#include "runner/failure.h"

#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"
#include "base/shell.h"
#include "wire/redirection.h"

/* The program may be on a mount that does not answer. */
#define PATIENCE 5.0

/* Runs in the helper, and looks with the job's own rights. */
static _Noreturn void look(const struct order *order, bool exec_failed)
{
    const struct order_process *process = &order->header.process;
    const struct buffer *argv = &order->parts[PART_ARGV];
    const char *name = exec_failed ? argv->data : shell_program_of(argv);
    const char *cause = NULL;

    environ = buffer_strings(&order->parts[PART_ENV]);
    if (spawn_change_user(order) &&
        (chdir(order->parts[PART_CWD].data) == 0 || process->cwd_is_optional))
        cause = program_explain(name, exec_failed);
    if (cause)
        dprintf(STDIN_FILENO, "cannot run %.100s: %s%c", name, cause, '\0');
    _exit(EXIT_SUCCESS);
}

static char *explain_output(const struct spawn_report *report, const struct order *order)
{
    AUTO_REDIRECTION struct redirection redirection = {0};

    redirection_unpack(&order->parts[PART_REDIRECTION], &redirection);
    return xasprintf("cannot write to %.200s: %s",
                     buffer_text(&redirection.parts[report->failed_stream]),
                     report->error == ENXIO   ? "it is a socket, or a FIFO that nothing reads"
                     : report->error == ELOOP ? "it names a descriptor, or links in a circle"
                                              : strerror(report->error));
}

/* The shell and env(1) exit with 127 too when they find no program, and say as little of why. */
char *failure_explain(struct runner *runner, const struct order *order)
{
    const struct spawn_report *report = spawner_report(runner->spawner);
    const char *cause = strerror(report->error);
    AUTO_BUFFER struct buffer reply = {0};

    if (WIFEXITED(runner->tree.status) && WEXITSTATUS(runner->tree.status) == EXIT_NOT_FOUND) {
        pid_t pid = tree_fork_helper(&runner->tree);
        if (pid == 0)
            look(order, report->failed_step == STEP_EXEC);
        bool found = pid > 0 && runner_ask_helper(runner, &(struct buffer){0}, &reply,
                                                  clock_seconds(CLOCK_MONOTONIC) + PATIENCE);
        tree_end_helper(&runner->tree);
        if (found)
            return buffer_take(&reply);
    }
    switch (report->failed_step) {
    case STEP_CGROUP:
        return xasprintf("cannot enter a cgroup below %.200s: %s", order->parts[PART_CGROUP].data,
                         cause);
    case STEP_CORES:
        return xasprintf("cannot confine a job to its cores: %s; if CPUs have gone, reload", cause);
    case STEP_JOURNAL:
        return xasprintf("cannot write a runner's journal: %s", cause);
    case STEP_NICE:
        return xasprintf("cannot set nice %d: %s", order->header.process.nice, cause);
    case STEP_USER:
        return xasprintf("cannot become user %u with group %u: %s", order->header.process.uid,
                         order->header.process.gid, cause);
    case STEP_DIRECTORY:
        return xasprintf("cannot enter directory %.200s: %s", order->parts[PART_CWD].data, cause);
    case STEP_OUTPUT:
        return explain_output(report, order);
    case STEP_EXEC:
        return xasprintf("cannot run %.200s: %s", order->parts[PART_ARGV].data, cause);
    default:
        return NULL;
    }
}

bool failure_may_pass(const struct spawn_report *report)
{
    static const int of_mounts[] = {ESTALE,    EIO,    ENOTCONN,   EHOSTDOWN,
                                    ETIMEDOUT, ENODEV, EKEYEXPIRED};
    bool is_mounts = false;

    for (size_t i = 0; i < ARRAY_SIZE(of_mounts); i++)
        is_mounts |= report->error == of_mounts[i];
    return report->failed_step == STEP_DIRECTORY
               ? is_mounts || report->error == ENOENT
               : is_mounts &&
                     (report->failed_step == STEP_OUTPUT || report->failed_step == STEP_EXEC);
}
