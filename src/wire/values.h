/* The kinds of value that options, job fields and the members of requests have. For any thread. */
#pragma once

#include "base/json.h"

#define TEXT_BYTES_MAX 1024
#define USES_MAX 8
/* Dependencies on unfinished jobs that one user may have in all. */
#define DEPENDENCIES_MAX 2000000
/* In place of a user's name. */
#define ALL_USERS "all"
#define RESOURCE_NAME_MAX 32

/* The form in which a job field is kept, in a spec and in its column. */
enum storage {
    STORED_AS_NUMBER,
    STORED_AS_BOOL,
    STORED_AS_TEXT,
    STORED_AS_JSON,
    STORED_AS_BLOB, /* in a table of its own, once for all of a user's jobs that have the same */
};

struct value_type {
    /* On a command line. NULL if the text will not do; `why` may then say more than `expected`. */
    json_t *(*parse)(const char *text, char **why);
    const char *expected;
    bool repeats; /* parse() gives a list or an object, and those are joined */

    /* In a request. */
    bool (*accepts)(const struct value_type *type, const json_t *value);
    const char *must_be;
    double min, max;
    bool whole; /* so 3.0 stands for 3, in a list too */

    enum storage storage;
};

/* An option of tpool's. */
struct flag {
    const char *name;
    char letter;
    const char *argument; /* NULL if it takes none, and then its value is true */
    const char *help;
    const struct value_type *type;
    const char *field; /* its member in the request, or NULL if it is tpool's own */
};

extern const struct value_type value_bool, value_count, value_id, value_ids, value_parents,
    value_names, value_paths, value_offset, value_priority, value_retries, value_duration,
    value_timeout, value_linger, value_time, value_text, value_labels, value_bytes, value_input,
    value_word, value_words, value_word_list, value_argv, value_directory, value_path, value_env,
    value_umask, value_json, value_states, value_stream, value_order, value_signal, value_settings,
    value_fields, value_cpus, value_gpus, value_gpu_memory, value_memory, value_uses, value_columns,
    value_size, value_variables, value_extent;

/* The value in its usual form, for the caller to release; or NULL if the type does not accept it.
 */
json_t *value_check(const struct value_type *type, json_t *value);

/* A bit for each state that a valid value names. */
unsigned states_of(const json_t *value);
/* The signal that the value names, or 0. */
int signal_of(const json_t *value);
/* In the order of enum search_order. Ends with NULL. */
extern const char *const order_names[];
