#include "config/amounts.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "base/shell.h"
#include "base/units.h"

static bool is_about_memory(const struct key *key)
{
    return key->type == &type_memory || key->option == &value_memory;
}

static bool may_be_off(const struct key *key)
{
    return key->fallback && strcmp(key->fallback, "off") == 0;
}

static int read_amount(const struct key *key, const char *text, void *field, char **why)
{
    bool memory = is_about_memory(key), share = text[strlen(text) - 1] == '%';
    AUTO_FREE char *number = xstrndup(text, strlen(text) - share);
    double amount = 0;
    int64_t bytes = 0;

    if (may_be_off(key) && strcasecmp(text, "off") == 0)
        return 0;
    int r = memory && !share ? parse_size(text, &bytes) : parse_number(number, &amount);
    if (share)
        amount = memory ? floor(amount / 100 * machine_memory() / MIB) * MIB
                        : round(amount * 10 * machine_cpus()) / 1000;
    amount += (double)bytes;
    if (r < 0 || amount < key->min || amount > key->max)
        return explain(why, -EINVAL,
                       "must be an amount above 0 such as %s, or a share such as 50%%%s",
                       memory ? "8G" : "4", may_be_off(key) ? ", or off" : "");
    *(double *)field = amount;
    return 0;
}

static void print_amount(const struct key *key, const void *field, struct buffer *out)
{
    double amount = *(const double *)field;

    if (isnan(amount))
        return;
    if (amount == MEMORY_AUTO || (amount == 0 && may_be_off(key)))
        buffer_add_text(out, amount == 0 ? "off" : "auto");
    else if (is_about_memory(key))
        buffer_add_text(out, format_size((int64_t)amount).text);
    else
        buffer_printf(out, "%.10g", amount);
}

static int read_size(const struct key *key UNUSED, const char *text, void *field, char **why)
{
    if (parse_size(text, field) < 0)
        return explain(why, -EINVAL, "must be a size, such as 64K, 10M or 1G");
    return 0;
}

static void print_size(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    buffer_add_text(out, format_size(*(const int64_t *)field).text);
}

static char *doubt_bytes(const struct key *key, const char *text)
{
    return is_about_memory(key)      ? size_doubt(text, BARE_MEMORY_MIN)
           : key->type == &type_size ? size_doubt(text, MIB)
                                     : NULL;
}

/* `10/s`, `30/m` or `1/5s`. */
static int read_rate(const struct key *key UNUSED, const char *text, void *field, char **why)
{
    const char *slash = strchr(text, '/'), *unit = slash ? slash + 1 + strspn(slash + 1, " ") : "";
    AUTO_FREE char *count_text = xstrndup(text, strcspn(text, "/"));
    AUTO_FREE char *period_text = xasprintf("%s%s", isalpha((unsigned char)*unit) ? "1" : "", unit);
    double count, period;

    if (strcasecmp(text, "off") == 0)
        return 0;
    if (parse_number(count_text, &count) < 0 || parse_duration(period_text, &period) < 0 ||
        !(period / count >= 1e-6 && period / count <= 86400))
        return explain(why, -EINVAL,
                       "must be a rate such as 10/s or 30/m, of at least one a day, or off");
    *(double *)field = period / count;
    return 0;
}

static void print_rate(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    double interval = *(const double *)field;

    if (interval == 0)
        buffer_add_text(out, "off");
    else if (interval <= 1)
        buffer_printf(out, "%.10g/s", 1 / interval);
    else
        buffer_printf(out, "1/%s", format_duration(interval).text);
}

static int read_devices(const struct key *key UNUSED, const char *text, void *field, char **why)
{
    AUTO_FREE char *copy = xstrdup(text);
    struct gpu_list *list = field;
    struct buffer *names = &list->names;
    char *rest = copy;
    size_t count = 0;

    list->is_auto = strcasecmp(text, "auto") == 0;
    if (list->is_auto || strcasecmp(text, "none") == 0)
        return 0;
    for (const char *name; (name = strtok_r(rest, ", \t", &rest));) {
        bool is_index = !name[strspn(name, "0123456789")];
        bool is_uuid = (strncmp(name, "GPU-", 4) == 0 || strncmp(name, "MIG-", 4) == 0) &&
                       !name[strspn(name, SHELL_NAME_CHARACTERS "-/")];
        if ((!is_index && !is_uuid) || ++count > GPUS_MAX)
            return explain(
                why, -EINVAL,
                "must be auto, none, or a list of at most %d indexes or UUIDs, such as 0,1",
                GPUS_MAX);
        FOR_EACH_STRING(earlier, names)
            if (strcmp(earlier, name) == 0)
                return explain(why, -EINVAL, "names GPU %s twice", name);
        buffer_add_string(names, name);
    }
    return 0;
}

static void print_devices(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    const struct gpu_list *list = field;

    FOR_EACH_STRING(name, &list->names)
        buffer_printf(out, "%s%s", out->size ? "," : "", name);
    if (out->size == 0)
        buffer_add_text(out, list->is_auto ? "auto" : "none");
    else if (!out->data[strspn(out->data, "0123456789")])
        buffer_add_text(out, ",");
}

static char *doubt_index(const struct key *key UNUSED, const char *text)
{
    AUTO_BUFFER struct buffer indexes = {0};
    int64_t count;

    if (parse_integer(text, 0, GPUS_MAX, &count) < 0)
        return NULL;
    for (int i = 0; i < count; i++)
        buffer_printf(&indexes, "%d%s", i, i == 0 || i + 1 < count ? "," : "");
    return xasprintf(
        "could be a count or an index; write \"%s\" for a count of %s, or \"%s,\" for the GPU with that index",
        count ? indexes.data : "none", text, text);
}

static int read_need(const struct key *key, const char *text, void *field, char **why)
{
    int64_t bytes;
    /* A bare number is judged by doubt_bytes(), as that of any other size is. */
    AUTO_JSON json_t *value = is_about_memory(key) && parse_size(text, &bytes) == 0
                                  ? json_integer(bytes)
                                  : key->option->parse(text, why);

    if (!value || !key->option->accepts(key->option, value))
        return explain(why, -EINVAL, "must be %s",
                       value ? key->option->must_be : key->option->expected);
    if (key->type == &type_uses)
        *(json_t **)field = TAKE(value);
    else
        *(double *)field = json_is_string(value) ? MEMORY_AUTO : json_number_value(value);
    return 0;
}

static void print_uses(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    const char *name;
    json_t *count;

    json_object_foreach(*(json_t *const *)field, name, count)
        buffer_printf(out, "%s%s=%lld", out->size ? " " : "", name, json_integer_value(count));
}

static int read_cap(const struct key *key, const char *text, void *field, char **why)
{
    bool memory = is_about_memory(key), count = key->option == &value_count;
    bool share = !count && text[strlen(text) - 1] == '%';
    AUTO_FREE char *number = xstrndup(text, strlen(text) - share);
    double amount = strcasecmp(text, "none") == 0 ? INFINITY : 0;
    int64_t whole = 0;

    int r = isinf(amount)      ? 0
            : count            ? parse_integer(text, 0, INT32_MAX, &whole)
            : memory && !share ? parse_size(text, &whole)
                               : parse_number(number, &amount);
    if (r < 0 || amount < 0 || (share && amount > 100) || (isfinite(amount) && amount > 1e6))
        return explain(why, -EINVAL, "must be %s, or none for no cap",
                       count    ? "a whole number"
                       : memory ? "a size such as 8G, a share such as 50%"
                                : "an amount such as 2, a share such as 50%");
    *(double *)field = share ? -amount / 100 : amount + (double)whole;
    return 0;
}

static void print_cap(const struct key *key, const void *field, struct buffer *out)
{
    if (isinf(*(const double *)field))
        buffer_add_text(out, "none");
    else
        print_amount(key, field, out);
}

static int read_weight(const struct key *key, const char *text, void *field, char **why)
{
    if (parse_number(text, field) < 0 || *(double *)field < key->min || *(double *)field > key->max)
        return explain(why, -EINVAL, "must be a weight from %g to %g, such as 2", key->min,
                       key->max);
    return 0;
}

const struct key_type type_cpus = {read_amount, .print = print_amount};
const struct key_type type_memory = {read_amount, print_amount, .doubt = doubt_bytes};
const struct key_type type_size = {read_size, print_size, .doubt = doubt_bytes};
const struct key_type type_rate = {read_rate, .print = print_rate};
const struct key_type type_devices = {read_devices, print_devices, .is_list = true,
                                      .doubt = doubt_index};
const struct key_type type_need = {read_need, print_amount, .doubt = doubt_bytes};
const struct key_type type_uses = {read_need, print_uses, .is_list = true};
const struct key_type type_cap = {read_cap, print_cap, .doubt = doubt_bytes};
const struct key_type type_weight = {read_weight, .print = print_amount};
