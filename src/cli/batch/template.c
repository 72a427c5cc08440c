#include "cli/batch/template.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>

#include "base/shell.h"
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

/* Braces are common in awk, sed, jq and the shell, where they mostly hold more than a name. */
static bool looks_like_name(const char *word)
{
    const char *first = word + strspn(word, " ");

    for (const char *c = word; *c; c++)
        if (!isalnum((unsigned char)*c) && !(*c & 0x80) && !strchr("_-./? ", *c))
            return false;
    return (isalnum((unsigned char)*first) || (*first & 0x80)) && !strstr(word, "..") &&
           !shell_is_among(" exit getline next nextfile print printf ", first, strcspn(first, " "));
}

/* A format may follow, as in Python's {lr:.3f}. */
static char *name_at(const char *at)
{
    size_t size = strcspn(at + 1, "{}"), name = strcspn(at + 1, "{}:");
    bool has_format = name < size && size - name > 1 &&
                      strspn(at + 2 + name, "0123456789.,<>^+-defgs%") == size - name - 1;

    return xstrndup(at + 1, at[1 + size] != '}' ? 0 : has_format ? name : size);
}

static bool is_near_a_name(const struct template *template, const char *word)
{
    struct suggestion nearest = {.typed = word};

    if (!template->names)
        suggestion_offer(&nearest, "item");
    FOR_EACH_STRING(name, template->names ? template->names : &(struct buffer){0})
        if (strlen(name) > 3)
            suggestion_offer(&nearest, name);
    return nearest.best;
}

static bool has_names(const struct template *template)
{
    bool named = false;

    FOR_EACH_STRING(name, template->names ? template->names : &(struct buffer){0})
        named |= name[strspn(name, "0123456789")] != '\0';
    return named;
}

/* GNU parallel has {%} and {1}. What follows one of the marks is the shell's, curl's, git's or a
 * pattern's. Where no column has a name, a name is in doubt only in a path, or in a command that
 * has no placeholder. */
size_t template_doubt(const struct template *template, const char *text, const char *at)
{
    if (template->marker || *at != '{' || (at > text && strchr("$%@{])", at[-1])) ||
        in_braces(template, text, at).size)
        return 0;

    size_t size = strcspn(at + 1, "{}") + 2;
    AUTO_FREE char *word = name_at(at);
    bool is_word = at == text || at[-1] == ' ';
    bool is_in_path = *word && ((at > text && at[-1] == '/' && word[1]) || at[size] == '/' ||
                                (at[size] == '.' && isalpha((unsigned char)at[size + 1])));
    bool is_meant = strcmp(word, "%") == 0 || (*word && is_near_a_name(template, word)) ||
                    (looks_like_name(word) &&
                     (has_names(template) || is_in_path || template->lacks_placeholder ||
                      (isdigit((unsigned char)*word) && (is_word || *word == '1'))));
    return is_meant ? size : 0;
}

struct placeholder template_at(const struct template *template, const char *text, const char *at)
{
    if (template->marker && strncmp(at, template->marker, strlen(template->marker)) == 0)
        return (struct placeholder){strlen(template->marker), PLACE_ITEM, .column = ALL_COLUMNS};
    if (template->marker)
        return (struct placeholder){0};
    AUTO_FREE char *name = *at == '\\' && at[1] == '{' ? name_at(at + 1) : NULL;
    if (name && (in_braces(template, text, at + 1).size || template_doubt(template, text, at + 1) ||
                 (looks_like_name(name) && *name > '9')))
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
    AUTO_FREE char *copy = modifier == PLACE_ITEM ? NULL : xstrdup(value);

    if (modifier == PLACE_NUMBER) {
        buffer_printf(out, "%" PRId64, number);
    } else if (!copy || !*value) {
        buffer_add_text(out, value);
    } else if (modifier == PLACE_DIRECTORY) {
        buffer_add_text(out, dirname(copy));
    } else {
        const char *start = modifier == PLACE_NO_EXTENSION ? value : basename(copy);
        const char *dot = strrchr(strrchr(start, '/') ? strrchr(start, '/') : start, '.');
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
