/* Every change to a stored job. For the writer's thread, inside its transaction. */
#pragma once

#include "store/rows.h"
#include "store/spec.h"
#include "store/store.h"
#include "wire/output.h"

/* What changes while a job is unfinished. */
struct progress {
    enum job_state state;
    bool held;
    bool cancelling;
    double queued_at;
    double started_at; /* NAN to keep what is stored */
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
    bool truncated;
    char *error;
    char *result;     /* JSON */
    bool answer_file; /* one of the two came from a file, to be deleted once they are stored */
};

/* An outcome of which only this much is known. Takes the error, which may be NULL. */
struct outcome outcome_plain(enum job_state state, char *error);
void outcome_free(struct outcome *outcome);

struct new_job {
    int64_t id;
    uint32_t uid;
    uint32_t gid;
    enum job_state state;
    double submitted_at;
    double due_at;
    const struct spec *spec;
};

/* The first job that the spec depends on that is not `uid`'s, or not older than `id`; or 0. */
int64_t change_bad_parent(struct db *db, const struct spec *spec, uint32_t uid, int64_t id);
int64_t change_stored_input(struct db *db, uint32_t uid);

void change_insert(struct db *db, const struct new_job *job);
/* Replaces the fields that the spec has. */
void change_edit(struct db *db, const struct job_row *job, const struct spec *spec, double due_at);
void change_progress(struct db *db, int64_t id, const struct progress *progress);
void change_finish(struct db *db, int64_t id, const struct outcome *outcome);
/* Makes a finished job wait again. If it ran, that attempt is filed and the next one begins. */
void change_reopen(struct db *db, int64_t id, uint32_t retried, double due_at);
/* Reopens the jobs that were skipped because of this one, and adds their ids. */
void change_reopen_skipped(struct db *db, int64_t id, int64_t **ids, size_t *count);

/* These two act only on a finished job, and tell whether it was one. */
bool change_delete(struct db *db, const struct directories *directories, int64_t id);
bool change_delete_output(struct db *db, const struct directories *directories, int64_t id);

void change_pool(struct db *db, const char *name, bool paused, const char *settings);
void change_boot(struct db *db, const char *boot_id);
