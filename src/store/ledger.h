/*
 * The ledger: what attempts have reserved and used, by user, pool and hour. Deleting jobs does not
 * touch it.
 *
 * An account is one user in one pool. Its row for an hour holds running totals, up to the end of
 * that hour. So a period of any length is the difference of two rows.
 */
#pragma once

#include "store/store.h"
#include "wire/refusal.h"

enum ledger_sum {
    /* These two count in the hour of the start. The rest are spread evenly over the run. */
    SUM_JOBS, /* first attempts */
    SUM_ATTEMPTS,
    SUM_RUN,
    SUM_CPU,
    SUM_CPU_USED,
    SUM_CPU_UNUSED, /* of what was reserved, where the use is known */
    SUM_MEMORY,
    SUM_MEMORY_USED, /* at the attempt's peak */
    SUM_MEMORY_UNUSED,
    SUM_GPU,
    SUM_GPU_USED,
    SUM_GPU_UNUSED,
    SUM_COUNT,
};

/* Of the table's columns, and of the members of a row in the protocol. */
extern const char *const ledger_sum_names[SUM_COUNT];

/* For the writer's transaction. The first enters the attempt that the job's row has just ended; the
 * second every ended attempt that the store has. */
void ledger_enter(struct db *db, int64_t id);
void ledger_fill(struct db *db);

/* Start from {0}. */
struct ledger_trim {
    struct write write;
    int64_t hour, trimmed_to;
    bool busy, complete;
};

/* Takes a step, if one is left, in forgetting the hours that ended before then. For the loop. */
void ledger_trim(struct store *store, struct ledger_trim *trim, double before);

enum ledger_key {
    LEDGER_BY_USER = 1,
    LEDGER_BY_POOL = 2,
    LEDGER_BY_PERIOD = 4, /* only alone */
};

enum ledger_held {
    HELD_JOBS,
    HELD_CPUS,
    HELD_MEMORY,
    HELD_GPUS,
    HELD_COUNT
};

struct ledger_row {
    int64_t uid;
    char *user, *pool; /* each is NULL unless it is a key */
    double ended[SUM_COUNT];
    double running[SUM_COUNT]; /* so far */
    double held[HELD_COUNT];   /* by the attempts that are running */
};

/* What a running attempt has used, which only the daemon's memory has. */
struct ledger_measure {
    int64_t id, attempt;
    double cpu_time, memory; /* NAN if not known */
};

struct ledger_query {
    int64_t viewer;   /* whose usage may be read, or ANY_USER */
    const char *user; /* a name or a number, or NULL for all */
    unsigned keys;
    /* Rising times, with a period between each two. An hour is in the period in which it ends. */
    double *bounds;
    size_t period_count;
    bool with_trimmed; /* the only period starts with the account */
    struct ledger_measure *measures;
    size_t measure_count;

    struct refusal refusal;
    struct ledger_row *rows; /* by period, one for each */
    size_t row_count;
    double first_at; /* the start of the first hour that has any usage, or INFINITY */

    void (*done)(struct ledger_query *query);
    struct read read;
};

/* For the loop. `flags` are those of store_read(). */
void ledger_query(struct store *store, struct ledger_query *query, unsigned flags,
                  void (*done)(struct ledger_query *query));
void ledger_query_free(struct ledger_query *query);
