/* Any text is a time, or is refused. */
#include <math.h>

#include "base/buffer.h"
#include "base/moment.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *why = NULL;
    double moment;

    buffer_add(&text, data, size);
    assert(parse_moment(text.data, 1800000000, &moment, &why) < 0 || isfinite(moment));
    return 0;
}
