#include "server/params.h"

#include <signal.h>

#include "base/text.h"
#include "base/units.h"
#include "wire/output.h"
#include "wire/state.h"

const char *const order_names[] = {"id", "newest", "finished", NULL};

const char *check_id(const json_t *value)
{
    return json_integer_value(value) > 0 ? NULL : "a whole number from 1";
}

const char *check_ids(const json_t *value)
{
    bool valid = json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        valid = valid && !check_id(json_array_get(value, i));
    return valid ? NULL : "a list of job ids, which are whole numbers from 1";
}

const char *check_count(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 ? NULL
                                                                    : "a whole number from 0";
}

const char *check_seconds(const json_t *value)
{
    double seconds = json_number_value(value);
    return json_is_number(value) && seconds >= 0 && seconds <= DURATION_MAX
               ? NULL
               : "a number of seconds, from 0 to a hundred years";
}

const char *check_bool(const json_t *value)
{
    return json_is_boolean(value) ? NULL : "true or false";
}

const char *check_text(const json_t *value)
{
    return json_c_string(value) && json_string_length(value) > 0 &&
                   json_string_length(value) <= TEXT_BYTES_MAX
               ? NULL
               : "a string of 1 to 1024 bytes, without NUL";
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
        int state =
            word_of(job_state_names, json_is_array(value) ? json_array_get(value, i) : value);
        if (state < 0)
            return 0;
        states |= 1U << state;
    }
    return states;
}

const char *check_states(const json_t *value)
{
    return states_of(value) ? NULL
                            : "waiting, queued, running, succeeded, failed, timed_out, cancelled, "
                              "discarded, skipped or lost, or a list of those";
}

const char *check_stream(const json_t *value)
{
    return word_of(stream_names, value) >= 0 ? NULL : "\"stdout\" or \"stderr\"";
}

const char *check_order(const json_t *value)
{
    return word_of(order_names, value) >= 0 ? NULL : "\"id\", \"newest\" or \"finished\"";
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

const char *check_signal(const json_t *value)
{
    return signal_of(value) ? NULL : "a signal's name, such as \"STOP\", or its number";
}

const char *check_settings(const json_t *value)
{
    bool valid = json_is_object(value);
    const char *key;
    json_t *text;
    json_object_foreach((json_t *)value, key, text)
        valid = valid && json_c_string(text);
    return valid ? NULL : "an object of config keys and strings";
}
