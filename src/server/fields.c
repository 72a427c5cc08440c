#include "server/fields.h"

#define LABELS_MAX 64
#define RETRIES_MAX 10000
#define PRIORITY_MAX 1000000000
#define TIME_MAX 1e11

static bool is_word(const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (json_is_string(value))
        return json_c_string(value);
    return json_to_bytes(value, &bytes) == 0 && strlen(bytes.data) == bytes.size;
}

static const char *check_word(const json_t *value)
{
    return is_word(value) ? NULL : "a string or {\"base64\":...}, without NUL";
}

static const char *check_argv(const json_t *value)
{
    bool valid = json_array_size(value) > 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        valid = valid && is_word(json_array_get(value, i));
    return valid ? NULL : "a list of one or more strings or {\"base64\":...}, without NUL";
}

static const char *check_anything(const json_t *value UNUSED)
{
    return NULL;
}

static const char *check_directory(const json_t *value)
{
    AUTO_BUFFER struct buffer path = {0};
    return is_word(value) && json_to_bytes(value, &path) == 0 && path.data[0] == '/'
               ? NULL
               : "an absolute path, without NUL";
}

static const char *check_env(const json_t *value)
{
    bool valid = json_is_object(value);
    const char *name;
    json_t *text;
    json_object_foreach((json_t *)value, name, text)
        valid = valid && *name && !strchr(name, '=') && is_word(text);
    return valid ? NULL
                 : "an object of names without \"=\", and values that are strings without NUL";
}

static const char *check_bytes(const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = {0};
    return json_to_bytes(value, &bytes) == 0 ? NULL : "a string or {\"base64\":...}";
}

static const char *check_umask(const json_t *value)
{
    const char *text = json_c_string(value);
    return text && *text && strlen(text) <= 4 && !text[strspn(text, "01234567")] &&
                   strtoul(text, NULL, 8) <= 0777
               ? NULL
               : "an octal string, such as \"022\"";
}

static const char *check_labels(const json_t *value)
{
    bool valid = json_is_array(value) && json_array_size(value) <= LABELS_MAX;
    for (size_t i = 0; i < json_array_size(value); i++)
        valid = valid && !check_text(json_array_get(value, i));
    return valid ? NULL : "a list of at most 64 strings, each of 1 to 1024 bytes";
}

/* 0 would be read both as "at once" and as "never". */
static const char *check_timeout(const json_t *value)
{
    return !check_seconds(value) && json_number_value(value) > 0
               ? NULL
               : "a number of seconds above 0, up to a hundred years";
}

static const char *check_priority(const json_t *value)
{
    json_int_t priority = json_integer_value(value);
    return json_is_integer(value) && priority >= -PRIORITY_MAX && priority <= PRIORITY_MAX
               ? NULL
               : "a whole number from -1000000000 to 1000000000";
}

static const char *check_time(const json_t *value)
{
    double time = json_number_value(value);
    return json_is_number(value) && time >= 0 && time <= TIME_MAX ? NULL : "a time in Unix seconds";
}

static const char *check_retries(const json_t *value)
{
    return !check_count(value) && json_integer_value(value) <= RETRIES_MAX
               ? NULL
               : "a whole number from 0 to 10000";
}

static void take_json(struct spec *spec, enum field field, const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};
    json_print(&text, value);
    spec_set_text(spec, field, text.data, text.size);
}

static void take_ids(struct spec *spec, enum field field, const json_t *value)
{
    take_json(spec, field, value);
    spec->need_count += json_array_size(value);
}

static void take_bytes(struct spec *spec, enum field field, const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = {0};
    json_to_bytes(value, &bytes);
    spec_set_text(spec, field, buffer_text(&bytes), bytes.size);
}

static void take_env(struct spec *spec, enum field field, const json_t *value)
{
    AUTO_BUFFER struct buffer strings = {0};
    const char *name;
    json_t *text;
    json_object_foreach((json_t *)value, name, text) {
        buffer_add_text(&strings, name);
        buffer_add_text(&strings, "=");
        json_to_bytes(text, &strings);
        buffer_add(&strings, "", 1);
    }
    spec_set_text(spec, field, buffer_text(&strings), strings.size);
}

static void take_number(struct spec *spec, enum field field, const json_t *value)
{
    spec_set_number(spec, field, json_is_true(value) ? 1 : json_number_value(value));
}

const struct job_field job_fields[FIELD_COUNT] = {
    [FIELD_ARGV] = {"argv", check_argv, take_json},
    [FIELD_COMMAND] = {"command", check_word, take_json},
    [FIELD_PAYLOAD] = {"payload", check_anything, take_json},
    [FIELD_POOL] = {"pool", check_text, take_bytes},
    [FIELD_CWD] = {"cwd", check_directory, take_json},
    [FIELD_ENV] = {"env", check_env, take_env},
    [FIELD_STDIN] = {"stdin", check_bytes, take_bytes},
    [FIELD_UMASK] = {"umask", check_umask, take_bytes},
    [FIELD_NAME] = {"name", check_text, take_bytes},
    [FIELD_LABELS] = {"labels", check_labels, take_json},
    [FIELD_TIMEOUT] = {"timeout", check_timeout, take_number},
    [FIELD_PRIORITY] = {"priority", check_priority, take_number},
    [FIELD_DELAY] = {"delay", check_seconds, take_number},
    [FIELD_AT] = {"at", check_time, take_number},
    [FIELD_AFTER] = {"after", check_ids, take_ids},
    [FIELD_AFTER_ANY] = {"after_any", check_ids, take_ids},
    [FIELD_RETRIES] = {"retries", check_retries, take_number},
    [FIELD_RETRY_DELAY] = {"retry_delay", check_seconds, take_number},
    [FIELD_KEY] = {"key", check_text, take_bytes},
    [FIELD_UNIQUE] = {"unique", check_text, take_bytes},
    [FIELD_HOLD] = {"hold", check_bool, take_number},
    [FIELD_FOLLOW] = {"follow", check_bool, take_number},
    [FIELD_BLOCK] = {"block", check_bool, take_number},
};

int job_field_find(const char *name)
{
    for (int field = 0; field < FIELD_COUNT; field++)
        if (strcmp(job_fields[field].name, name) == 0)
            return field;
    return -1;
}

bool spec_read(struct spec *spec, json_t *request, struct refusal *refusal)
{
    const char *name;
    json_t *value;
    json_object_foreach(request, name, value) {
        int field = job_field_find(name);
        if (field < 0 || (json_is_null(value) && field != FIELD_PAYLOAD))
            continue;
        const char *expected = job_fields[field].check(value);
        if (expected)
            return refuse(refusal, ERROR_BAD_REQUEST, "\"%s\" must be %s", name, expected);
        job_fields[field].take(spec, (enum field)field, value);
    }
    if (spec_has(spec, FIELD_STDIN) && spec->fields[FIELD_STDIN].text->size > JSON_STDIN_MAX)
        return refuse(refusal, ERROR_TOO_LARGE, "\"stdin\" is larger than 2 MiB");
    if (spec_has(spec, FIELD_DELAY) && spec_has(spec, FIELD_AT))
        return refuse(refusal, ERROR_BAD_REQUEST, "give \"delay\" or \"at\", not both");
    if (spec_count_work(spec) > 1)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "give only one of \"argv\", \"command\" and \"payload\"");
    return true;
}
