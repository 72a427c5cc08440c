
#include "cli/flags.h"
#include "cli/follow.h"
#include "cli/job.h"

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
        job_check_unread_input(invocation, bar);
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
