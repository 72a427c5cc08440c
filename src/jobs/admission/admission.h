/* The ways in: new jobs, edits, retries and batches' hooks. Only the event loop calls this. */
#pragma once

#include "jobs/registry/job.h"
#include "jobs/revision.h"
#include "store/items.h"

struct jobs;
struct loop;

enum submit_result {
    SUBMIT_REFUSED,
    SUBMIT_BLOCKED,   /* until there is room, which may never be; it can be withdrawn */
    SUBMIT_ASKING,    /* until a lookup is answered; it cannot */
    SUBMIT_DUPLICATE, /* `id` may have its key; see submission_disown() */
    SUBMIT_KEPT,      /* its item keeps the job of the `verdict` */
    SUBMIT_STORING,
    SUBMIT_CHECKED, /* it was a dry run */
};

/* The submitter owns it, and keeps it until it is refused, withdrawn or `stored`. */
struct submission {
    const struct caller *caller;
    struct spec spec;
    struct item item;
    bool dry_run;   /* it is only checked, as far as that takes neither the store nor the queue */
    int64_t others; /* a dry run stands for so many more jobs like it */
    /* Call admission_submit() again, or drop it. */
    void (*unblocked)(struct submission *submission);
    /* The job is on disk, unless there is a refusal. */
    void (*stored)(struct submission *submission);

    struct refusal refusal;
    int64_t id;
    enum job_state state;
    int64_t evicted; /* the job that had to make room, or 0 */
    bool duplicate_of_unique;
    struct verdict verdict; /* if its item is resumed */

    /* The rest is this module's. */
    TAILQ_ENTRY(submission) link; /* among those that are blocked, or that wait for a lookup */
    struct claim *claims[2];      /* of its `key` and its `unique` */
    struct judgement *judgement;  /* while the store is asked about its item */
    struct admission *blocked_in;
};

int admission_new(struct jobs *jobs, struct loop *loop, struct admission **result);
void admission_load(struct admission *admission, struct db *db);

/* Asks the store about its keys and its item, ahead of its turn. Call once its spec is whole. */
void admission_prepare(struct admission *admission, struct submission *submission);
/* Decides now, and reserves the job's worker or its place in the queue while the store commits. */
enum submit_result admission_submit(struct admission *admission, struct submission *submission);
/* Call when there may be room. */
void admission_unblock(struct admission *admission);
/* The duplicate has turned out to be gone, or finished where it had to be unfinished. */
void submission_disown(struct submission *submission);
/* Withdraws it if it is blocked, and frees what it holds. */
void submission_free(struct submission *submission);
/* Submitters of later ids have not had their replies. */
int64_t admission_last_answered(const struct admission *admission);

/* Replaces the fields that `changes` has, in sorted matches. Of a running job, only the timeout can
 * be. */
void admission_edit(struct admission *admission, struct revision *revision,
                    const struct caller *caller, const struct matches *matches,
                    struct spec *changes);
/* Runs finished jobs again, and with them those that were skipped because of them. */
void admission_retry(struct admission *admission, struct revision *revision,
                     const struct caller *caller, struct matches *matches, struct spec *changes);

/* The hooks among the job fields run once no job with the label is unfinished, and `submitter` has
 * said that the batch is complete or has gone. */
void admission_hook_batch(struct admission *admission, struct revision *revision,
                          const struct caller *caller, const void *submitter, const char *label,
                          json_t *request);
void admission_complete_batch(struct admission *admission, uid_t uid, const char *text);
void admission_submitter_gone(struct admission *admission, const void *submitter);
/* Stores the hooks of each batch that has ended. */
void admission_check_batches(struct admission *admission);

/* `is_new` if the uid has a name that the daemon did not know it by. */
typedef void vetted_hook(void *data, bool is_new);
/* Whether a new connection may be served at once. If not, the hook is called when all of that
 * user's may. */
bool admission_vet(struct admission *admission, const struct caller *caller, vetted_hook *vetted,
                   void *data);
