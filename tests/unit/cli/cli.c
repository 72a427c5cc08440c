#include "cli/batch/scratch.h"
#include "cli/batch/script.h"
#include "cli/flags.h"
#include "suite.h"

START_TEST(a_placeholder_is_quoted_for_where_it_stands)
{
    static const char *const cases[][2] = {
        {"a {}", "tpool_1=$1; a \"${tpool_1}\""},
        {"a '<{}>'", "tpool_1=$1; a '<'\"${tpool_1}\"'>'"},
        {"a \"{.}$(b {})\"", "tpool_1=$1; tpool_2=$2; a \"${tpool_2}$(b \"${tpool_1}\")\""},
        {"awk '{print $1}'", "awk '{print $1}' \"$1\""},
        {"a \"'$1'\"", "a \"'$1'\""},
        {"a \\{} ${#}", "a {} ${#} \"$1\""},
        {"a $(({}+(1))) {}", "tpool_1=$1; a $((${tpool_1}+(1))) \"${tpool_1}\""},
    };
    struct guards guards = {.template = &(struct template){0}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct script script = {0};
        ck_assert_int_eq(script_make(&script, &guards, cases[i][0], true, NULL), 0);
        ck_assert_str_eq(script.text.data, cases[i][1]);
        script_free(&script);
    }
    AUTO_FREE char *why = NULL;
    ck_assert_int_lt(script_make(&(struct script){0}, &guards, "cat <<E\n{}\nE", true, &why), 0);
    guards_free(&guards);
}
END_TEST

START_TEST(a_scratch_table_outgrows_its_cache)
{
    struct scratch *scratch = scratch_new(NULL);
    scratch_run(scratch, "CREATE TABLE t (id INTEGER PRIMARY KEY, name, padding)", "");
    for (int64_t id = 1; id <= 2000; id++)
        scratch_run(scratch, "INSERT INTO t VALUES (?, ?, zeroblob(4000))", "it", id,
                    id % 2 ? "odd" : NULL);
    ck_assert_str_eq(scratch_run(scratch, "SELECT sum(id) FROM t WHERE name = ?", "t", "odd"),
                     "1000000");
    ck_assert_ptr_null(scratch_run(scratch, "SELECT name FROM t WHERE id = ?", "i", INT64_C(2)));
    scratch_free(scratch);
}
END_TEST

SUITE(a_placeholder_is_quoted_for_where_it_stands, a_scratch_table_outgrows_its_cache)
