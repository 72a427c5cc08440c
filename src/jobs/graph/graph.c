#include "jobs/graph/graph.h"

#include <inttypes.h>

#include "jobs/graph/gates.h"
#include "loop/alarm.h"

/* After so many, other clients' writes have their turn. */
#define OUTCOMES_PER_COMMIT 256

/* It blocks its job until its outcome has been carried out. */
struct dependency {
    LIST_ENTRY(dependency) of_job;
    LIST_ENTRY(dependency) link; /* among its parent's dependents, or the graph's outcomes */
    struct job *job;
    int64_t parent;
    unsigned accepted;
    enum job_state outcome;
};

struct due {
    struct alarm alarm;
    struct graph *graph;
    struct job *job;
};

struct graph {
    struct registry *registry;
    struct store *store;
    const struct graph_hooks *hooks;
    void *data;
    struct alarms *by_wall_clock, *by_boot_clock;
    struct gates *gates;
    LIST_HEAD(, dependency) outcomes;
    struct write barrier;
    bool busy;
};

static void ring(struct alarm *alarm)
{
    AUTO_FREE struct due *due = CONTAINER_OF(alarm, struct due, alarm);

    due->job->due = NULL;
    due->graph->hooks->unblocked(due->graph->data, due->job);
}

int graph_new(struct registry *registry, struct loop *loop, struct store *store,
              const struct graph_hooks *hooks, void *data, struct graph **result)
{
    struct graph *graph = *result = CLONE((struct graph){
        registry, store, hooks, data, .gates = gates_new(registry, store, hooks, data)});
    int r = alarms_new(loop, CLOCK_REALTIME, ring, &graph->by_wall_clock);
    return r < 0 ? r : alarms_new(loop, CLOCK_BOOTTIME, ring, &graph->by_boot_clock);
}

/*
 * `at` names a moment on the wall clock, and follows that clock. A delay is a length of time, so
 * setting the clock does not change it. Both run on through a suspend.
 */
void graph_set_due(struct graph *graph, struct job *job, double due_at, bool by_wall_clock)
{
    double left = due_at > 0 ? due_at - clock_seconds(CLOCK_REALTIME) : 0;

    if (job->due)
        alarm_cancel(&job->due->alarm);
    free(TAKE(job->due));
    if (left <= 0)
        return;
    job->due = CLONE((struct due){.graph = graph, .job = job});
    alarm_set(&job->due->alarm, by_wall_clock ? graph->by_wall_clock : graph->by_boot_clock,
              by_wall_clock ? due_at : clock_seconds(CLOCK_BOOTTIME) + left, job->task.id);
}

double graph_seconds_until_due(const struct job *job)
{
    return alarm_seconds_left(&job->due->alarm);
}

static void forget(struct dependency *dependency)
{
    job_template(dependency->job)->user->dependencies--;
    LIST_REMOVE(dependency, of_job);
    LIST_REMOVE(dependency, link);
    free(dependency);
}

static bool is_broken(const struct dependency *dependency)
{
    return !(dependency->accepted & 1U << dependency->outcome);
}

void graph_link(struct graph *graph, const struct rows *rows)
{
    for (size_t i = rows->dependency_count; i-- > 0;) {
        const struct dependency_row *row = &rows->dependencies[i];
        struct job *job = registry_find_open(graph->registry, row->job);
        struct job *parent = registry_find(graph->registry, row->parent);
        if (job && row->label)
            gates_add(graph->gates, job, row);
        if (!job || row->label)
            continue;

        struct dependency *dependency = CLONE((struct dependency){.job = job,
                                                                  .parent = row->parent,
                                                                  .accepted = row->accepted,
                                                                  .outcome = row->parent_state});
        job_template(job)->user->dependencies++;
        LIST_INSERT_HEAD(&job->dependencies, dependency, of_job);
        if (parent && !job_state_is_final(row->parent_state))
            LIST_INSERT_HEAD(&parent->dependents, dependency, link);
        else
            LIST_INSERT_HEAD(&graph->outcomes, dependency, link);
    }
}

void graph_unlink(struct graph *graph, struct job *job)
{
    struct dependency *dependency, *next;

    graph_set_due(graph, job, NAN, false);
    gates_remove(job);
    LIST_FOREACH_SAFE(dependency, &job->dependencies, of_job, next)
        forget(dependency);
}

bool graph_blocks(const struct job *job)
{
    return job->due || !LIST_EMPTY(&job->dependencies) ||
           (job->gate && gates_awaited(job, &(int64_t){0}));
}

void graph_parents(const struct job *job, struct ids *parents)
{
    const struct dependency *dependency;
    int64_t labelled;

    LIST_FOREACH(dependency, &job->dependencies, of_job)
        ids_add(parents, dependency->parent);
    if (gates_awaited(job, &labelled) && labelled)
        ids_add(parents, labelled);
}

void graph_children(const struct job *job, struct ids *children, size_t most)
{
    const struct dependency *dependency;

    for (dependency = LIST_FIRST(&job->dependents); dependency && children->count < most;
         dependency = LIST_NEXT(dependency, link))
        ids_add(children, dependency->job->task.id);
}

struct ranked {
    struct dependency *dependency;
};

static int compare_ranks(const void *a, const void *b)
{
    return task_compare(&((const struct ranked *)a)->dependency->job->task,
                        &((const struct ranked *)b)->dependency->job->task);
}

/* The jobs that go first in the queue get there first. */
void graph_note_end(struct graph *graph, struct job *parent)
{
    AUTO_FREE struct ranked *ranked = NULL;
    struct dependency *dependency, *next;
    size_t count = 0;

    LIST_FOREACH_SAFE(dependency, &parent->dependents, link, next) {
        dependency->outcome = parent->final_state;
        if (is_broken(dependency) || (dependency == LIST_FIRST(&dependency->job->dependencies) &&
                                      !LIST_NEXT(dependency, of_job)))
            APPEND(ranked, count)->dependency = dependency;
        else
            forget(dependency);
    }
    if (count > 1)
        qsort(ranked, count, sizeof(*ranked), compare_ranks);
    while (count-- > 0) {
        LIST_REMOVE(ranked[count].dependency, link);
        LIST_INSERT_HEAD(&graph->outcomes, ranked[count].dependency, link);
    }
}

void graph_note_replaced(struct job *parent)
{
    struct dependency *dependency;

    LIST_FOREACH(dependency, &parent->dependents, link)
        dependency->accepted &= 1U << JOB_SUCCEEDED;
}

/* A skip follows from what is stored already, so a chain is skipped without a commit for each link.
 */
static void carry_out(struct graph *graph, struct dependency *dependency)
{
    struct job *job = dependency->job;
    char *error =
        is_broken(dependency) && !phase_is_running(job->phase)
            ? xasprintf("it depends on %sjob %" PRId64 ", which ended as %s",
                        !(dependency->accepted & 1U << JOB_SUCCEEDED) ? "a failure of " : "",
                        dependency->parent, job_state_names[dependency->outcome])
            : NULL;

    enum job_state state = STATES_UNFAILED & 1U << dependency->outcome ? JOB_UNNEEDED : JOB_SKIPPED;

    forget(dependency);
    if (error) {
        graph->hooks->skipped(graph->data, job, state, error);
        graph_note_end(graph, job);
    } else {
        graph->hooks->unblocked(graph->data, job);
    }
}

static void outcomes_stored(struct write *barrier, const char *failure UNUSED)
{
    struct graph *graph = CONTAINER_OF(barrier, struct graph, barrier);
    graph->busy = false;
    graph_carry_out(graph);
}

void graph_carry_out(struct graph *graph)
{
    if (graph->busy)
        return;
    for (int i = 0; !LIST_EMPTY(&graph->outcomes) && i < OUTCOMES_PER_COMMIT; i++)
        carry_out(graph, LIST_FIRST(&graph->outcomes));
    graph->busy = !LIST_EMPTY(&graph->outcomes);
    if (graph->busy)
        store_write(graph->store, &graph->barrier, 0, NULL, outcomes_stored);
}

bool graph_has_outcomes(const struct graph *graph)
{
    return !LIST_EMPTY(&graph->outcomes) || gates_are_moving(graph->gates);
}

void graph_tick(struct graph *graph)
{
    gates_tick(graph->gates);
}
