/* Every change to a stored job. For the writer's thread, inside its transaction. */
#pragma once

#include "store/rows.h"
#include "store/store.h"
#include "wire/output.h"
#include "wire/spec.h"

/* What changes while a job is unfinished. */
struct progress {
    enum job_state state;
    enum hold held;
    enum interrupt_cause interruption;
    double queued_at;
    double started_at; /* NAN to keep what is stored */
    char *holding;     /* JSON; NULL to keep what is stored */
};

/* How an attempt ended, or why none was made. What is not known is NAN or -1. */
struct outcome {
    enum job_state state;
    bool ran;
    double started_at;
    double finished_at;
    int exit_code;
    int signal;
    double cpu_user;
    double cpu_system;
    int64_t max_rss;
    int64_t bytes[STREAM_COUNT];
    char *files[STREAM_COUNT]; /* JSON: the job's own file for each stream, or NULL */
    int64_t kept_beyond_bytes; /* with such files: what the state directory holds, less `bytes` */
    int leftovers;
    int64_t peak_memory; /* these two are 0 if there is none */
    int64_t memory_limit;
    bool out_of_memory;
    bool truncated;
    bool is_final;      /* its handler has said that a retry is of no use */
    bool was_cut_off;   /* it is lost, because the machine went down */
    bool handler_stays; /* for the next job */
    char *error;
    char *result;     /* JSON */
    bool answer_file; /* one of the two came from a file, to be deleted once they are stored */
};

/* An outcome of which only this much is known. Takes the error, which may be NULL. */
struct outcome outcome_plain(enum job_state state, char *error);
void outcome_free(struct outcome *outcome);

struct item;

struct new_job {
    int64_t id;
    uint32_t uid;
    uint32_t gid;
    enum job_state state;
    double submitted_at;
    double due_at;
    const struct spec *spec;
    int64_t template;        /* the id of the first job that was stored with its template, or 0 */
    const struct item *item; /* or NULL */
};

void change_insert(struct db *db, const struct new_job *job);
/* Replaces the fields that the spec has. A queued job that gets dependencies waits again. */
void change_edit(struct db *db, int64_t id, uint32_t uid, const struct spec *spec, double due_at);
/* Brings it up to date, after an edit. */
void change_digest(struct db *db, int64_t id);
void change_progress(struct db *db, int64_t id, const struct progress *progress);
/* Gives false if the job had finished already. */
bool change_finish(struct db *db, int64_t id, const struct outcome *outcome);

/* How a job's next attempt begins. */
struct reopening {
    double due_at;
    uint32_t retried;
    double memory_floor; /* 0 unless it is to have more */
    double queued_at;    /* NAN unless it keeps its place in the queue */
    bool requeued, preempted;
    bool ends_expedite;
};

/* Makes a finished job wait again. If it ran, that attempt is filed and the next one begins. */
void change_reopen(struct db *db, int64_t id, const struct reopening *how);
/* The same for a job that had ended for good. The jobs that were waiting for it keep that end. */
void change_retry(struct db *db, int64_t id, double due_at, bool by_admin);
/* Makes a hook an ordinary job. */
void change_end_hook(struct db *db, int64_t id);
/* Notes that someone other than its owner did something to the job. */
void change_act(struct db *db, int64_t id, uint32_t actor, const char *act);
/* Acts only on a finished job, and tells whether it was one. Unless `keep_finished` is NAN, the job
 * expires: it is counted under its labels, or keeps its record for its key or its batch.
 */
bool change_delete(struct db *db, const struct directories *directories, int64_t id,
                   double keep_finished);
/* Of an unfinished job, it deletes the earlier attempts' output. */
void change_delete_output(struct db *db, const struct directories *directories, int64_t id);
/* Forgets what no job can name or need any more: deleted jobs, undone ends and batches' hooks. */
void change_forget_unused(struct db *db);
/* Gives some unused pages back to the disk if there are many, and tells whether more are left. */
bool change_shrink(struct db *db, bool begun);

/* For an attempt whose start the store may have missed. */
void change_queue_holding(struct store *store, int64_t id, const char *holding);

/* A new daemon's first write. Jobs that clients were following are spared until then. */
void change_start(struct db *db, const char *boot_id, int64_t last_id, double spared_until);

/* These are for the loop, which does not wait for them. */
void change_queue_act(struct store *store, int64_t id, uint32_t actor, const char *act);
void change_queue_held(struct store *store, int64_t id, enum hold held);
void change_queue_progress(struct store *store, int64_t id, const char *json);
/* A job that has many already keeps no more. */
void change_queue_step(struct store *store, int64_t id, int64_t number, const char *json);
void change_queue_frozen(struct store *store, int64_t id, bool frozen);
/* `busy` is in percent, or NAN; `memory` may be -1. */
void change_queue_gpu_load(struct store *store, int64_t id, double busy, int64_t memory);
