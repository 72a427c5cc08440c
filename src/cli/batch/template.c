#include "cli/batch/template.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>

#include "base/text.h"

static const char *const endings[PLACE_COUNT] = {"", ".", "/", "//", "/.", "#"};

/* The placeholder whose column is named by so many bytes after its brace. */
static struct placeholder with_ending(const char *at, size_t name_size, size_t column)
{
    for (enum modifier modifier = 0; modifier < (name_size ? PLACE_NUMBER : PLACE_COUNT);
         modifier++) {
        size_t size = 1 + name_size + strlen(endings[modifier]);
        if (strncmp(at + 1 + name_size, endings[modifier], strlen(endings[modifier])) != 0)
            continue;
        bool may_be_empty = at[size] == '?';
        if (at[size + may_be_empty] == '}')
            return (struct placeholder){size + may_be_empty + 1, modifier, column, may_be_empty};
    }
    return (struct placeholder){0};
}

static struct placeholder with_exact_name(const char *at, const char *name, size_t column)
{
    return strncasecmp(at + 1, name, strlen(name)) == 0 ? with_ending(at, strlen(name), column)
                                                        : (struct placeholder){0};
}

/* In any letter case, and without the # with which a header may start. */
static struct placeholder with_like_name(const char *at, const char *name, size_t column)
{
    size_t size = text_match_prefix(at + 1, name + (*name == '#' ? strspn(name, "# ") : 0));
    return size > 0 ? with_ending(at, size, column) : (struct placeholder){0};
}

static struct placeholder find_name(const struct buffer *names, const char *at,
                                    struct placeholder (*match)(const char *at, const char *name,
                                                                size_t column))
{
    struct placeholder found = {0};
    size_t column = 0;

    FOR_EACH_STRING(name, names)
        found = found.size ? found : match(at, name, column++);
    return found;
}

/* ${name} is the shell's. A name comes before a column's number. */
static struct placeholder in_braces(const struct template *template, const char *text,
                                    const char *at)
{
    struct placeholder found = with_ending(at, 0, ALL_COLUMNS);

    if (found.size || (at > text && at[-1] == '$'))
        return found;
    if (!template->names)
        return with_exact_name(at, "item", ALL_COLUMNS);

    size_t digits = strspn(at + 1, "0123456789"), number = digits ? strtoul(at + 1, NULL, 10) : 0;
    found = find_name(template->names, at, with_exact_name);
    if (!found.size && number >= 1 && number <= template->width)
        found = with_ending(at, digits, number - 1);
    return found.size ? found : find_name(template->names, at, with_like_name);
}

/* Braces are common in awk, jq and the shell, where they mostly hold more than a name. */
static bool looks_like_name(const char *word)
{
    bool has_letter = false;

    for (const char *c = word; *c; c++) {
        has_letter = has_letter || isalnum((unsigned char)*c) || (*c & 0x80);
        if (!isalnum((unsigned char)*c) && !(*c & 0x80) && !strchr("_-./? ", *c))
            return false;
    }
    return has_letter && !strstr(word, "..") && strncmp(word + strspn(word, " "), "print", 5) != 0;
}

/* GNU parallel has {%} and {1}, and Python has {lr:.3f}. */
size_t template_doubt(const struct template *template, const char *text, const char *at)
{
    if (template->marker || *at != '{' || (at > text && at[-1] == '$') ||
        in_braces(template, text, at).size)
        return 0;

    size_t size = strcspn(at + 1, "{}");
    AUTO_FREE char *word = xstrndup(at + 1, size);
    AUTO_FREE char *unformatted = xasprintf("{%.*s}", (int)strcspn(word, ":"), word);
    bool is_meant = template->names
                        ? looks_like_name(word) ||
                              (*word != ':' && in_braces(template, unformatted, unformatted).size)
                        : *word == '1' && with_ending(at, 1, 0).size;
    return at[1 + size] == '}' && (is_meant || strcmp(word, "%") == 0) ? size + 2 : 0;
}

struct placeholder template_at(const struct template *template, const char *text, const char *at)
{
    if (template->marker && strncmp(at, template->marker, strlen(template->marker)) == 0)
        return (struct placeholder){strlen(template->marker), PLACE_ITEM, .column = ALL_COLUMNS};
    if (template->marker)
        return (struct placeholder){0};
    if (*at == '\\' && at[1] == '{' &&
        (in_braces(template, text, at + 1).size || template_doubt(template, text, at + 1)))
        return (struct placeholder){2, .modifier = PLACE_BRACE};
    return *at == '{' ? in_braces(template, text, at) : (struct placeholder){0};
}

struct placeholder template_next(const struct template *template, const char *text, const char **at)
{
    while (**at) {
        struct placeholder found = template_at(template, text, *at);
        *at += MAX(found.size, 1);
        if (found.size && found.modifier != PLACE_BRACE)
            return found;
    }
    return (struct placeholder){0};
}

bool template_names_column(const struct buffer *command, const char *name)
{
    const struct buffer names = {(char *)name, strlen(name) + 1, 0};
    bool named = false;

    if (!name[strspn(name, "0123456789#./")])
        return false;
    FOR_EACH_STRING(word, command)
        for (const char *at = word; !named && (at = strchr(at, '{')); at++) {
            struct placeholder found = template_at(&(struct template){.names = &names}, word, at);
            named = found.size && found.column == 0;
        }
    return named;
}

void template_value(enum modifier modifier, const char *value, int64_t number, struct buffer *out)
{
    const char *slash = strrchr(value, '/');
    const char *base = slash ? slash + 1 : value;
    const char *dot = strrchr(base, '.');

    if (modifier == PLACE_NUMBER) {
        buffer_printf(out, "%" PRId64, number);
    } else if (modifier == PLACE_DIRECTORY) {
        AUTO_FREE char *copy = xstrdup(value);
        buffer_add_text(out, dirname(copy));
    } else {
        const char *start = modifier == PLACE_BASENAME || modifier == PLACE_STEM ? base : value;
        bool cut = dot && (modifier == PLACE_NO_EXTENSION || modifier == PLACE_STEM);
        buffer_add(out, start, cut ? (size_t)(dot - start) : strlen(start));
    }
}

/* As in a shell, several values make several words: the first gets what is before, and the last
 * what is after. */
static void add_values(struct placeholder placeholder, const struct buffer *values, int64_t number,
                       struct buffer *out)
{
    size_t column = 0;

    if (placeholder.modifier == PLACE_BRACE) {
        buffer_add_text(out, "{");
        return;
    }
    if (placeholder.modifier == PLACE_NUMBER) {
        template_value(PLACE_NUMBER, "", number, out);
        return;
    }
    FOR_EACH_STRING(value, values) {
        buffer_add(out, "", column > 0 && placeholder.column == ALL_COLUMNS);
        if (placeholder.column == column++ || placeholder.column == ALL_COLUMNS)
            template_value(placeholder.modifier, value, number, out);
    }
}

static void double_percents(struct buffer *text, size_t from)
{
    AUTO_BUFFER struct buffer rest = {0};

    buffer_add(&rest, buffer_text(text) + from, text->size - from);
    buffer_resize(text, from);
    for (size_t i = 0; i < rest.size; i++)
        buffer_add(text, rest.data[i] == '%' ? "%%" : &rest.data[i], rest.data[i] == '%' ? 2 : 1);
}

/* Gives a bit for each modifier that it met. */
static unsigned fill(const struct template *template, const char *word, const struct buffer *values,
                     int64_t number, struct buffer *out)
{
    unsigned met = 0;

    for (const char *at = word; *at;) {
        struct placeholder placeholder = template_at(template, word, at);
        size_t before = out->size;
        if (placeholder.size)
            add_values(placeholder, values, number, out);
        else
            buffer_add(out, at, 1);
        if (placeholder.size && template->doubles_percent)
            double_percents(out, before);
        met |= (unsigned)(placeholder.size > 0 && placeholder.modifier != PLACE_BRACE)
               << placeholder.modifier;
        at += MAX(placeholder.size, 1);
    }
    buffer_add(out, "", 1);
    return met;
}

bool template_fill(const struct template *template, const char *word, const struct buffer *values,
                   int64_t number, struct buffer *out)
{
    size_t before = out->size;
    unsigned met = fill(template, word, values, number, out);

    if (template->grouped && template->repeats_words && (met & ~(1U << PLACE_NUMBER))) {
        buffer_resize(out, before);
        FOR_EACH_STRING(value, values)
            fill(template, word, &(struct buffer){value, strlen(value) + 1, 0}, number, out);
    }
    return met;
}
