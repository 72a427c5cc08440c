#include "wire/options.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/moment.h"
#include "base/text.h"
#include "base/units.h"

/* A script may take so many seconds from working out a time to passing it on. */
#define PAST_TOLERANCE 60

json_t *option_bytes(const char *text, char **why UNUSED)
{
    return json_string_nocheck(text);
}

json_t *option_word(const char *text, char **why UNUSED)
{
    return json_from_text(text);
}

json_t *option_directory(const char *text, char **why)
{
    if (*text == '/' || !*text)
        return *text ? json_from_text(text) : NULL;
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (!here) {
        explain(why, 0, "cannot tell the current directory: %s", strerror(errno));
        return NULL;
    }
    AUTO_FREE char *path = xasprintf("%s/%s", here[1] ? here : "", text);
    return json_from_text(strcmp(text, ".") == 0 ? here : path);
}

json_t *option_paths(const char *text, char **why UNUSED)
{
    return *text ? json_pack("[o]", json_from_text(text)) : NULL;
}

json_t *option_variable(const char *text, char **why UNUSED)
{
    AUTO_FREE char *name = xstrndup(text, strcspn(text, "="));
    return *name && strchr(text, '=')
               ? json_pack("{so}", name, json_from_text(strchr(text, '=') + 1))
               : NULL;
}

json_t *option_text(const char *text, char **why UNUSED)
{
    return json_string(text);
}

json_t *option_texts(const char *text, char **why UNUSED)
{
    return json_pack("[s]", text);
}

static json_t *read_list(const char *text, option_fn *read_item, char **why)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_JSON json_t *list = json_array();
    char *rest = copy;

    for (const char *word; (word = strtok_r(rest, ", \n", &rest));)
        if (json_array_append_new(list, read_item(word, why)) < 0)
            return NULL;
    return json_array_size(list) > 0 ? TAKE(list) : NULL;
}

json_t *option_words(const char *text, char **why)
{
    return read_list(text, option_text, why);
}

json_t *option_duration(const char *text, char **why)
{
    const char *colon = strchr(text, ':');
    double seconds;

    if (parse_duration(text, &seconds) == 0)
        return json_real(isinf(seconds) ? DURATION_MAX : seconds);
    if (colon && colon == strrchr(text, ':') && !text[strspn(text, "0123456789:")])
        explain(why, 0, "that could be hours or minutes; write %s:00 or 0:%s", text, text);
    return NULL;
}

/* Gives the two fields that it sets. */
json_t *option_warning(const char *text, char **why)
{
    AUTO_FREE char *name = xstrndup(text, strcspn(text, "@"));
    int number;

    if (!strchr(text, '@') || parse_signal(name, &number) < 0)
        return NULL;
    return json_pack("{siso}", "warn_signal", number, "warn_before",
                     option_duration(strchr(text, '@') + 1, why));
}

/* Here `never` means not at all. */
json_t *option_linger(const char *text, char **why UNUSED)
{
    double seconds;
    return parse_duration(text, &seconds) < 0 ? NULL : json_real(isinf(seconds) ? 0 : seconds);
}

static json_t *read_from(const char *text, int64_t min)
{
    int64_t number;
    return parse_integer(text, min, INT64_MAX, &number) < 0 ? NULL : json_integer(number);
}

json_t *option_integer(const char *text, char **why UNUSED)
{
    return read_from(text, INT64_MIN);
}

json_t *option_count(const char *text, char **why UNUSED)
{
    return read_from(text, 0);
}

json_t *option_id(const char *text, char **why UNUSED)
{
    return read_from(text, 1);
}

/* Any other text is a label, which tpool replaces with its jobs' ids. */
json_t *option_ids(const char *text, char **why)
{
    if (text[strspn(text, "0123456789-, \n")])
        return option_texts(text, why);
    return read_list(text, option_id, why);
}

json_t *option_time(const char *text, char **why)
{
    double moment;
    time_t now = time(NULL);

    if (parse_moment(text, now - (time_t)PAST_TOLERANCE, &moment, why) < 0)
        return NULL;
    if (moment >= (double)now - PAST_TOLERANCE)
        return json_real(moment);
    explain(why, 0, "that was %s ago; give a later time, or for at once leave the option out",
            approximate_duration((double)now - moment).text);
    return NULL;
}

json_t *option_past(const char *text, char **why)
{
    double moment;
    return parse_past_moment(text, time(NULL), &moment, why) < 0 ? NULL : json_real(MAX(moment, 0));
}

json_t *option_json(const char *text, char **why)
{
    json_t *value = NULL;
    json_parse(text, strlen(text), &value, why);
    return value;
}

json_t *option_cpus(const char *text, char **why UNUSED)
{
    double number;
    return parse_number(text, &number) < 0 ? NULL : json_real(number);
}

json_t *option_gpus(const char *text, char **why)
{
    AUTO_JSON json_t *number = option_cpus(text, why);
    double gpus = json_number_value(number);
    return gpus < 1 || gpus == floor(gpus) ? TAKE(number) : NULL;
}

json_t *option_size(const char *text, char **why UNUSED)
{
    int64_t bytes;
    return parse_size(text, &bytes) < 0 || bytes == 0 ? NULL : json_integer(bytes);
}

json_t *option_memory(const char *text, char **why)
{
    AUTO_FREE char *doubt = size_doubt(text, BARE_MEMORY_MIN);

    if (doubt) {
        explain(why, 0, "it %s", doubt);
        return NULL;
    }
    return strcasecmp(text, "auto") == 0 ? json_string("auto") : option_size(text, why);
}

/* A name alone stands for one of it. */
json_t *option_uses(const char *text, char **why)
{
    AUTO_FREE char *copy = text_lowered(text);
    AUTO_JSON json_t *uses = json_object();
    char *rest = copy;

    for (char *count; (count = strtok_r(rest, ", \t", &rest));) {
        const char *name = strsep(&count, "=");
        if (!*name || json_object_get(uses, name) ||
            json_object_set_new(uses, name, option_id(count ? count : "1", why)) < 0)
            return NULL;
    }
    return json_object_size(uses) > 0 ? TAKE(uses) : NULL;
}
