/*
 * Usage: replay FILE.swf
 * Runs a log in the Standard Workload Format through the daemon's scheduler, on a virtual clock.
 * Prints each job's number and start, and on standard error the figures.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "sched/sched.h"

struct logged_job {
    struct task task;
    int64_t number;
    double cpus, run_time, timeout;
    uint64_t program;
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
        *APPEND(log->jobs, log->count) =
            (struct logged_job){{.owner = (uint32_t)field[12], .queued_at = field[2]},
                                (int64_t)field[1],
                                cpus,
                                fmin(field[4], field[9]),
                                field[9],
                                (uint64_t)(int64_t)field[14]};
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

static enum readiness always(void *host UNUSED, struct task *task UNUSED, bool has_promise UNUSED)
{
    return READY;
}

static struct logged_job *job_of(const struct grant *grant)
{
    return CONTAINER_OF(grant->task, struct logged_job, task);
}

/* Gives the time of the next end. */
static double end_jobs(struct sched *sched, double now)
{
    struct grant *grant, *next;
    double soonest = INFINITY;

    TAILQ_FOREACH_SAFE(grant, &sched->grants, link, next) {
        double end = grant->started_at + job_of(grant)->run_time;
        if (end > now) {
            soonest = fmin(soonest, end);
            continue;
        }
        sched_learn(sched, grant, job_of(grant)->run_time, 0, now);
        sched_release(sched, grant, now);
    }
    return soonest;
}

static void run(struct sched *sched, const struct log *log)
{
    double slowdowns = 0, longest_wait = 0, now = 0;
    size_t next = 0, started = 0;

    while (isfinite(now)) {
        end_jobs(sched, now);
        for (; next < log->count && log->jobs[next].task.queued_at <= now; next++) {
            struct logged_job *job = &log->jobs[next];
            struct demand demands[DEMANDS_MAX];
            struct description description = {
                {demands, .count = 0}, .program = job->program, .timeout = job->timeout};
            job->task.id = (int64_t)next;
            request_add(&description.request, sched->budget.cpus, job->cpus);
            if (job->cpus <= log->processors)
                backlog_add(&sched->backlog, &job->task, &description);
        }
        for (const struct grant *grant; (grant = sched_next(sched, now)); started++) {
            const struct logged_job *job = job_of(grant);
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
    struct sched sched;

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
    sched_init(&sched, always, NULL);
    budget_set(&sched.budget, "cpus", log.processors);
    run(&sched, &log);
    sched_free(&sched);
    free(log.jobs);
    return EXIT_SUCCESS;
}
