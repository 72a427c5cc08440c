/* The kinds of value that an option can have. */
#include <math.h>

#include "base/units.h"
#include "cli/flags.h"

static json_t *read_texts(const char *text)
{
    return json_pack("[s]", text);
}

static json_t *read_list(const char *text, json_t *(*read_item)(const char *text))
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_JSON json_t *list = json_array();
    char *rest = copy;
    for (const char *word; (word = strtok_r(rest, ", \n", &rest));)
        if (json_array_append_new(list, read_item(word)) < 0)
            return NULL;
    return json_array_size(list) > 0 ? TAKE(list) : NULL;
}

static json_t *read_words(const char *text)
{
    return read_list(text, json_string);
}

static json_t *read_duration(const char *text)
{
    double seconds;
    if (parse_duration(text, &seconds) < 0)
        return NULL;
    return json_real(isinf(seconds) ? DURATION_MAX : seconds);
}

static json_t *read_from(const char *text, int64_t min)
{
    int64_t number;
    return parse_integer(text, min, INT64_MAX, &number) < 0 ? NULL : json_integer(number);
}

static json_t *read_integer(const char *text)
{
    return read_from(text, INT64_MIN);
}

static json_t *read_count(const char *text)
{
    return read_from(text, 0);
}

static json_t *read_id(const char *text)
{
    return read_from(text, 1);
}

static json_t *read_ids(const char *text)
{
    return read_list(text, read_id);
}

/* NAN if the calendar has no such moment, as on 30 February or when the clocks go forward. */
static double local_moment(struct tm wanted, int days_later)
{
    struct tm found = wanted;
    found.tm_mday += days_later;
    found.tm_isdst = -1;
    time_t moment = mktime(&found);
    bool exact = found.tm_hour == wanted.tm_hour && found.tm_min == wanted.tm_min &&
                 (days_later || found.tm_mday == wanted.tm_mday);
    return exact ? (double)moment : NAN;
}

static json_t *read_time(const char *text)
{
    static const struct {
        const char *format;
        int days_later;
        bool next; /* tomorrow's, if today's has passed */
    } forms[] = {
        {"%Y-%m-%d %T", 0, false}, {"%Y-%m-%dT%T", 0, false}, {"%Y-%m-%d %R", 0, false},
        {"%Y-%m-%dT%R", 0, false}, {"%Y-%m-%d", 0, false},    {"%T", 0, true},
        {"%R", 0, true},           {"tomorrow %T", 1, false}, {"tomorrow %R", 1, false},
    };
    if (text[0] == '@')
        return read_count(text + 1);

    time_t now = time(NULL);
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        struct tm wanted;
        localtime_r(&now, &wanted);
        wanted.tm_hour = wanted.tm_min = wanted.tm_sec = 0;
        const char *end = strptime(text, forms[i].format, &wanted);
        if (!end || *end)
            continue;
        double moment = local_moment(wanted, forms[i].days_later);
        return json_real(forms[i].next && moment < (double)now ? local_moment(wanted, 1) : moment);
    }
    return NULL;
}

static json_t *read_json(const char *text)
{
    AUTO_FREE char *why = NULL;
    json_t *value = NULL;
    if (json_parse(text, strlen(text), &value, &why) < 0)
        say("%s", why);
    return value;
}

const struct value_type value_bytes = {json_string_nocheck, "text", false};
const struct value_type value_text = {json_string, "UTF-8 text", false};
const struct value_type value_texts = {read_texts, "UTF-8 text", true};
const struct value_type value_words = {read_words, "words with commas between", true};
const struct value_type value_duration = {read_duration, "a duration such as 90s or 1h30m", false};
const struct value_type value_integer = {read_integer, "a whole number", false};
const struct value_type value_count = {read_count, "a whole number from 0", false};
const struct value_type value_id = {read_id, "a whole number from 1", false};
const struct value_type value_ids = {read_ids, "job ids with commas between", true};
const struct value_type value_time = {
    read_time, "a local time such as 18:30, \"tomorrow 7:00\" or \"2027-03-01 09:00\"", false};
const struct value_type value_json = {read_json, "JSON", false};
