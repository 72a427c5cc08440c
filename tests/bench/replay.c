/*
 * Usage: replay FILE.swf
 * Runs a log in the Standard Workload Format through the daemon's scheduler, on a virtual clock.
 * Prints each job's number and start, and on standard error the figures.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "bare_workers.h"
#include "base/util.h"
#include "sched/sched.h"

struct logged_job {
    struct task task;
    struct task_shape shape;
    int64_t number;
    uint32_t owner;
    double run_time;
};

struct log {
    struct logged_job *jobs;
    size_t count;
    double processors;
};

/* The fields are numbered from 1, as in the format's description. */
static void add_job(struct log *log, char *line)
{
    double field[19];
    for (size_t i = 1; i < ARRAY_SIZE(field); i++) {
        char *start = line;
        field[i] = strtod(start, &line);
        field[i] = line == start ? -1 : field[i];
    }
    double cpus = field[8] > 0 ? field[8] : field[5];
    if (field[2] >= 0 && cpus > 0 && field[9] > 0 && field[12] >= 0 && field[4] > 0)
        *APPEND(log->jobs, log->count) = (struct logged_job){
            .task.queued_at = field[2],
            .shape = {NULL,
                      {cpus, NAN, .gpus = NAN},
                      (uint64_t)(int64_t)field[14],
                      .timeout = field[9]},
            .number = (int64_t)field[1],
            .owner = (uint32_t)field[12],
            .run_time = fmin(field[4], field[9]),
        };
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct logged_job *a = left, *b = right;
    return a->task.queued_at != b->task.queued_at ? COMPARE(a->task.queued_at, b->task.queued_at)
                                                  : COMPARE(a->number, b->number);
}

static void read_log(FILE *file, struct log *log)
{
    AUTO_FREE char *line = NULL;

    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        if (!strchr(line, ';'))
            add_job(log, line);
        else if (strstr(line, "MaxProcs:"))
            log->processors = strtod(strchr(line, ':') + 1, NULL);
    }
}

static struct logged_job *job_of(struct task *task)
{
    return CONTAINER_OF(task, struct logged_job, task);
}

/* Gives the time of the next end. */
static double end_jobs(struct sched *sched, double now)
{
    struct sched_worker *worker, *next;
    double soonest = INFINITY;

    TAILQ_FOREACH_SAFE(worker, &sched->workers, link, next) {
        double run_time = job_of(worker->task)->run_time, end = worker->started_at + run_time;
        if (end > now) {
            soonest = fmin(soonest, end);
            continue;
        }
        sched_learn(worker->task, run_time, 0, (struct instant){now, now});
        sched_withdraw(worker->task, false, (struct instant){now, now});
    }
    return soonest;
}

static void enqueue(struct sched_pool *pool, struct logged_job *job, size_t index)
{
    struct sched_user *user;

    SLIST_FOREACH(user, &pool->sched->users, link)
        if (user->usage.uid == job->owner)
            break;
    if (!user)
        sched_add_user(pool->sched, user = xmalloc(sizeof(*user)), job->owner);
    job->shape.user = user;
    job->task = (struct task){(int64_t)index, &job->shape, pool, .queued_at = job->task.queued_at};
    sched_enqueue(&job->task);
}

static void run(struct sched_pool *pool, const struct log *log)
{
    struct sched *sched = pool->sched;
    double slowdowns = 0, longest_wait = 0, now = 0;
    size_t next = 0, started = 0;

    while (isfinite(now)) {
        end_jobs(sched, now);
        for (; next < log->count && log->jobs[next].task.queued_at <= now; next++)
            if (log->jobs[next].shape.needs.cpus <= log->processors)
                enqueue(pool, &log->jobs[next], next);
        for (struct task *task; (task = sched_next(sched, NULL, (struct instant){now, now}));
             started++) {
            const struct logged_job *job = job_of(task);
            double wait = now - job->task.queued_at;
            printf("%" PRId64 " %.0f\n", job->number, now);
            slowdowns += fmax(1, (wait + job->run_time) / fmax(job->run_time, 10));
            longest_wait = fmax(longest_wait, wait);
        }
        now = fmin(end_jobs(sched, now),
                   next < log->count ? log->jobs[next].task.queued_at : INFINITY);
    }
    fprintf(stderr, "%zu jobs, slowdown %.1f, longest wait %.1f h\n", started,
            slowdowns / (double)started, longest_wait / 3600);
    if (started < log->count)
        fprintf(stderr, "%zu jobs were left out, because they are wider than MaxProcs\n",
                log->count - started);
}

int main(int argc, char **argv)
{
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    struct log log = {0};
    static struct sched sched;
    struct sched_pool pool;
    const struct pool_rules rules = {
        {POLICY_DOUBLING, 0, POOL_WORKERS_MAX, .queue = QUEUE_UNBOUNDED},
        &NO_NEEDS,
        .timeout = INFINITY};

    if (!file) {
        perror(argc == 2 ? argv[1] : "give one file");
        return EXIT_FAILURE;
    }
    read_log(file, &log);
    fclose(file);
    if (log.count == 0 || log.processors <= 0) {
        fprintf(stderr, "%s needs jobs, and MaxProcs in its header\n", argv[1]);
        free(log.jobs);
        return EXIT_FAILURE;
    }
    qsort(log.jobs, log.count, sizeof(*log.jobs), compare_arrivals);
    sched_init(&sched);
    budget_set(&sched.budget, "cpus", log.processors);
    sched_add_pool(&sched, &pool, &bare_workers, NULL);
    sched_set_rules(&pool, &rules, (struct instant){0, 0});
    run(&pool, &log);
    sched_remove_pool(&pool);
    sched_free(&sched);
    free(log.jobs);
    return EXIT_SUCCESS;
}
