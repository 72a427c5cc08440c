#include "slurm/submit/job_options.h"

const struct slurm_option job_options[] = {
    WORKS("account", 'A', ONE_VALUE, "an account to show, and to select by"),
    WORKS("begin", 'b', ONE_VALUE, "start no sooner than this time"),
    WORKS("chdir workdir", 'D', ONE_VALUE, "run in this directory"),
    WORKS("comment", 0, ONE_VALUE, "a comment to show"),
    WORKS("cores-per-socket", 0, ONE_VALUE, "reserve so many CPUs for each socket"),
    WORKS("cpus-per-gpu", 0, ONE_VALUE, "reserve so many CPUs for each GPU"),
    WORKS("cpus-per-task", 'c', ONE_VALUE, "reserve so many CPUs for each task"),
    WORKS("dependency", 'd', ONE_VALUE, "wait for other jobs, as in afterok:7"),
    WORKS("error", 'e', ONE_VALUE, "the file for standard error"),
    WORKS("exclusive", 0, MAYBE_VALUE, "reserve all CPUs and GPUs"),
    WORKS("export", 0, ONE_VALUE, "which variables to pass on: ALL, NONE, NAME or NAME=VALUE"),
    WORKS("extra-node-info", 'B', ONE_VALUE, "reserve SOCKETS:CORES:THREADS"),
    WORKS("gpu-bind", 0, ONE_VALUE, "none, closest, single:1 or per_task:N"),
    WORKS("gpus", 'G', ONE_VALUE, "reserve so many GPUs"),
    WORKS("gpus-per-node", 0, ONE_VALUE, "the same"),
    WORKS("gpus-per-task", 0, ONE_VALUE, "reserve so many GPUs for each task"),
    WORKS("gres", 0, ONE_VALUE, "reserve GPUs or named resources, as in gpu:2"),
    WORKS("hold", 'H', NO_VALUE, "do not start until `scontrol release`"),
    WORKS("input", 'i', ONE_VALUE, "the file for standard input"),
    WORKS("job-name", 'J', ONE_VALUE, "the job's name"),
    WORKS("licenses", 'L', ONE_VALUE, "reserve named resources, as in matlab:1"),
    WORKS("mail-type", 0, LIST_VALUE, "send mail at BEGIN, END, FAIL, REQUEUE, TIME_LIMIT or ALL"),
    WORKS("mail-user", 0, ONE_VALUE, "to this address"),
    WORKS("mem", 0, ONE_VALUE, "reserve so much memory, and use no more; 0 is all"),
    WORKS("mem-per-cpu", 0, ONE_VALUE, "the same for each CPU"),
    WORKS("mem-per-gpu", 0, ONE_VALUE, "the same for each GPU"),
    WORKS("mincpus", 0, ONE_VALUE, "reserve at least so many CPUs"),
    WORKS("nice", 0, MAYBE_VALUE, "higher goes later among your jobs"),
    WORKS("nodes", 'N', ONE_VALUE, "1, or a range from 1"),
    WORKS("ntasks", 'n', ONE_VALUE, "how many copies srun starts"),
    WORKS("ntasks-per-gpu", 0, ONE_VALUE, "so many for each GPU"),
    WORKS("ntasks-per-node tasks-per-node", 0, ONE_VALUE, "so many, unless --ntasks says"),
    WORKS("oom-kill-step", 0, MAYBE_VALUE, "out of memory, kill all its processes"),
    WORKS("open-mode", 0, ONE_VALUE, "append or truncate"),
    WORKS("output", 'o', ONE_VALUE, "the file for output"),
    WORKS("overcommit", 'O', NO_VALUE, "reserve the CPUs of one task only"),
    WORKS("partition", 'p', ONE_VALUE, "the pool; an unknown one is the default pool"),
    WORKS("qos", 'q', ONE_VALUE, "a QOS to show, and to select by"),
    WORKS("quiet", 'Q', NO_VALUE, "print no notes"),
    WORKS("signal", 0, ONE_VALUE, "[B:]SIGNAL[@SECONDS] before the time limit"),
    WORKS("sockets-per-node", 0, ONE_VALUE, "reserve the CPUs of so many sockets"),
    WORKS("threads-per-core", 0, ONE_VALUE, "reserve so many CPUs for each core"),
    WORKS("time", 't', ONE_VALUE, "the time limit"),
    WORKS("help", 'h', NO_VALUE, "show this"),

    IGNORED("acctg-freq", 0, ONE_VALUE),
    IGNORED("cluster-constraint", 0, ONE_VALUE),
    IGNORED("constraint", 'C', ONE_VALUE),
    IGNORED("contiguous", 0, NO_VALUE),
    IGNORED("core-spec", 'S', ONE_VALUE),
    IGNORED("cpu-freq", 0, ONE_VALUE),
    IGNORED("delay-boot", 0, ONE_VALUE),
    IGNORED("distribution", 'm', ONE_VALUE),
    IGNORED("exclude", 'x', ONE_VALUE),
    IGNORED("extra", 0, ONE_VALUE),
    IGNORED("gpu-freq", 0, ONE_VALUE),
    IGNORED("gres-flags", 0, ONE_VALUE),
    IGNORED("hint", 0, ONE_VALUE),
    IGNORED("mcs-label", 0, ONE_VALUE),
    IGNORED("mem-bind mem_bind", 0, ONE_VALUE),
    IGNORED("network", 0, ONE_VALUE),
    IGNORED("no-kill", 'k', MAYBE_VALUE),
    IGNORED("nodefile", 'F', ONE_VALUE),
    IGNORED("nodelist", 'w', ONE_VALUE),
    IGNORED("ntasks-per-core", 0, ONE_VALUE),
    IGNORED("ntasks-per-socket", 0, ONE_VALUE),
    IGNORED("oversubscribe share", 's', NO_VALUE),
    IGNORED("prefer", 0, ONE_VALUE),
    IGNORED("priority", 0, ONE_VALUE),
    IGNORED("profile", 0, ONE_VALUE),
    IGNORED("propagate", 0, MAYBE_VALUE),
    IGNORED("reservation", 0, ONE_VALUE),
    IGNORED("resv-ports", 0, MAYBE_VALUE),
    IGNORED("segment", 0, ONE_VALUE),
    IGNORED("spread-job", 0, NO_VALUE),
    IGNORED("stepmgr", 0, NO_VALUE),
    IGNORED("switches", 0, ONE_VALUE),
    IGNORED("thread-spec", 0, ONE_VALUE),
    IGNORED("time-min", 0, ONE_VALUE),
    IGNORED("tmp", 0, ONE_VALUE),
    IGNORED("use-min-nodes", 0, NO_VALUE),
    IGNORED("wckey", 0, ONE_VALUE),

    REFUSED("bb bbf", 0, ONE_VALUE, "there are no burst buffers"),
    REFUSED("container container-id", 0, ONE_VALUE, "start the container in the job's own command"),
    REFUSED("deadline", 0, ONE_VALUE, "a waiting job cannot be given up at a time"),
    REFUSED("gpus-per-socket", 0, ONE_VALUE, "sockets are not counted; use --gpus"),
    REFUSED("reboot", 0, NO_VALUE, "tpoold does not reboot its machine"),
    REFUSED("test-only", 0, NO_VALUE, "a start is predicted only for a job that is queued"),
    REFUSED("tres-bind", 0, ONE_VALUE, "use --gpu-bind"),
    REFUSED("tres-per-task", 0, ONE_VALUE, "use --cpus-per-task and --gpus-per-task"),
    REFUSED("uid gid", 0, ONE_VALUE, "a job runs as its submitter; use sudo -u"),
    {0},
};

/* The options of a row exclude each other. */
static const char *const rivals[][4] = {
    {"mem", "mem-per-cpu", "mem-per-gpu"},
    {"cpus-per-task", "cpus-per-gpu"},
};

static const char *chosen(const struct call *call, const json_t *options, const char *const *row)
{
    const char *found = NULL;

    for (; *row; row++) {
        if (found && json_get(options, *row))
            die("%s takes only one of --%s and --%s", call->tool->name, found, *row);
        found = json_get(options, *row) ? *row : found;
    }
    return found;
}

void job_options_add_weaker(struct call *call, json_t *weaker)
{
    for (size_t i = 0; i < ARRAY_SIZE(rivals); i++) {
        const char *loser = chosen(call, weaker, rivals[i]);
        if (chosen(call, call->options, rivals[i]) && loser)
            json_object_del(weaker, loser);
    }
    json_object_update_missing(call->options, weaker);
}
