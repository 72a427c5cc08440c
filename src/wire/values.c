#include "wire/values.h"

#include <limits.h>
#include <signal.h>

#include "base/text.h"
#include "base/units.h"
#include "wire/options.h"
#include "wire/output.h"
#include "wire/state.h"

#define LABELS_MAX 64
#define PARENT_LABELS_MAX 1000

const char *const order_names[] = {"id", "newest", "finished", NULL};

static bool is_anything(const struct value_type *type UNUSED, const json_t *value UNUSED)
{
    return true;
}

static bool is_bool(const struct value_type *type UNUSED, const json_t *value)
{
    return json_is_boolean(value);
}

static bool is_in_range(const struct value_type *type, const json_t *value)
{
    double number = json_number_value(value);
    return (type->whole ? json_is_integer(value) : json_is_number(value)) && number >= type->min &&
           number <= type->max;
}

static bool is_text(const struct value_type *type UNUSED, const json_t *value)
{
    return json_c_string(value) && json_string_length(value) > 0 &&
           json_string_length(value) <= TEXT_BYTES_MAX;
}

static bool is_bytes(const struct value_type *type UNUSED, const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = {0};
    return json_is_string(value) || json_to_bytes(value, &bytes) == 0;
}

static bool is_word(const struct value_type *type UNUSED, const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (json_is_string(value))
        return json_c_string(value);
    return json_to_bytes(value, &bytes) == 0 && strlen(bytes.data) == bytes.size;
}

static bool is_list_of(const struct value_type *type, const json_t *list)
{
    bool valid = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++)
        valid = valid && type->accepts(type, json_array_get(list, i));
    return valid;
}

static bool is_ids(const struct value_type *type UNUSED, const json_t *value)
{
    return is_list_of(&value_id, value);
}

static bool is_labels(const struct value_type *type UNUSED, const json_t *value)
{
    return json_array_size(value) <= LABELS_MAX && is_list_of(&value_text, value);
}

static bool is_word_list(const struct value_type *type UNUSED, const json_t *value)
{
    return is_list_of(&value_word, value);
}

static bool is_argv(const struct value_type *type UNUSED, const json_t *value)
{
    return json_array_size(value) > 0 && is_list_of(&value_word, value);
}

static bool is_directory(const struct value_type *type, const json_t *value)
{
    AUTO_BUFFER struct buffer path = {0};
    return is_word(type, value) && json_to_bytes(value, &path) == 0 && path.data[0] == '/';
}

static bool is_path(const struct value_type *type, const json_t *value)
{
    AUTO_BUFFER struct buffer path = {0};
    return is_word(type, value) && json_to_bytes(value, &path) == 0 && path.size > 0 &&
           path.size < PATH_MAX;
}

static bool is_env(const struct value_type *type, const json_t *value)
{
    bool valid = json_is_object(value);
    const char *name;
    json_t *text;

    json_object_foreach((json_t *)value, name, text)
        valid = valid && *name && !strchr(name, '=') && is_word(type, text);
    return valid;
}

static bool is_columns(const struct value_type *type, const json_t *value)
{
    bool valid = json_is_object(value);
    const char *name;
    json_t *text;
    json_object_foreach((json_t *)value, name, text)
        valid = valid && is_word(type, text);
    return valid;
}

/* An object stands for the jobs that have a label, up to an id. */
static bool is_parents(const struct value_type *type UNUSED, const json_t *value)
{
    bool valid = json_is_array(value);
    size_t labels = 0;

    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *parent = json_array_get(value, i);
        valid = valid && (json_is_object(parent)
                              ? ++labels <= PARENT_LABELS_MAX && json_object_size(parent) == 2 &&
                                    is_text(&value_text, json_get(parent, "label")) &&
                                    json_get_integer(parent, "last_id") > 0
                              : value_id.accepts(&value_id, parent));
    }
    return valid;
}

static bool is_names(const struct value_type *type UNUSED, const json_t *value)
{
    return is_list_of(&value_text, value);
}

static bool is_umask(const struct value_type *type UNUSED, const json_t *value)
{
    const char *text = json_c_string(value);
    return text && *text && strlen(text) <= 4 && !text[strspn(text, "01234567")] &&
           strtoul(text, NULL, 8) <= 0777;
}

static int word_of(const char *const words[], const json_t *value)
{
    return json_c_string(value) ? text_find(words, json_c_string(value)) : -1;
}

unsigned states_of(const json_t *value)
{
    unsigned states = 0;
    size_t count = json_is_array(value) ? json_array_size(value) : 1;

    for (size_t i = 0; i < count; i++) {
        const json_t *name = json_is_array(value) ? json_array_get(value, i) : value;
        int state = word_of(job_state_names, name);
        if (state < 0 && word_of((const char *const[]){"held", NULL}, name) < 0)
            return 0;
        states |= state < 0 ? STATES_HELD : 1U << state;
    }
    return states & 1U << JOB_SKIPPED ? states | 1U << JOB_UNNEEDED : states;
}

static bool is_states(const struct value_type *type UNUSED, const json_t *value)
{
    return states_of(value);
}

static bool is_stream(const struct value_type *type UNUSED, const json_t *value)
{
    return word_of(stream_names, value) >= 0;
}

static bool is_order(const struct value_type *type UNUSED, const json_t *value)
{
    return word_of(order_names, value) >= 0;
}

int signal_of(const json_t *value)
{
    int number = 0;
    if (json_c_string(value))
        parse_signal(json_c_string(value), &number);
    else if (json_integer_value(value) > 0 && json_integer_value(value) < NSIG)
        number = (int)json_integer_value(value);
    return number;
}

static bool is_signal(const struct value_type *type UNUSED, const json_t *value)
{
    return signal_of(value);
}

static bool is_settings(const struct value_type *type UNUSED, const json_t *value)
{
    bool valid = json_is_object(value);
    const char *key;
    json_t *text;

    json_object_foreach((json_t *)value, key, text)
        valid = valid && json_c_string(text);
    return valid;
}

static bool is_object(const struct value_type *type UNUSED, const json_t *value)
{
    return json_is_object(value);
}

static bool is_gpus(const struct value_type *type, const json_t *value)
{
    double gpus = json_number_value(value);
    return is_in_range(type, value) && (gpus < 1 || gpus == (double)(int64_t)gpus);
}

static bool is_memory(const struct value_type *type UNUSED, const json_t *value)
{
    return json_c_string(value)
               ? strcmp(json_c_string(value), "auto") == 0
               : json_integer_value(value) > 0 && json_integer_value(value) <= INT64_C(1) << 60;
}

static bool is_uses(const struct value_type *type UNUSED, const json_t *value)
{
    bool valid = json_is_object(value) && json_object_size(value) <= USES_MAX;
    const char *name;
    json_t *count;

    json_object_foreach((json_t *)value, name, count) {
        int64_t number;
        valid = valid && strlen(name) <= RESOURCE_NAME_MAX && json_to_whole(count, &number) &&
                number > 0 && number <= INT64_C(1) << 50;
    }
    return valid;
}

static json_t *as_whole(json_t *value)
{
    int64_t number;
    return json_is_real(value) && json_to_whole(value, &number) ? json_integer(number)
                                                                : json_incref(value);
}

json_t *value_check(const struct value_type *type, json_t *value)
{
    AUTO_JSON json_t *usual = type->whole ? as_whole(value) : json_incref(value);

    for (size_t i = 0; type->whole && i < json_array_size(usual); i++)
        json_array_set_new(usual, i, as_whole(json_array_get(usual, i)));
    return type->accepts(type, usual) ? TAKE(usual) : NULL;
}

#define DURATION "a duration such as 90s or 1h30m"
#define WHOLE(from, to) .accepts = is_in_range, .min = (from), .max = (to), .whole = true

/* clang-format off */
const struct value_type
    value_bool = {.accepts = is_bool, .must_be = "true or false", .storage = STORED_AS_BOOL},
    value_count = {option_count, "a whole number from 0", WHOLE(0, 0x1p63),
                   .must_be = "a whole number from 0"},
    value_id = {option_id, "a whole number from 1", WHOLE(1, 0x1p63),
                .must_be = "a whole number from 1"},
    value_offset = {WHOLE(0, 0x1p62), .must_be = "a whole number from 0 that is not too large"},
    value_priority = {option_integer, "a whole number", WHOLE(-1e9, 1e9),
                      .must_be = "a whole number from -1000000000 to 1000000000"},
    value_retries = {option_count, "a whole number from 0", WHOLE(0, 10000),
                     .must_be = "a whole number from 0 to 10000"},
    value_ids = {option_ids, "job ids with commas between, or a label", true, is_ids,
                 "a list of job ids, which are whole numbers from 1", .whole = true,
                 .storage = STORED_AS_JSON},
    value_parents = {option_ids, "job ids with commas between, or a label", true, is_parents,
                     "a list of job ids, and of up to 1000 objects with \"label\" and \"last_id\"", .whole = true,
                     .storage = STORED_AS_JSON},
    value_paths = {option_paths, "a path", true, is_word_list, .must_be = "a path"},
    value_names = {.accepts = is_names, .must_be = "a list of strings, each of 1 to 1024 bytes"},
    value_duration = {option_duration, DURATION, false, is_in_range,
                      "a number of seconds, from 0 to a hundred years", .max = DURATION_MAX},
    value_linger = {option_linger, DURATION ", or never", false, is_in_range,
                    "a number of seconds, from 0 to a hundred years", .max = DURATION_MAX},
/* 0 would be read both as "at once" and as "never". */
    value_timeout = {option_duration, DURATION, false, is_in_range,
                     "a number of seconds above 0, up to a hundred years", 1e-300, .max = DURATION_MAX},
    value_time = {option_time, "a time such as 6pm, \"friday 8:00\" or \"2027-03-01 09:00\"", false,
                  is_in_range, "a time in Unix seconds", .max = 1e11},
    value_text = {option_text, "UTF-8 text", false, is_text,
                  "a string of 1 to 1024 bytes, without NUL", .storage = STORED_AS_TEXT},
    value_labels = {option_texts, "UTF-8 text", true, is_labels,
                    "a list of at most 64 strings, each of 1 to 1024 bytes", .storage = STORED_AS_JSON},
    value_size = {option_size, .expected = "a size such as 64K or 10M"},
    value_bytes = {option_bytes, .expected = "text"},
    value_words = {option_words, "words with commas between", .repeats = true},
    value_input = {.accepts = is_bytes, .must_be = "a string or {\"base64\":...}",
                   .max = JSON_STDIN_MAX, .storage = STORED_AS_BLOB},
    value_word = {option_word, "text", false, is_word, .must_be = "a string or {\"base64\":...}, without NUL",
                  .storage = STORED_AS_JSON},
    value_word_list = {.accepts = is_word_list, .storage = STORED_AS_JSON,
                       .must_be = "a list of strings or {\"base64\":...}, without NUL"},
    value_argv = {.accepts = is_argv, .storage = STORED_AS_JSON,
                  .must_be = "a list of one or more strings or {\"base64\":...}, without NUL"},
    value_directory = {option_directory, "a directory", false, is_directory, "an absolute path, without NUL",
                       .storage = STORED_AS_JSON},
    value_path = {option_word, "a path", false, is_path, "a path of 1 to 4095 bytes, without NUL",
                  .storage = STORED_AS_JSON},
    value_env = {.accepts = is_env, .storage = STORED_AS_BLOB,
                 .must_be = "an object of names without \"=\", and values that are strings without NUL"},
    value_variables = {option_variable, "NAME=VALUE", true, is_env, .storage = STORED_AS_JSON,
                       .must_be = "an object of names without \"=\", and values that are strings without NUL"},
    value_extent = {WHOLE(0, 65535), .must_be = "a whole number from 0 to 65535"},
    value_umask = {.accepts = is_umask, .must_be = "an octal string, such as \"022\"",
                   .storage = STORED_AS_TEXT},
    value_json = {option_json, "JSON", false, is_anything, .storage = STORED_AS_JSON},
    value_states = {option_words, "words with commas between", true, is_states,
                    .must_be = "waiting, held, queued, running, succeeded, failed, timed_out, cancelled, "
                               "discarded, skipped or lost, or a list of those"},
    value_cpus = {option_cpus, "a number such as 4 or 0.5", false, is_in_range, "a number from 0 to a million", .max = 1e6},
    value_gpus = {option_gpus, "a whole number, or a share below 1", false, is_gpus,
                  "a whole number up to a million, or a share below 1", .max = 1e6},
    value_memory = {option_memory, "a size such as 8G, or auto", false, is_memory, "a number of bytes from 1, or \"auto\"",
                    .whole = true, .storage = STORED_AS_JSON},
    value_gpu_memory = {option_size, "a size such as 16G", WHOLE(0x1p20, 0x1p50), .must_be = "a size of 1M or more"},
    value_uses = {option_uses, "NAME=N, such as database=1", true, is_uses,
                  "an object of at most 8 resources' names, and whole numbers from 1", .storage = STORED_AS_JSON},
    value_columns = {.accepts = is_columns, .storage = STORED_AS_JSON,
                     .must_be = "an object whose values are strings or {\"base64\":...}"},
    value_stream = {.accepts = is_stream, .must_be = "\"stdout\" or \"stderr\""},
    value_order = {.accepts = is_order, .must_be = "\"id\", \"newest\" or \"finished\""},
    value_signal = {option_warning, "SIGNAL@DURATION, such as USR1@5m", false, is_signal, "a signal's name, such as \"STOP\", or its number",
                    .whole = true, .storage = STORED_AS_JSON},
    value_fields = {.accepts = is_object, .must_be = "an object of job fields"},
    value_settings = {.accepts = is_settings, .must_be = "an object of strings"};
/* clang-format on */
