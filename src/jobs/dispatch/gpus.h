/* The machine's GPUs: which there are, whose programs are on them, and when a job may have one. For
 * the event loop. */
#pragma once

#include "config/config.h"
#include "gpu/smi.h"
#include "loop/thread.h"
#include "sched/budget.h"

struct dispatch;
struct job_worker;

struct gpus {
    struct dispatch *dispatch;
    void (*on_read)(struct dispatch *dispatch);
    struct cards from_proc, from_smi; /* the last that each has listed */
    struct cards cards;               /* those of the budget */
    struct gpu_sizes sizes;
    char *failure; /* why nvidia-smi does not serve, or NULL */
    double read_at;
    bool is_doubted;  /* a job with GPUs has failed since the last reading began */
    bool reads_doubt; /* that was so for the reading in hand */
    bool is_asked_about;
    bool is_reading, is_slow, has_no_smi;
    struct deferred *timer, *patience;

    struct placement in_use;                   /* by jobs, at any time during this reading */
    struct gpu_program outsiders[DEVICES_MAX]; /* what has taken the device; its pid is -1 if it has
                                                  none, else 0 */

    struct thread *thread; /* the rest is this thread's, during a reading */
    struct chore chore;
    struct cards proc, known;
    struct smi smi;
};

/* gpu_load.c */
void gpu_load_begin(struct dispatch *dispatch);
void gpu_load_note_use(const struct job_worker *worker);
void gpu_load_take(struct dispatch *dispatch);
/* Whether any that it holds is in use outside the queue, or has gone. */
bool gpus_are_taken(const struct job_worker *worker);
void gpus_note_failure(struct job_worker *worker);

/* gpus.c */
/* Sets the whole budget, and the users' caps. */
void gpus_configure(struct dispatch *dispatch);
int gpus_start(struct dispatch *dispatch, void (*on_read)(struct dispatch *dispatch));
const char *gpus_source(const struct gpus *gpus);
/* Whether it may use the GPUs that it holds. If not, `on_read` follows. */
bool gpus_cleared(struct job_worker *worker);
