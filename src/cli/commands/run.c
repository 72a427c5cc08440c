#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/follow.h"
#include "cli/job.h"

/* For the first bytes of a pipe's writer, which started when this process did. */
#define INPUT_PATIENCE_MS 200

/* Input may be meant for the job, or for a loop around this command, so it is neither read nor
 * passed over. A pipe that stays silent may be one that a program has left open. */
static void check_unread_input(const struct invocation *invocation, const char *bar)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    struct stat file;
    int unread = 0;

    if (invocation->options.input || fstat(STDIN_FILENO, &file) < 0 || S_ISCHR(file.st_mode))
        return;
    if (poll(&input, 1, INPUT_PATIENCE_MS) == 0)
        say("%s, so it does not get this input; pass that on with --stdin -, or give </dev/null",
            bar);
    else if (ioctl(STDIN_FILENO, FIONREAD, &unread) == 0 && unread != 0)
        fail(invocation, EXIT_USAGE,
             "%s, so it would not get this input; pass that on with --stdin -, or give </dev/null",
             bar);
}

static int run_job(struct invocation *invocation)
{
    AUTO_FREE char *bar = NULL;

    job_describe(invocation);
    if (json_get(invocation->request, "tty") || json_object_get(invocation->request, "payload"))
        return follow_stored(invocation);

    int status = invocation->options.json
                     ? explain(&bar, 0, "a job with --json cannot be the child of its caller")
                     : follow_foreground(invocation, &bar);
    if (!bar)
        return status;
    /* That is srun's, for a job that is to have some terminal. */
    if (invocation->options.pty)
        job_add_terminal(invocation->request);
    else
        check_unread_input(invocation, bar);
    return follow_stored(invocation);
}

const struct command command_run = {
    "run",
    "Wait for a turn, and then run a command right here",
    "[OPTIONS] CMD [ARG...]",
    "  tpool run --cpus 4 make -j4\n"
    "  zcat big.gz | tpool run --memory 8G sort\n"
    "  tpool run -p thumbnails --payload '{\"file\":\"cat.jpg\"}'\n",
    {job_flags, json_flag},
    .job_options = ALL_JOB_OPTIONS,
    .takes_command = true,
    .starts_daemon = true,
    .run = run_job,
    .failure_status = EXIT_RUN_FAILED,
};
