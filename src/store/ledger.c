#include "store/ledger.h"

#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "store/filter.h"

#define HOUR 3600.0
/* The hour of the row that holds the totals of an account's trimmed hours. */
#define TRIMMED_HOUR (-1)
#define LAST_HOUR INT32_MAX
/* A longer attempt, as after a step of the clock, is spread over only its last hours. */
#define SPREAD_HOURS_MAX 10000
#define TRIM_ROWS_PER_STEP 20000

/* Every statement on one account takes these as its first two values. */
#define OF_ACCOUNT " WHERE uid = ?1 AND pool = ?2"
#define ACCOUNT_VALUES(account) SQL_INT((account)->uid), SQL_TEXT((account)->pool)

#define SELECT_ATTEMPTS                                                                            \
    "SELECT uid, pool, attempt, started_at, finished_at, cpu_user + ifnull(cpu_system, 0),"        \
    " ifnull(peak_memory, max_rss), json_extract(holding, '$.granted.cpus'),"                      \
    " json_extract(holding, '$.granted.memory'), json_extract(holding, '$.granted.gpus'),"         \
    " id, gpu_busy_mean / 100 FROM jobs WHERE started_at IS NOT NULL"

const char *const ledger_sum_names[SUM_COUNT] = {
    [SUM_JOBS] = "jobs",
    [SUM_ATTEMPTS] = "attempts",
    [SUM_RUN] = "run_seconds",
    [SUM_CPU] = "cpu_seconds",
    [SUM_CPU_USED] = "cpu_seconds_used",
    [SUM_CPU_UNUSED] = "cpu_seconds_unused",
    [SUM_MEMORY] = "memory_byte_seconds",
    [SUM_MEMORY_USED] = "memory_byte_seconds_used",
    [SUM_MEMORY_UNUSED] = "memory_byte_seconds_unused",
    [SUM_GPU] = "gpu_seconds",
    [SUM_GPU_USED] = "gpu_seconds_used",
    [SUM_GPU_UNUSED] = "gpu_seconds_unused",
};

struct account {
    int64_t uid;
    char pool[64];
};

struct attempt {
    struct account account;
    int64_t number;
    double started_at, finished_at;
    double cpu_seconds, peak_memory; /* NAN if not known */
    double held[HELD_COUNT];
    double gpu_load; /* from 0 to 1, or NAN */
};

static int64_t hour_of(double time)
{
    return (int64_t)fmin(fmax(time / HOUR, 0), LAST_HOUR);
}

static struct account read_account(sqlite3_stmt *row)
{
    struct account account = {.uid = sqlite3_column_int64(row, 0)};
    strncpy(account.pool, db_text(row, 1), sizeof(account.pool) - 1);
    return account;
}

/* Start from uid -1. */
static bool next_account(struct db *db, struct account *account)
{
    struct account before = *account;
    bool found = false;

    FOR_EACH_ROW(row, db,
                 "SELECT uid, pool FROM ledger WHERE (uid, pool, hour) > (?, ?, 1 << 62)"
                 " ORDER BY uid, pool, hour LIMIT 1",
                 ACCOUNT_VALUES(&before)) {
        *account = read_account(row);
        found = true;
    }
    return found;
}

static struct attempt read_attempt(sqlite3_stmt *row)
{
    return (struct attempt){
        read_account(row),
        sqlite3_column_int64(row, 2),
        db_real(row, 3),
        db_real(row, 4),
        db_real(row, 5),
        db_real(row, 6),
        {1, sqlite3_column_double(row, 7), sqlite3_column_double(row, 8),
         sqlite3_column_double(row, 9)},
        db_real(row, 11),
    };
}

/* What the attempt had come to when that hour began. fmax() makes 0 of what is not known. */
static void attempt_totals(const struct attempt *attempt, int64_t hour, double totals[SUM_COUNT])
{
    bool started = hour > hour_of(attempt->started_at);
    double whole = fmax(attempt->finished_at - attempt->started_at, 0);
    double run = fmin(fmax((double)hour * HOUR - attempt->started_at, 0), whole);
    double cpu_used = attempt->cpu_seconds * (whole > 0 ? run / whole : started);

    totals[SUM_JOBS] = started && attempt->number == 1;
    totals[SUM_ATTEMPTS] = started;
    totals[SUM_RUN] = run;
    totals[SUM_CPU] = run * attempt->held[HELD_CPUS];
    totals[SUM_CPU_USED] = fmax(cpu_used, 0);
    totals[SUM_CPU_UNUSED] = fmax(totals[SUM_CPU] - cpu_used, 0);
    totals[SUM_MEMORY] = run * attempt->held[HELD_MEMORY];
    totals[SUM_MEMORY_USED] = fmax(run * attempt->peak_memory, 0);
    totals[SUM_MEMORY_UNUSED] = fmax(totals[SUM_MEMORY] - run * attempt->peak_memory, 0);
    totals[SUM_GPU] = run * attempt->held[HELD_GPUS];
    totals[SUM_GPU_USED] = fmax(totals[SUM_GPU] * attempt->gpu_load, 0);
    totals[SUM_GPU_UNUSED] = fmax(totals[SUM_GPU] * (1 - attempt->gpu_load), 0);
}

/* An account's first row starts from zero, and every other from the row before. */
static void write_open_hour(struct buffer *sql)
{
    buffer_add_text(sql, "INSERT OR IGNORE INTO ledger SELECT ?1, ?2, ?3");
    for (enum ledger_sum sum = 0; sum < SUM_COUNT; sum++)
        buffer_printf(sql, ", total(%s)", ledger_sum_names[sum]);
    buffer_add_text(sql, " FROM (SELECT * FROM ledger" OF_ACCOUNT
                         " AND hour < ?3 ORDER BY hour DESC LIMIT 1)");
}

/* Changes nothing unless the first of the hours has a row. */
static void write_add(struct buffer *sql)
{
    for (enum ledger_sum sum = 0; sum < SUM_COUNT; sum++)
        buffer_printf(sql, "%s %s = %s + ?%d", sum ? "," : "UPDATE OR FAIL ledger SET",
                      ledger_sum_names[sum], ledger_sum_names[sum], sum + 5);
    buffer_add_text(sql,
                    OF_ACCOUNT " AND hour BETWEEN ?3 AND ?4"
                               " AND EXISTS (SELECT 1 FROM ledger" OF_ACCOUNT " AND hour = ?3)");
}

/* To the rows from `hour` to `through`. */
static void add_totals(struct db *db, const struct account *account, int64_t hour, int64_t through,
                       const double totals[SUM_COUNT])
{
    struct bound values[4 + SUM_COUNT + 1] = {ACCOUNT_VALUES(account), SQL_INT(hour),
                                              SQL_INT(through)};

    for (enum ledger_sum sum = 0; sum < SUM_COUNT; sum++)
        values[4 + sum] = SQL_REAL(totals[sum]);
    db_finish(db, db_prepare_written(db, write_add, values));
    if (sqlite3_changes(db_handle(db)) > 0)
        return;
    db_finish(db, db_prepare_written(db, write_open_hour, values));
    db_finish(db, db_prepare_written(db, write_add, values));
}

/* The attempts of a commit mostly have one account and one hour, and are then added as one. */
struct gathered {
    struct account account;
    int64_t hour;
    double totals[SUM_COUNT];
};

static void add_gathered(struct db *db, const void *data)
{
    const struct gathered *sums = data;
    add_totals(db, &sums->account, sums->hour, LAST_HOUR, sums->totals);
}

static void gather(struct db *db, const struct attempt *attempt, int64_t hour)
{
    struct buffer *kept = &db_postponed(db)->data;
    struct gathered *sums = (void *)kept->data, own = {attempt->account, hour, {0}};

    attempt_totals(attempt, hour + 1, own.totals);
    if (kept->size == 0 || memcmp(sums, &own, offsetof(struct gathered, totals)) != 0) {
        db_catch_up(db);
        db_postponed(db)->write = add_gathered;
        buffer_add(kept, &own, sizeof(own));
        return;
    }
    for (enum ledger_sum sum = 0; sum < SUM_COUNT; sum++)
        sums->totals[sum] += own.totals[sum];
}

/* The latest hour goes first, so that a new row is never copied from one that has the attempt. */
static void enter(struct db *db, const struct attempt *attempt)
{
    int64_t last = hour_of(fmax(attempt->started_at, attempt->finished_at));
    int64_t first = MAX(hour_of(attempt->started_at), last - SPREAD_HOURS_MAX);
    double totals[SUM_COUNT];

    gather(db, attempt, last);
    for (int64_t hour = last - 1; hour >= first; hour--) {
        db_catch_up(db);
        attempt_totals(attempt, hour + 1, totals);
        add_totals(db, &attempt->account, hour, hour, totals);
    }
}

void ledger_enter(struct db *db, int64_t id)
{
    FOR_EACH_ROW(row, db, SELECT_ATTEMPTS " AND id = ? AND state" FINISHED, SQL_INT(id)) {
        struct attempt attempt = read_attempt(row);
        enter(db, &attempt);
    }
}

static double number_or_nan(const json_t *record, const char *key)
{
    return json_get(record, key) ? json_get_number(record, key) : NAN;
}

/* Jansson reads the record, because its result may be nested too deeply for SQLite. */
static void enter_record(struct db *db, struct account account, const char *text)
{
    AUTO_JSON json_t *record = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *granted = json_get(record, "granted");
    struct attempt attempt = {
        account,
        (int64_t)json_get_number(record, "attempt"),
        number_or_nan(record, "started_at"),
        number_or_nan(record, "finished_at"),
        number_or_nan(record, "cpu_user") + json_get_number(record, "cpu_system"),
        number_or_nan(record, json_get(record, "peak_memory") ? "peak_memory" : "max_rss"),
        {1, json_get_number(granted, "cpus"), json_get_number(granted, "memory"),
         json_get_number(granted, "gpus")},
        NAN,
    };

    if (!isnan(attempt.started_at))
        enter(db, &attempt);
}

/* The oldest go first, so that few later hours have to be added to. */
void ledger_fill(struct db *db)
{
    FOR_EACH_ROW(job, db,
                 "SELECT uid, pool, id FROM jobs WHERE attempt > 1 OR started_at IS NOT NULL"
                 " ORDER BY id") {
        int64_t id = sqlite3_column_int64(job, 2);
        FOR_EACH_ROW(row, db, "SELECT record FROM attempts WHERE job = ?", SQL_INT(id))
            enter_record(db, read_account(job), db_text(row, 0));
        ledger_enter(db, id);
    }
}

/* Gives the number of rows that it deleted. */
static int trim_account(struct db *db, const struct account *account, int64_t before)
{
    int64_t last =
        db_run(db, "SELECT ifnull(max(hour), -1) FROM ledger" OF_ACCOUNT " AND hour < ?3",
               ACCOUNT_VALUES(account), SQL_INT(before));
    if (last == TRIMMED_HOUR)
        return 0;

    bool is_used = db_run(db, "SELECT 1 FROM ledger" OF_ACCOUNT " AND hour > ?3 LIMIT 1",
                          ACCOUNT_VALUES(account), SQL_INT(last));
    db_run(db, "DELETE FROM ledger" OF_ACCOUNT " AND hour < ?3", ACCOUNT_VALUES(account),
           SQL_INT(is_used ? last : before));
    int deleted = sqlite3_changes(db_handle(db));
    db_run(db, "UPDATE ledger SET hour = ?4" OF_ACCOUNT " AND hour = ?3", ACCOUNT_VALUES(account),
           SQL_INT(last), SQL_INT(TRIMMED_HOUR));
    return deleted;
}

static void apply_trim(struct write *write, struct db *db)
{
    struct ledger_trim *trim = CONTAINER_OF(write, struct ledger_trim, write);
    struct account account = {.uid = -1};
    int deleted = 0;

    while (deleted < TRIM_ROWS_PER_STEP && next_account(db, &account))
        deleted += trim_account(db, &account, trim->hour);
    trim->complete = deleted < TRIM_ROWS_PER_STEP;
}

static void trim_stored(struct write *write, const char *failure)
{
    struct ledger_trim *trim = CONTAINER_OF(write, struct ledger_trim, write);

    trim->busy = false;
    if (!failure && trim->complete)
        trim->trimmed_to = trim->hour;
}

void ledger_trim(struct store *store, struct ledger_trim *trim, double before)
{
    if (trim->busy || trim->trimmed_to == hour_of(before) || store_trouble(store))
        return;
    trim->busy = true;
    trim->hour = hour_of(before);
    store_write(store, &trim->write, WRITE_LAZY | WRITE_REFUSABLE, apply_trim, trim_stored);
}

/* The account's totals when that hour began. Gives the hour of the row that had them. */
static int64_t read_totals(struct db *db, const struct account *account, int64_t hour,
                           double totals[SUM_COUNT])
{
    int64_t found = TRIMMED_HOUR;

    memset(totals, 0, SUM_COUNT * sizeof(*totals));
    FOR_EACH_ROW(row, db,
                 "SELECT * FROM ledger" OF_ACCOUNT " AND hour < ?3 ORDER BY hour DESC LIMIT 1",
                 ACCOUNT_VALUES(account), SQL_INT(hour)) {
        found = sqlite3_column_int64(row, 2);
        for (int sum = 0; sum < SUM_COUNT; sum++)
            totals[sum] = sqlite3_column_double(row, 3 + sum);
    }
    return found;
}

/* Finds or adds. */
static struct ledger_row *row_for(struct ledger_query *query, struct db *db,
                                  const struct account *account, size_t period)
{
    bool by_user = query->keys & LEDGER_BY_USER, by_pool = query->keys & LEDGER_BY_POOL;

    if (query->keys == LEDGER_BY_PERIOD)
        return &query->rows[period];
    for (size_t i = query->row_count; i-- > 0;)
        if ((!by_user || query->rows[i].uid == account->uid) &&
            (!by_pool || strcmp(query->rows[i].pool, account->pool) == 0))
            return &query->rows[i];

    struct ledger_row *row = APPEND(query->rows, query->row_count);
    row->uid = account->uid;
    row->pool = by_pool ? xstrdup(account->pool) : NULL;
    if (by_user)
        FOR_EACH_ROW(name, db, "SELECT ifnull((SELECT name FROM usage WHERE uid = ?1), ?1)",
                     SQL_INT(account->uid))
            explain(&row->user, 0, "%s", db_text(name, 0));
    return row;
}

static void add_difference(double *sums, const double *after, const double *before)
{
    for (enum ledger_sum sum = 0; sum < SUM_COUNT; sum++)
        sums[sum] += after[sum] - before[sum];
}

/* Goes back in time, and reads nothing for a period in which the account has no row. */
static void add_account(struct ledger_query *query, struct db *db, const struct account *account)
{
    double after[SUM_COUNT], before[SUM_COUNT];
    int64_t latest = read_totals(db, account, hour_of(query->bounds[query->period_count]), after);

    for (size_t period = query->period_count; period-- > 0;) {
        int64_t start = query->with_trimmed ? TRIMMED_HOUR : hour_of(query->bounds[period]);
        if (latest < start)
            continue;
        latest = read_totals(db, account, start, before);
        add_difference(row_for(query, db, account, period)->ended, after, before);
        memcpy(after, before, sizeof(after));
    }
    FOR_EACH_ROW(row, db,
                 "SELECT hour FROM ledger" OF_ACCOUNT " AND hour >= 0 ORDER BY hour LIMIT 1",
                 ACCOUNT_VALUES(account))
        query->first_at = fmin(query->first_at, db_real(row, 0) * HOUR);
}

static void add_running(struct ledger_query *query, struct db *db, sqlite3_stmt *job)
{
    struct attempt attempt = read_attempt(job);
    int64_t id = sqlite3_column_int64(job, 10);
    double after[SUM_COUNT], before[SUM_COUNT];

    for (size_t i = 0; i < query->measure_count; i++)
        if (query->measures[i].id == id && query->measures[i].attempt == attempt.number) {
            attempt.cpu_seconds = query->measures[i].cpu_time;
            attempt.peak_memory = query->measures[i].memory;
        }
    attempt.finished_at = fmax(clock_seconds(CLOCK_REALTIME), attempt.started_at);
    query->first_at = fmin(query->first_at, (double)hour_of(attempt.started_at) * HOUR);
    for (size_t period = 0; period < query->period_count; period++) {
        int64_t start = hour_of(query->bounds[period]), end = hour_of(query->bounds[period + 1]);
        if (MAX(start, hour_of(attempt.started_at)) > MIN(end - 1, hour_of(attempt.finished_at)))
            continue;

        struct ledger_row *row = row_for(query, db, &attempt.account, period);
        attempt_totals(&attempt, start, before);
        attempt_totals(&attempt, end, after);
        add_difference(row->running, after, before);
        for (enum ledger_held held = 0; held < HELD_COUNT; held++)
            row->held[held] += attempt.held[held];
    }
}

/* Whose usage is asked for. A viewer who may not see another's is not told whether they exist. */
static bool find_user(struct ledger_query *query, struct db *db, int64_t *uid)
{
    *uid = query->viewer;
    if (!query->user)
        return true;
    *uid = db_run(
        db,
        "SELECT ifnull(min(uid), -1) FROM usage WHERE ?1 IN (name, uid || '') AND ?2 IN (uid, -1)",
        SQL_TEXT(query->user), SQL_INT(query->viewer));
    if (*uid >= 0)
        return true;
    int size = (int)text_prefix_size(query->user, 64);
    return query->viewer == ANY_USER
               ? refuse(&query->refusal, ERROR_NOT_FOUND, "no user \"%.*s\" has submitted a job",
                        size, query->user)
               : refuse(&query->refusal, ERROR_DENIED,
                        "you have no usage as \"%.*s\", and to see others' needs show_jobs = all",
                        size, query->user);
}

static void read_usage(struct read *read, struct db *db)
{
    struct ledger_query *query = CONTAINER_OF(read, struct ledger_query, read);
    int64_t uid;

    if (!find_user(query, db, &uid))
        return;
    while (query->keys == LEDGER_BY_PERIOD && query->row_count < query->period_count)
        APPEND(query->rows, query->row_count)->uid = uid;
    for (struct account account = {.uid = uid};
         next_account(db, &account) && (uid == ANY_USER || uid == account.uid);)
        add_account(query, db, &account);
    FOR_EACH_ROW(row, db, SELECT_ATTEMPTS " AND state = " RUNNING " AND ? IN (uid, -1)",
                 SQL_INT(uid))
        add_running(query, db, row);
}

static void finish_query(struct read *read, const char *failure)
{
    struct ledger_query *query = CONTAINER_OF(read, struct ledger_query, read);
    if (failure)
        refuse_for_storage(&query->refusal, failure);
    query->done(query);
}

void ledger_query(struct store *store, struct ledger_query *query, unsigned flags,
                  void (*done)(struct ledger_query *query))
{
    query->done = done;
    query->first_at = INFINITY;
    /* An attempt must be either running or in the ledger. */
    store_read(store, &query->read, flags | READ_SNAPSHOT, read_usage, finish_query);
}

void ledger_query_free(struct ledger_query *query)
{
    for (size_t i = 0; i < query->row_count; i++) {
        free(query->rows[i].user);
        free(query->rows[i].pool);
    }
    free(query->rows);
    free(query->bounds);
    free(query->measures);
    refusal_clear(&query->refusal);
}
