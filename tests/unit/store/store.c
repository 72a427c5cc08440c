#include <math.h>

#include "store/changes.h"
#include "store/schema.h"
#include "store/search.h"
#include "suite.h"

static struct db *db;

static void set_up(void)
{
    AUTO_FREE char *why = NULL;
    db = db_open(":memory:", SQLITE_OPEN_READWRITE);
    ck_assert_int_eq(schema_update(db, 0, &why), 0);
}

static void insert(int64_t id, const char *after)
{
    struct spec spec = {0};
    spec_set_text(&spec, FIELD_POOL, "p");
    spec_set_bytes(&spec, FIELD_ENV, "A=b", 4);
    spec_set_text(&spec, FIELD_LABELS, "[\"l\"]");
    if (after)
        spec_set_text(&spec, FIELD_AFTER, after);
    change_insert(db, &(struct new_job){id, 7, 7, JOB_WAITING, 1, NAN, .spec = &spec});
    spec_free(&spec);
}

static void finish(int64_t id, enum job_state state, int64_t output)
{
    struct outcome outcome = outcome_plain(state, NULL);
    outcome.ran = state != JOB_SKIPPED;
    outcome.finished_at = (double)id;
    outcome.bytes[STREAM_STDOUT] = output;
    change_finish(db, id, &outcome);
}

START_TEST(deleting_every_job_leaves_nothing_charged)
{
    set_up();
    insert(1, NULL);
    insert(2, "[1]");
    ck_assert_int_eq(db_run(db, "SELECT count(*) FROM blobs"), 1);
    finish(1, JOB_FAILED, 10);
    change_reopen(db, 1, &(struct reopening){NAN, 1, .queued_at = NAN});
    finish(1, JOB_SUCCEEDED, 5);
    ck_assert_int_eq(db_run(db, "SELECT output FROM usage"), 15);

    const struct directories none = {-1, -1, -1, -1};
    ck_assert(change_delete(db, &none, 1, NAN) && !change_delete(db, &none, 2, NAN));
    finish(2, JOB_SUCCEEDED, 0);
    ck_assert(change_delete(db, &none, 2, NAN));
    ck_assert_int_eq(
        db_run(db, "SELECT abs(finished) + abs(output) + abs(input) + (SELECT count(*) FROM"
                   " (SELECT 1 FROM blobs UNION SELECT 1 FROM labels UNION"
                   " SELECT 1 FROM deleted_parents UNION SELECT 1 FROM attempts)) FROM usage"),
        0);
    ck_assert_int_eq(search_last_id(db), 2);
    ck_assert_int_eq(db_check(db, NULL), 0);
}
END_TEST

START_TEST(a_diamond_of_skipped_jobs_is_reopened_once_each)
{
    set_up();
    const char *const parents[] = {NULL, "[1]", "[1]", "[2,3]"};
    for (int64_t id = 1; id <= 4; id++) {
        insert(id, parents[id - 1]);
        finish(id, id == 1 ? JOB_FAILED : JOB_SKIPPED, 0);
    }
    struct matches matches = {0};
    matches_add(&matches, 1, JOB_FAILED);
    search_skipped(db, &matches);
    ck_assert_uint_eq(matches.count, 1 + 3);
    matches_free(&matches);
}
END_TEST

START_TEST(the_oldest_records_and_output_expire)
{
    set_up();
    for (int64_t id = 1; id <= 5; id++) {
        insert(id, NULL);
        finish(id, JOB_SUCCEEDED, 10);
    }
    struct ids jobs = {0}, outputs = {0};
    search_expired(db, &(struct expiry){0, 4, INT32_MAX, .max_output = 25}, &jobs, &outputs);
    ck_assert(jobs.count == 1 && jobs.items[0] == 1 && outputs.count == 3 && outputs.items[2] == 3);
    free(jobs.items);
    free(outputs.items);
}
END_TEST

SUITE(deleting_every_job_leaves_nothing_charged, a_diamond_of_skipped_jobs_is_reopened_once_each,
      the_oldest_records_and_output_expire)
