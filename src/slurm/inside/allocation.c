#include "slurm/inside/allocation.h"

#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "slurm/inside/directory.h"
#include "slurm/submit/resources.h"
#include "slurm/variables.h"

#define HELD_FD_MIN 20
#define PAUSE_MIN_US 5000
#define PAUSE_MAX_US 250000
#define NO_LIMIT (INT64_MAX / 4)

static int64_t job_has(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int64_t)ceil(strtod(text, NULL)) : NO_LIMIT;
}

static int64_t count_items(const char *list)
{
    int64_t count = *list != '\0';

    for (; *list; list++)
        count += *list == ',';
    return count;
}

/* A job of `tpool` that names no amount may use any. Within a task, there are only its cards. */
static struct share whole_job(void)
{
    const char *cards = getenv(OWN_GPUS);

    return (struct share){job_has("TPOOL_CPUS"),
                          getenv("TPOOL_MEMORY") ? job_has("TPOOL_MEMORY") >> 20 : NO_LIMIT,
                          cards ? count_items(cards) : job_has("TPOOL_GPUS"), 0};
}

static bool names_gpus(const struct call *call)
{
    const char *gres = call_option(call, "gres");

    return call_option(call, "gpus") || call_option(call, "gpus-per-node") ||
           call_option(call, "gpus-per-task") ||
           (gres && (strcasecmp(gres, "none") == 0 || strcasestr(gres, "gpu")));
}

static void check(int64_t asked, int64_t held, const char *what)
{
    if (asked > held)
        die("the step asks for more %s (%" PRId64 ") than its job has (%" PRId64
            "); ask for them when you submit the job",
            what, asked, held);
}

/* The job's own wish holds only as far as the step's tasks leave room for it. */
static int64_t inherited(const char *variable, int tasks, int64_t total)
{
    const char *text = getenv(variable),
               *count = text && strrchr(text, ':') ? strrchr(text, ':') + 1 : text;
    int64_t each = count ? strtoll(count, NULL, 10) : 0;

    return each > 0 && each <= total / tasks ? each : 0;
}

static int64_t cpus_per_task(const struct call *call, int tasks)
{
    return call_number(call, "cpus-per-task", 1, INT32_MAX,
                       inherited("SLURM_CPUS_PER_TASK", tasks, whole_job().cpus));
}

/* 0 if each sees all the step's. */
static int64_t gpus_per_task(struct call *call, int tasks)
{
    const char *binding = call_option(call, "gpu-bind");
    int64_t own = resources_gpus_per_task(call);

    if (binding && strcasecmp(binding, "none") == 0)
        return 0;
    return own || names_gpus(call) ? own
                                   : inherited("SLURM_GPUS_PER_TASK", tasks, whole_job().gpus);
}

struct share allocation_request(struct call *call, int tasks)
{
    struct share job = whole_job(), step = {.cpus = MAX(cpus_per_task(call, tasks), 1)};

    if (!call_option(call, "overcommit") && !getenv("SLURM_OVERCOMMIT"))
        step.cpus *= tasks;
    step.gpus = MAX(resources_gpus(call, tasks), gpus_per_task(call, tasks) * tasks);
    int64_t sharers = inherited("SLURM_NTASKS_PER_GPU", 1, TASKS_MAX);
    if (!step.gpus && sharers && !names_gpus(call))
        step.gpus = MIN((tasks + sharers - 1) / sharers, job.gpus);
    step.megabytes = resources_megabytes(call, step.cpus, step.gpus);
    /* The job was made to fit the srun that is the whole of it. */
    if (variable_number(OWN_SRUN, 0) != getpid()) {
        check(step.cpus, job.cpus, "CPUs");
        check(step.megabytes, job.megabytes, "megabytes of memory");
        check(step.gpus, job.gpus, "GPUs");
    }
    return step;
}

static struct share taken_by_others(int steps)
{
    AUTO_BUFFER struct buffer names = {0};
    struct share taken = {0}, step;

    directory_list(steps, &names);
    FOR_EACH_STRING(name, &names) {
        AUTO_CLOSE int fd = openat(steps, name, O_RDONLY | O_CLOEXEC);
        if (flock(fd, LOCK_SH | LOCK_NB) == 0)
            unlinkat(steps, name, 0);
        else if (read_all(fd, &step, sizeof(step)) == 0)
            taken = (struct share){taken.cpus + step.cpus, taken.megabytes + step.megabytes,
                                   taken.gpus + step.gpus, taken.cards | step.cards};
    }
    return taken;
}

static void choose_cards(struct share *share, uint64_t taken)
{
    for (int card = 0; card < 64 && __builtin_popcountll(share->cards) < share->gpus; card++)
        share->cards |= ~taken & UINT64_C(1) << card;
}

/* Steps within a task share it among themselves, and do not wait for the one around them. */
int allocation_take(const struct call *call, struct share *share)
{
    AUTO_FREE char *path = directory_path(getenv(OWN_STEPS) ? getenv(OWN_STEPS) : JOB_STEPS);

    mkdir(path, 0700);
    AUTO_CLOSE int steps = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct share job = whole_job(), taken = {0};

    if (steps < 0 || call_option(call, "overlap") || variable_number(OWN_SRUN, 0) == getpid())
        return choose_cards(share, 0), -1;
    for (useconds_t pause = PAUSE_MIN_US;; pause = MIN(2 * pause, PAUSE_MAX_US)) {
        flock(steps, LOCK_EX);
        taken = taken_by_others(steps);
        if (taken.cpus + share->cpus <= job.cpus &&
            taken.megabytes + share->megabytes <= job.megabytes &&
            taken.gpus + share->gpus <= job.gpus)
            break;
        flock(steps, LOCK_UN);
        usleep(pause / 2 + (useconds_t)(random_bits() % pause));
    }
    choose_cards(share, taken.cards);

    explain(&path, 0, "%s/XXXXXX", path);
    /* The tasks inherit it, so it holds for as long as any of their processes lives. */
    AUTO_CLOSE int made = mkostemp(path, O_CLOEXEC);
    int fd = made < 0 ? -1 : fcntl(made, F_DUPFD, HELD_FD_MIN);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || write_all(fd, share, sizeof(*share)) < 0)
        die("cannot write %s: %s", path, strerror(errno));
    return fd;
}

/* Those of the list whose bits are set. */
static char *pick(const char *list, uint64_t bits)
{
    AUTO_BUFFER struct buffer items = {0};
    struct buffer picked = {0};

    list_split(list, ",", &items);
    FOR_EACH_STRING(item, &items) {
        if (bits & 1)
            buffer_printf(&picked, "%s%s", picked.size ? "," : "", item);
        bits >>= 1;
    }
    return buffer_take(&picked);
}

/* Without CPUs of its own to be kept to, a threaded task goes by OMP_NUM_THREADS. */
void allocation_export(struct call *call, const struct share *share, int tasks)
{
    int64_t each = cpus_per_task(call, tasks);
    bool is_exact = call_option(call, "exclusive") || call_option(call, "exact");
    AUTO_FREE char *threads = xasprintf("%" PRId64, each       ? each
                                                    : is_exact ? 1
                                                               : MAX(whole_job().cpus / tasks, 1));
    const char *all = getenv(OWN_GPUS);
    AUTO_FREE char *cards =
        all && (share->gpus || names_gpus(call)) ? pick(all, share->cards) : NULL;

    if (variable_is_given("OMP_NUM_THREADS"))
        variable_give("OMP_NUM_THREADS", threads);
    if (!cards)
        return;
    AUTO_FREE char *devices = pick(getenv("TPOOL_DEVICES"), share->cards);
    variable_export("SLURM_STEP_GPUS", "%s", devices);
    variable_export("SLURM_GPUS_ON_NODE", "%" PRId64, share->gpus);
    variable_export(OWN_STEP_GPUS, "%s", cards);
    int64_t sharers = call_number(call, "ntasks-per-gpu", 1, TASKS_MAX,
                                  inherited("SLURM_NTASKS_PER_GPU", 1, TASKS_MAX));
    variable_export(OWN_TASK_GPUS, "%" PRId64, MAX(gpus_per_task(call, tasks), sharers > 0));
    variable_export(OWN_GPU_TASKS, "%" PRId64, MAX(sharers, 1));
}

void allocation_show_gpus(int task)
{
    int64_t each = variable_number(OWN_TASK_GPUS, -1);

    task /= (int)MAX(variable_number(OWN_GPU_TASKS, 1), 1);

    if (each < 0 || each * task >= 64 || !getenv("TPOOL_GPU_VARIABLE"))
        return;
    AUTO_FREE char *own =
        pick(getenv(OWN_STEP_GPUS),
             each ? UINT64_MAX >> (64 - MIN(each, 64)) << (each * task) : UINT64_MAX);
    variable_give(getenv("TPOOL_GPU_VARIABLE"), own);
    variable_export(OWN_GPUS, "%s", own);
    unsetenv(OWN_TASK_GPUS);
}
