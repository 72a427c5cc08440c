/* The input is a template, a NUL, and an item. */
#include "cli/batch/template.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer input = {0};
    AUTO_BUFFER struct buffer filled = {0};
    AUTO_FREE char *why = NULL;
    struct script script = {0};
    buffer_add(&input, data, size);
    buffer_add(&input, "", 1);
    const char *item = input.data + strlen(input.data) + 1;

    bool changed = template_fill(input.data, item, 1, &filled);
    assert(changed || strcmp(filled.data, input.data) == 0);
    if (template_script(input.data, &script, &why) == 0) {
        assert(script.parameters >= 1 && script.parameters <= PLACE_COUNT);
        template_is_safe(&script, PLACE_ITEM, item);
    }
    buffer_free(&script.text);
    return 0;
}
