/* The part of stored jobs that scheduling needs, read back after a restart, a retry or an edit. */
#pragma once

#include "store/db.h"
#include "wire/state.h"

struct job_row {
    int64_t id;
    uint32_t uid;
    enum job_state state;
    uint32_t attempt;
    uint32_t retries;
    uint32_t retried;
    int32_t priority;
    double retry_delay; /* these three are NAN when there is none */
    double due_at;
    double queued_at;
    bool due_by_wall_clock;
    bool held;
    bool cancelling;
    bool is_payload;
    bool ran; /* this attempt has started */
    char pool[33];
};

/* One job's dependency on another. */
struct need_row {
    int64_t job;
    int64_t parent;
    enum job_state parent_state;
    bool strict; /* the parent must succeed, and not only finish */
};

struct rows {
    struct job_row *jobs; /* by id */
    size_t job_count;
    struct need_row *needs;
    size_t need_count;
};

#define AUTO_ROWS __attribute__((cleanup(rows_free)))

/* Gives false if there is no such job. */
bool row_read(struct db *db, int64_t id, struct job_row *row);
/* These add to the rows. */
void rows_add_job(struct db *db, int64_t id, struct rows *rows);
void rows_add_needs(struct db *db, int64_t id, struct rows *rows);
void rows_add_unfinished(struct db *db, struct rows *rows);
void rows_free(struct rows *rows);
