#include "slurm/syntax/amounts.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "base/units.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR
};

/* Takes up to 12 digits, so that no product of them overflows. */
static bool take_number(const char **text, int64_t *number)
{
    size_t digits = strspn(*text, "0123456789");

    *number = digits > 0 && digits <= 12 ? strtoll(*text, NULL, 10) : -1;
    *text += digits;
    return *number >= 0;
}

int time_limit_parse(const char *text, double *seconds)
{
    /* By the separators between the numbers. */
    static const struct {
        const char *shape;
        int units[4];
    } forms[] = {
        {"", {MINUTE}},     {":", {MINUTE, 1}},          {"::", {HOUR, MINUTE, 1}},
        {"-", {DAY, HOUR}}, {"-:", {DAY, HOUR, MINUTE}}, {"-::", {DAY, HOUR, MINUTE, 1}},
    };
    char shape[5] = "";
    int64_t numbers[4] = {0}, total = 0;

    *seconds = INFINITY;
    if (text_find((const char *const[]){"unlimited", "infinite", "-1", NULL}, text) >= 0)
        return 0;
    for (size_t i = 0; i == 0 || (shape[i - 1] = *text++); i++)
        if (i == ARRAY_SIZE(numbers) ||
            ((*text || strcmp(shape, "-") != 0) && !take_number(&text, &numbers[i])))
            return -EINVAL;
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        if (strcmp(forms[i].shape, shape) != 0)
            continue;
        for (size_t k = 0; k < ARRAY_SIZE(numbers); k++)
            total += numbers[k] * forms[i].units[k];
        *seconds = total ? ceil((double)total / MINUTE) * MINUTE : INFINITY;
        return (double)total < DURATION_MAX ? 0 : -EINVAL;
    }
    return -EINVAL;
}

void time_span_write(struct buffer *out, double seconds, bool padded)
{
    int64_t all = (int64_t)fmin(fmax(seconds, 0), DURATION_MAX);
    int hours = (int)(all % DAY / HOUR), minutes = (int)(all % HOUR / MINUTE);

    if (seconds >= DURATION_MAX) {
        buffer_add_text(out, "UNLIMITED");
        return;
    }
    if (all >= DAY)
        buffer_printf(out, "%" PRId64 "-", all / DAY);
    if (all >= HOUR || padded)
        buffer_printf(out, "%0*d:", all >= DAY || padded ? 2 : 1, hours);
    buffer_printf(out, "%0*d:%02d", all >= HOUR || padded ? 2 : 1, minutes, (int)(all % MINUTE));
}

static int parse_offset(const char *text, double *offset)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = {
        {"seconds", 1}, {"minutes", MINUTE}, {"hours", HOUR}, {"days", DAY}, {"weeks", 7 * DAY}};
    int sign = *text == '-' ? -1 : 1;
    int64_t count = 0;

    if (*text && (!strchr("+-", *text++) || !take_number(&text, &count)))
        return -EINVAL;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        *offset = (double)(sign * count * units[i].seconds);
        if (strncasecmp(text, units[i].name, strlen(text)) == 0)
            return fabs(*offset) < DURATION_MAX ? 0 : -EINVAL;
    }
    return -EINVAL;
}

/* Gives what follows the first of the formats that reads the text up to one of the `ends`. */
static const char *take_format(const char *text, const char *const *formats, const char *ends,
                               struct tm *time)
{
    for (; *formats; formats++) {
        struct tm read = *time;
        const char *rest = strptime(text, *formats, &read);
        if (rest && strchr(ends, *rest))
            return *time = read, rest + !!*rest;
    }
    return NULL;
}

int time_parse(const char *text, time_t now, bool past, double *moment)
{
    static const char *const words[] = {"today", "tomorrow", "midnight", "elevenses",
                                        "noon",  "fika",     "teatime",  NULL};
    static const int hours[] = {0, 0, 0, 11, 12, 15, 16};
    static const char *const dates[] = {"%Y-%m-%d", "%m/%d/%y", "%m.%d.%y", "%m/%d",
                                        "%m.%d",    "%m%d%y",   "%m%d",     NULL};
    static const char *const clocks[] = {"%H:%M:%S", "%H:%M", "%I:%M:%S %p",
                                         "%I:%M %p", "%I %p", NULL};
    int word = text_find(words, text);
    struct tm time;

    if (strncasecmp(text, "now", 3) == 0) {
        int r = parse_offset(text + 3, moment);
        return *moment = r < 0 ? 0 : *moment + (double)now, r;
    }
    localtime_r(&now, &time);
    time.tm_min = time.tm_sec = 0;
    time.tm_hour = word < 0 ? 0 : hours[word];
    time.tm_mday += word == 1;

    const char *after_date = word < 0 ? take_format(text, dates, "T- ", &time) : NULL;
    const char *clock = after_date ? after_date : text;
    if (word < 0 && (*clock || !after_date) && !take_format(clock, clocks, "", &time))
        return -EINVAL;
    time.tm_isdst = -1;

    struct tm next_day = time;
    next_day.tm_mday++;
    *moment = (double)mktime(&time);
    /* mktime() makes February 30 a day in March. */
    if (after_date && time.tm_mday != next_day.tm_mday - 1)
        return -EINVAL;
    if (!past && !after_date && word != 0 && *moment < (double)now)
        *moment = (double)mktime(&next_day);
    return 0;
}

void time_write(struct buffer *out, double moment)
{
    char text[64];
    struct tm time = {0};

    localtime_r(&(time_t){(time_t)moment}, &time);
    buffer_add(out, text, strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &time));
}

int megabytes_parse(const char *text, int64_t *megabytes)
{
    static const char units[] = "KMGT";
    int64_t number;

    if (!take_number(&text, &number))
        return -EINVAL;
    const char *unit = strchr(units, *text ? toupper((unsigned char)*text) : 'M');
    if (!unit || (*text && text[1] && strcasecmp(text + 1, "b") != 0))
        return -EINVAL;
    *megabytes = *unit == 'K' ? (number + 1023) / 1024 : number << 10 * (unit - units - 1);
    return *megabytes <= INT64_C(1) << 40 ? 0 : -EINVAL;
}

void megabytes_write(struct buffer *out, int64_t megabytes)
{
    const char *unit = "MGT";

    for (; megabytes && megabytes % 1024 == 0 && unit[1]; unit++)
        megabytes /= 1024;
    buffer_printf(out, "%" PRId64 "%.*s", megabytes, megabytes != 0, unit);
}
