/* A file is refused with a reason, or what --check prints for it is accepted in turn. */
#include "config/config.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer report = {0};
    buffer_add(&text, data, size);
    AUTO_CONFIG struct config *config = config_parse("f", &text, &report);
    assert(config || report.size > 0);
    if (!config)
        return 0;

    buffer_resize(&text, 0);
    config_print(config, &text);
    AUTO_CONFIG struct config *again = config_parse("f", &text, &report);
    assert(again && again->pool_count == config->pool_count);
    return 0;
}
