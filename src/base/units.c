#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *names[6];
    double scale;
};

/* Largest first. Each table ends with an empty row. */
static const struct unit time_units[] = {
    {{"d", "day", "days"}, 86400},
    {{"h", "hr", "hour", "hours"}, 3600},
    {{"m", "min", "mins", "minute", "minutes"}, 60},
    {{"s", "sec", "secs", "second", "seconds"}, 1},
    {{"ms", "msec"}, 0.001},
    {{NULL}, 0},
};

static const struct unit size_units[] = {
    {{"T", "TB", "TiB"}, 0x1p40}, {{"G", "GB", "GiB"}, 0x1p30}, {{"M", "MB", "MiB"}, 0x1p20},
    {{"K", "KB", "KiB"}, 0x1p10}, {{"B", "bytes"}, 1},          {{NULL}, 0},
};

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *value)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end)
        return -EINVAL;
    if (errno || number < min || number > max)
        return -ERANGE;
    *value = number;
    return 0;
}

/* Reads a number and its unit, and steps past them. A bare number has the scale 0. */
static int read_quantity(const char **text, const struct unit *units, double *number, double *scale)
{
    char digits[32];
    size_t size = strspn(*text, "0123456789.");
    if (size == 0 || size >= sizeof(digits))
        return -EINVAL;
    snprintf(digits, size + 1, "%s", *text);
    char *end;
    *number = strtod(digits, &end);
    if (*end)
        return -EINVAL;

    const char *name = *text + size + strspn(*text + size, " \t");
    for (size = 0; isalpha((unsigned char)name[size]);)
        size++;
    *text = name + size + strspn(name + size, " \t");
    *scale = 0;
    for (; units->scale > 0; units++)
        for (const char *const *known = units->names; *known; known++)
            if (strlen(*known) == size && strncasecmp(*known, name, size) == 0)
                *scale = units->scale;
    return size > 0 && *scale == 0 ? -EINVAL : 0;
}

int parse_number(const char *text, double *value)
{
    double scale;
    return read_quantity(&text, &size_units[ARRAY_SIZE(size_units) - 1], value, &scale) < 0 || *text
               ? -EINVAL
               : 0;
}

/* "10:00" is ten hours to a clock and ten minutes to Slurm, so it needs days or seconds too. */
static int parse_clock_duration(const char *text, double *seconds)
{
    static const double scales[] = {86400, 3600, 60, 1}, bounds[] = {INFINITY, 24, 60, 60};
    size_t first = strchr(text, '-') ? 0 : 1, part = first;
    double total = 0;

    for (;; text++) {
        size_t size = strspn(text, "0123456789");
        double number = strtod(text, NULL);
        if (size == 0 || part == ARRAY_SIZE(scales) || (part > first && number >= bounds[part]))
            return -EINVAL;
        total += number * scales[part++];
        text += size;
        if (*text != (part == 1 ? '-' : ':'))
            break;
    }
    if (*text || part - first < 3)
        return -EINVAL;
    if (total > DURATION_MAX)
        return -ERANGE;
    *seconds = total;
    return 0;
}

int parse_duration(const char *text, double *seconds)
{
    if (strchr(text, ':'))
        return parse_clock_duration(text, seconds);
    if (strcasecmp(text, "never") == 0) {
        *seconds = INFINITY;
        return 0;
    }
    double total = 0;
    const char *rest = text;
    do {
        bool first = rest == text;
        double number, scale;
        if (read_quantity(&rest, time_units, &number, &scale) < 0)
            return -EINVAL;
        /* "1h30" could mean minutes or seconds. */
        if (scale == 0 && (!first || *rest))
            return -EINVAL;
        total += scale > 0 ? number * scale : number;
    } while (*rest);
    if (total > DURATION_MAX)
        return -ERANGE;
    *seconds = total;
    return 0;
}

int parse_size(const char *text, int64_t *bytes)
{
    double number, scale;
    if (read_quantity(&text, size_units, &number, &scale) < 0 || *text)
        return -EINVAL;
    double total = scale > 0 ? number * scale : number;
    if (total > 0x1p60)
        return -ERANGE;
    if (scale <= 1 && total != (double)(int64_t)total)
        return -EINVAL;
    *bytes = (int64_t)total;
    return 0;
}

char *size_doubt(const char *text, size_t least)
{
    if (text[strspn(text, "0123456789")] || strtod(text, NULL) == 0 ||
        strtod(text, NULL) >= (double)least)
        return NULL;
    return xasprintf("has no unit; write %sM for MiB, %sG for GiB, or %sB for bytes", text, text,
                     text);
}

const char *signal_name(int number)
{
#define NAMED(name) [SIG##name] = #name
    static const char *const names[NSIG] = {
        NAMED(HUP),    NAMED(INT),  NAMED(QUIT),  NAMED(ILL),  NAMED(TRAP), NAMED(ABRT),
        NAMED(BUS),    NAMED(FPE),  NAMED(KILL),  NAMED(USR1), NAMED(SEGV), NAMED(USR2),
        NAMED(PIPE),   NAMED(ALRM), NAMED(TERM),  NAMED(CHLD), NAMED(CONT), NAMED(STOP),
        NAMED(TSTP),   NAMED(TTIN), NAMED(TTOU),  NAMED(URG),  NAMED(XCPU), NAMED(XFSZ),
        NAMED(VTALRM), NAMED(PROF), NAMED(WINCH), NAMED(POLL), NAMED(PWR),  NAMED(SYS),
#ifdef SIGSTKFLT
        NAMED(STKFLT),
#endif
    };

    return number > 0 && number < NSIG ? names[number] : NULL;
}

int parse_signal(const char *text, int *number)
{
    int64_t value = 0;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int i = 1; i < NSIG; i++)
        if (signal_name(i) && strcasecmp(signal_name(i), name) == 0)
            value = i;
    if (!value && parse_integer(text, 1, NSIG - 1, &value) < 0)
        return -EINVAL;
    *number = (int)value;
    return 0;
}

static struct label PRINTF(1, 2) label(const char *format, ...)
{
    struct label label;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.text, sizeof(label.text), format, arguments);
    va_end(arguments);
    return label;
}

static struct label in_largest_whole_unit(double value, const struct unit *units)
{
    for (; value > 0 && units->scale > 0; units++) {
        int64_t count = (int64_t)(value / units->scale + 0.5);
        if ((double)count * units->scale == value)
            return label("%" PRId64 "%s", count, units->names[0]);
    }
    return value > 0 ? label("%.9f", value) : label("0");
}

struct label format_duration(double seconds)
{
    return isinf(seconds) ? label("never") : in_largest_whole_unit(seconds, time_units);
}

struct label format_size(int64_t bytes)
{
    return in_largest_whole_unit((double)bytes, size_units);
}

struct label approximate_duration(double seconds)
{
    if (seconds < 0.9995)
        return label("%.0fms", seconds > 0 ? seconds * 1000 : 0);
    if (seconds < 59.95)
        return label("%.1fs", seconds);
    int64_t whole = (int64_t)(seconds + 0.5);
    if (whole < 3600)
        return label("%" PRId64 "m%02" PRId64 "s", whole / 60, whole % 60);
    if (whole < 86400)
        return label("%" PRId64 "h%02" PRId64 "m", whole / 3600, whole / 60 % 60);
    return label("%" PRId64 "d%02" PRId64 "h", whole / 86400, whole / 3600 % 24);
}

struct label approximate_size(double bytes)
{
    for (const struct unit *unit = size_units; unit->scale > 1; unit++)
        if (bytes >= unit->scale)
            return label("%.1f%s", bytes / unit->scale, unit->names[0]);
    return label("%.0fB", bytes);
}
