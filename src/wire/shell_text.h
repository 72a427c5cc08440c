/* The shell text of a job, with the values that its batch passes as parameters. For any thread. */
#pragma once

#include "base/json.h"

/* Adds text that means the same without parameters. A value that it does not use is left out. */
void shell_text_fill(struct buffer *out, const char *text, const json_t *parameters);
/* Adds each word as a shell would need it typed, after a space unless `out` is empty. */
void words_quote(struct buffer *out, const json_t *words);
