#include <string.h>

#include "runner/answer.h"
#include "suite.h"

START_TEST(answers)
{
    static const struct {
        const char *line;
        enum answer_kind kind;
        const char *text;
    } cases[] = {
        {"{\"id\": 7, \"result\": [0.1, null]}\r", ANSWER_RESULT, "[0.1,null]"},
        {"{\"id\":7,\"result\":null,\"error\":null}", ANSWER_RESULT, "null"},
        {"{\"id\":7,\"result\":1,\"error\":\"no\"}", ANSWER_ERROR, "no"},
        {"{\"id\":8,\"result\":1}", ANSWER_INVALID, "is not 7"},
        {"{\"id\":7}", ANSWER_INVALID, "neither"},
        {"{\"id\":7,\"error\":5}", ANSWER_INVALID, "not a string"},
        {"\033ready", ANSWER_INVALID, "\\x1bready"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = NULL;
        ck_assert_int_eq(answer_parse(cases[i].line, strlen(cases[i].line), 7, &text),
                         cases[i].kind);
        ck_assert_ptr_nonnull(strstr(text, cases[i].text));
    }
}
END_TEST

SUITE(answers)
