/* The input is a template, a NUL, and values. */
#include "base/json.h"
#include "cli/batch/script.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct buffer names = {(char[]){"lr\0a b"}, 7, 0};
    const struct template template = {size % 2 ? &names : NULL, size % 2 * 2, size % 3 == 0,
                                      .repeats_words = size % 5 == 0};
    AUTO_BUFFER struct buffer input = {0};
    AUTO_BUFFER struct buffer filled = {0};
    AUTO_FREE char *why = NULL;
    struct script script = {0};
    AUTO_JSON json_t *options = json_array();
    struct guards guards = {&(struct invocation){.deferred = options}, .template = &template};

    buffer_add(&input, data, size);
    buffer_add(&input, "\0", 2);
    size_t skipped = strlen(input.data) + 1;
    const struct buffer values = {input.data + skipped, input.size - skipped, 0};

    bool changed = template_fill(&template, input.data, &values, 1, &filled);
    assert(changed || strchr(input.data, '\\') || strcmp(filled.data, input.data) == 0);
    if (script_make(&script, &guards, input.data, true, &why) == 0) {
        assert(script.first <= script.last && script.last < PLACE_COUNT);
        script_is_safe(&script, 0, values.data);
    }
    script_free(&script);
    guards_free(&guards);
    return 0;
}
