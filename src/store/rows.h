/* Stored jobs, read back as specs: to be scheduled after a restart, a retry or an edit, or
 * launched. */
#pragma once

#include "store/db.h"
#include "wire/spec.h"

struct store;

/* The store holds the numbers of these two. */
enum hold {
    NOT_HELD,
    HELD,
    HELD_BY_ADMIN, /* its owner cannot release it */
};

/* Why a running job has been told to end. */
enum interrupt_cause {
    NOT_INTERRUPTED,
    TO_CANCEL,
    TO_REQUEUE,
    TO_PREEMPT,
    TO_DRAIN,
};

struct job_row {
    int64_t id;
    uint32_t uid;
    enum job_state state;
    uint32_t attempt;
    uint32_t retried;
    double due_at; /* these two are NAN when there is none */
    double queued_at;
    double started_at; /* of this attempt, or NAN */
    double memory_floor;
    bool due_by_wall_clock;
    enum hold held;
    enum interrupt_cause interruption;
    bool ran;         /* this attempt has started */
    bool has_expired; /* retention has left only its record */
    uint64_t by_presence;
    struct spec spec; /* the fields that are FOR_SCHEDULING or BY_PRESENCE */
};

/* One job's dependency on another; or on all of its user's that have a label, up to `parent`. */
struct dependency_row {
    int64_t job;
    int64_t parent;
    enum job_state parent_state;
    unsigned accepted; /* a bit for each state in which the parent may end */
    char *label;       /* or NULL */
};

struct rows {
    struct job_row *jobs; /* by id */
    size_t job_count;
    struct dependency_row *dependencies; /* but for those that are met */
    size_t dependency_count;
};

#define AUTO_ROWS __attribute__((cleanup(rows_free)))

/* With the fields FOR_ADMISSION too. Gives false if there is no such job. Either way the caller
 * frees the row's spec. */
bool row_read(struct db *db, int64_t id, struct job_row *row);
/* Adds the job and its dependencies. */
void rows_add_job(struct db *db, int64_t id, struct rows *rows);
/*
 * Adds the dependencies that the spec would give job `id`. Gives the first that it may not have,
 * being missing, not `uid`'s or not older; or 0.
 */
int64_t rows_add_new_dependencies(struct db *db, int64_t id, uint32_t uid, const struct spec *spec,
                                  struct rows *rows);
/* Adds its dependencies on the unfinished jobs that its item had before, so that no two overlap. */
void rows_add_predecessors(struct db *db, int64_t id, struct rows *rows);
/* Shows `take` each unfinished job, oldest first, and adds only their dependencies to the rows.
 * Gives false at a row that only a damaged store can have. */
bool rows_walk_unfinished(struct db *db, void (*take)(void *data, const struct job_row *row),
                          void *data, struct rows *rows);
void rows_free(struct rows *rows);

struct launch {
    uint32_t uid;
    uint32_t gid;
    struct spec spec; /* the fields that are FOR_LAUNCH */
};

/* For a worker's thread. Gives -ENOENT if there is no such job. The caller frees the spec. */
int store_read_launch(struct store *store, int64_t id, struct launch *launch, char **why);
/* The same for any thread; the second has the fields FOR_HOOKS. They give false if there is no such
 * job. */
bool launch_read(struct db *db, int64_t id, struct launch *launch);
bool launch_read_for_hooks(struct db *db, int64_t id, struct launch *launch);
