/* Each test file defines one suite with SUITE(test, test, ...), and is a program of its own. */
#pragma once

#include <check.h>

#include "base/util.h"

#define SUITE(...)                                                                                 \
    int main(void)                                                                                 \
    {                                                                                              \
        const TTest *tests[] = {__VA_ARGS__};                                                      \
        return run_suite(__FILE__, tests, ARRAY_SIZE(tests));                                      \
    }

static inline int run_suite(const char *name, const TTest **tests, size_t count)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create("all");
    tcase_set_timeout(all, 120);
    for (size_t i = 0; i < count; i++)
        tcase_add_test(all, tests[i]);
    suite_add_tcase(suite, all);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_NORMAL);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
