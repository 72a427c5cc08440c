/* From an option's text to its value. These are the `parse` functions of the types in values.c. */
#pragma once

#include "base/json.h"

/* `why` may be set to the cause of a NULL. */
typedef json_t *option_fn(const char *text, char **why);

option_fn option_bytes, option_text, option_texts, option_words, option_duration, option_linger,
    option_integer, option_count, option_id, option_ids, option_time, option_json, option_cpus,
    option_gpus, option_memory, option_size, option_paths, option_variable, option_word,
    option_uses, option_past, option_directory, option_warning;
