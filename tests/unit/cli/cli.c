#include "cli/batch/template.h"
#include "cli/flags.h"
#include "suite.h"

START_TEST(a_placeholder_is_quoted_for_where_it_stands)
{
    static const char *const cases[][2] = {
        {"a {}", "tpool_1=$1; a \"${tpool_1}\""},
        {"a '<{}>'", "tpool_1=$1; a '<'\"${tpool_1}\"'>'"},
        {"a \"{.}$(b {})\"", "tpool_1=$1; tpool_2=$2; a \"${tpool_2}$(b \"${tpool_1}\")\""},
        {"a \\{} ${#}", "a \\{} ${#} \"$1\""},
        {"a $(({}+(1))) {}", "tpool_1=$1; a $((${tpool_1}+(1))) \"${tpool_1}\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct script script = {0};
        ck_assert_int_eq(template_script(cases[i][0], &script, NULL), 0);
        ck_assert_str_eq(script.text.data, cases[i][1]);
        buffer_free(&script.text);
    }
    AUTO_FREE char *why = NULL;
    ck_assert_int_lt(template_script("cat <<E\n{}\nE", &(struct script){0}, &why), 0);
}
END_TEST

START_TEST(local_times)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    AUTO_JSON json_t *summer = value_time.parse("2040-07-01T12:00");
    AUTO_JSON json_t *next = value_time.parse("00:00");
    ck_assert_double_eq(json_number_value(summer), 2224749600);
    ck_assert_double_ge(json_number_value(next), (double)time(NULL) - 60);
    ck_assert_ptr_null(value_time.parse("2040-03-25 02:30"));
    ck_assert_ptr_null(value_time.parse("01/02/2040"));
}
END_TEST

SUITE(a_placeholder_is_quoted_for_where_it_stands, local_times)
