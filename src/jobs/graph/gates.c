#include "jobs/graph/gates.h"

#include <inttypes.h>

#include "store/search.h"

/* After so many, other clients' writes have their turn. */
#define JOBS_PER_COMMIT 256
#define LOOKS_PER_COMMIT 10000

struct gates {
    struct registry *registry;
    struct store *store;
    const struct graph_hooks *hooks;
    void *data;
    LIST_HEAD(, gate) all;
    size_t moving; /* so many are asking the store, or telling their jobs */
};

struct gate {
    LIST_ENTRY(gate) in_all, link; /* the second is among those of its label */
    struct gates *gates;
    size_t references;
    struct job_label *label;
    int64_t last_id;
    bool needs_success;
    struct gate *next; /* another that all its jobs wait for */

    enum {
        GATE_WAITING,
        GATE_OPEN,
        GATE_SHUT
    } state;
    struct label_progress progress, answer;
    bool is_asking;
    bool is_stale; /* the label has changed since the store was asked */
    struct read read;

    int64_t first_job, last_job; /* its jobs have ids between these */
    int64_t told_job;            /* up to this one they have heard of its state */
    struct write barrier;
};

struct gates *gates_new(struct registry *registry, struct store *store,
                        const struct graph_hooks *hooks, void *data)
{
    return CLONE((struct gates){registry, store, hooks, .data = data});
}

static void gate_put(struct gate *gate)
{
    for (struct gate *next; gate && --gate->references == 0; gate = next) {
        next = gate->next;
        LIST_REMOVE(gate, in_all);
        LIST_REMOVE(gate, link);
        label_put(gate->gates->registry, gate->label);
        free(gate);
    }
}

static void tell(const struct gate *gate, struct job *job)
{
    const struct gates *gates = gate->gates;
    struct match failure = gate->progress.failure;

    if (gate->state == GATE_OPEN || phase_is_running(job->phase))
        gates->hooks->unblocked(gates->data, job);
    else
        gates->hooks->skipped(
            gates->data, job, failure.state == JOB_UNNEEDED ? JOB_UNNEEDED : JOB_SKIPPED,
            xasprintf("it depends on job %" PRId64 ", which %s%s", failure.id,
                      gate->progress.is_replaced ? "was replaced" : "ended as ",
                      gate->progress.is_replaced ? "" : job_state_names[failure.state]));
}

static bool waits_at(const struct job *job, const struct gate *gate)
{
    const struct gate *own = job->gate;

    while (own && own != gate)
        own = own->next;
    return own;
}

static void tell_some(struct write *barrier, const char *failure UNUSED)
{
    struct gate *gate = CONTAINER_OF(barrier, struct gate, barrier);
    struct gates *gates = gate->gates;
    struct job *job;

    for (size_t told = 0, looks = 0; (job = registry_find_after(gates->registry, gate->told_job)) &&
                                     job->task.id <= gate->last_job;
         looks++) {
        if (told == JOBS_PER_COMMIT || looks == LOOKS_PER_COMMIT) {
            store_write(gates->store, barrier, 0, NULL, tell_some);
            return;
        }
        gate->told_job = job->task.id;
        if (waits_at(job, gate) && ++told)
            tell(gate, job);
    }
    gates->moving--;
    gate_put(gate);
}

static bool has_failed(const struct gate *gate)
{
    return gate->progress.is_replaced || (gate->needs_success && gate->progress.failure.id);
}

static void settle(struct gate *gate)
{
    gate->state = has_failed(gate) ? GATE_SHUT : GATE_OPEN;
    gate->told_job = gate->first_job - 1;
    gate->references++;
    gate->gates->moving++;
    store_write(gate->gates->store, &gate->barrier, 0, NULL, tell_some);
}

static void read_progress(struct read *read, struct db *db)
{
    struct gate *gate = CONTAINER_OF(read, struct gate, read);

    gate->answer = search_label(db, gate->label->user->uid, gate->label->text, gate->last_id);
}

static void ask(struct gate *gate);

static bool awaits_no_job(const struct gate *gate)
{
    const struct job *awaited =
        registry_find(gate->gates->registry, gate->progress.last_unfinished);

    return !awaited || awaited->phase >= PHASE_FINISHED;
}

static void answered(struct read *read, const char *failure)
{
    struct gate *gate = CONTAINER_OF(read, struct gate, read);

    gate->is_asking = false;
    gate->gates->moving--;
    gate->progress = failure ? (struct label_progress){0} : gate->answer;
    if (!failure && gate->references > 1) {
        if (!gate->is_stale && (has_failed(gate) || !gate->progress.last_unfinished))
            settle(gate);
        else if (gate->is_stale || awaits_no_job(gate))
            ask(gate);
    }
    gate_put(gate);
}

static void ask(struct gate *gate)
{
    gate->is_stale = gate->is_asking;
    if (gate->is_asking)
        return;
    gate->is_asking = true;
    gate->gates->moving++;
    gate->references++;
    store_read(gate->gates->store, &gate->read, READ_SLOW | READ_FRESH | READ_SNAPSHOT,
               read_progress, answered);
}

/* A gate that is shut takes no more jobs, since it may have told all that it had. */
void gates_add(struct gates *gates, struct job *job, const struct dependency_row *row)
{
    struct job_label *label = label_get(gates->registry, job_template(job)->user->uid, row->label);
    bool needs_success = row->accepted != STATES_FINISHED;
    struct gate *gate;

    LIST_FOREACH(gate, &label->gates, link)
        if (gate->last_id == row->parent && gate->needs_success == needs_success &&
            gate->next == job->gate &&
            (gate->state == GATE_WAITING || (gate->state == GATE_OPEN && !gate->is_stale)))
            break;
    if (gate) {
        label_put(gates->registry, label);
        gate_put(job->gate);
    } else {
        gate = CLONE((struct gate){.gates = gates,
                                   .label = label,
                                   .last_id = row->parent,
                                   .needs_success = needs_success,
                                   .next = job->gate,
                                   .first_job = INT64_MAX});
        LIST_INSERT_HEAD(&gates->all, gate, in_all);
        LIST_INSERT_HEAD(&label->gates, gate, link);
        ask(gate);
    }
    gate->references++;
    gate->first_job = MIN(gate->first_job, job->task.id);
    gate->last_job = MAX(gate->last_job, job->task.id);
    job->gate = gate;
}

void gates_remove(struct job *job)
{
    gate_put(TAKE(job->gate));
}

void gates_note_end(const struct job *job)
{
    const struct job_template *template = job_template(job);
    struct gate *gate;

    for (size_t i = 0; i < template->label_count; i++)
        LIST_FOREACH(gate, &template_label(template, i)->gates, link)
            if (gate->state == GATE_WAITING && job->task.id <= gate->last_id &&
                (job->task.id == gate->progress.last_unfinished ||
                 (gate->needs_success && job->final_state != JOB_SUCCEEDED)))
                ask(gate);
}

void gates_note_change(const struct job *job)
{
    const struct job_template *template = job_template(job);
    struct gate *gate;

    for (size_t i = 0; i < template->label_count; i++)
        LIST_FOREACH(gate, &template_label(template, i)->gates, link) {
            if (job->task.id > gate->last_id)
                continue;
            if (gate->state == GATE_WAITING)
                ask(gate);
            else
                gate->is_stale = true;
        }
}

void gates_tick(struct gates *gates)
{
    struct gate *gate;

    LIST_FOREACH(gate, &gates->all, in_all)
        if (gate->state == GATE_WAITING && !gate->is_asking && awaits_no_job(gate))
            ask(gate);
}

bool gates_are_moving(const struct gates *gates)
{
    return gates->moving > 0;
}

const char *gates_awaited(const struct job *job, int64_t *parent)
{
    const struct gate *gate = job->gate;

    while (gate && gate->state == GATE_OPEN)
        gate = gate->next;
    *parent = gate ? gate->progress.last_unfinished : 0;
    return gate ? gate->label->text : NULL;
}
