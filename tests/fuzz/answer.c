/* A result goes into records unparsed, so it must be JSON on one line. */
#include "runner/answer.h"

#include "base/json.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = NULL;
    if (answer_parse((const char *)data, size, 7, &text) == ANSWER_RESULT) {
        AUTO_JSON json_t *result = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert(result && !strchr(text, '\n'));
    }
    return 0;
}
