#include "slurm/syntax/options.h"

#include <errno.h>
#include <getopt.h>

#define FIRST_LONG 256

#define FOR_EACH_OPTION(option, known)                                                             \
    for (const struct slurm_option *const *list = (known)->lists; *list; list++)                   \
        for (const struct slurm_option *(option) = *list; (option)->names; (option)++)

static int name_size(const char *names)
{
    return (int)strcspn(names, " ");
}

const char *option_get(const json_t *values, const char *name)
{
    return json_string_value(json_object_get(values, name));
}

void option_set(json_t *values, const char *name, const char *text)
{
    json_object_set_new(values, name, json_string_nocheck(text));
}

static const struct slurm_option *find_letter(const struct option_lists *known, char letter)
{
    FOR_EACH_OPTION(option, known)
        if (option->letter == letter)
            return option;
    return NULL;
}

const struct slurm_option *options_find(const struct option_lists *known, const char *name)
{
    FOR_EACH_OPTION(option, known)
        if ((size_t)name_size(option->names) == strlen(name) &&
            strncmp(option->names, name, strlen(name)) == 0)
            return option;
    return NULL;
}

/* The options as getopt_long() takes them. It gives FIRST_LONG plus the index of an option's first
 * name. */
struct getopt_table {
    struct option *longs;
    size_t long_count;
    struct buffer letters;
};

static void table_free(struct getopt_table *table)
{
    for (size_t i = 0; i < table->long_count; i++)
        free((char *)table->longs[i].name);
    free(table->longs);
    buffer_free(&table->letters);
}

static void table_add(struct getopt_table *table, const struct option_lists *known,
                      const struct slurm_option *option)
{
    int argument = option->value == NO_VALUE      ? no_argument
                   : option->value == MAYBE_VALUE ? optional_argument
                                                  : required_argument;
    int code = FIRST_LONG + (int)table->long_count;
    AUTO_FREE char *first = xstrndup(option->names, (size_t)name_size(option->names));

    if (option->letter && find_letter(known, option->letter) == option)
        buffer_printf(&table->letters, "%c%.*s", option->letter, argument, "::");
    if (options_find(known, first) != option)
        return;
    for (const char *name = option->names; *name; name += name_size(name), name += !!*name)
        *APPEND(table->longs, table->long_count) =
            (struct option){xstrndup(name, (size_t)name_size(name)), argument, NULL, code};
}

static int take(const struct slurm_option *option, const char *value, json_t *values, char **why)
{
    AUTO_FREE char *name = xstrndup(option->names, (size_t)name_size(option->names));
    const char *earlier = option->value == LIST_VALUE ? option_get(values, name) : NULL;
    AUTO_FREE char *text = earlier ? xasprintf("%s,%s", earlier, value) : xstrdup(value);

    if (option->kind == OPTION_REFUSED)
        return explain(why, -EINVAL, "--%s cannot be honoured: %s", name, option->text);
    option_set(values, name, text);
    return 0;
}

/* getopt_long() only prints its complaints, which are those of Slurm's commands too. */
static int next_option(const struct getopt_table *table, int argc, char **argv, char **why)
{
    AUTO_FREE char *complaint = NULL;
    FILE *real = stderr;
    size_t size = 0;

    if (!(stderr = open_memstream(&complaint, &size)))
        out_of_memory();
    int found = getopt_long(argc, argv, table->letters.data, table->longs, NULL);
    fclose(stderr);
    stderr = real;
    if (size > 0)
        explain(why, 0, "%.*s; --help lists the options", (int)(size - strlen(": \n")),
                complaint + strlen(": "));
    return size > 0 ? -EINVAL : MAX(found, 0);
}

int options_parse(const struct option_lists *known, char *const *argv, bool stops, json_t *values,
                  struct buffer *words, char **why)
{
    __attribute__((cleanup(table_free))) struct getopt_table table = {0};
    AUTO_FREE char **all = NULL;
    size_t count = 0;
    int r;

    buffer_add_text(&table.letters, stops ? "+" : "-");
    FOR_EACH_OPTION(option, known)
        table_add(&table, known, option);
    *APPEND(table.longs, table.long_count) = (struct option){0};
    for (*APPEND(all, count) = (char *)""; *argv; argv++)
        *APPEND(all, count) = *argv;

    for (optind = 0; (r = next_option(&table, (int)count, all, why)) > 0;)
        if (r == 1)
            buffer_add_string(words, optarg);
        else if (take(r >= FIRST_LONG ? options_find(known, table.longs[r - FIRST_LONG].name)
                                      : find_letter(known, (char)r),
                      optarg ? optarg : "", values, why) < 0)
            return -EINVAL;
    for (size_t i = (size_t)optind; r == 0 && i < count; i++)
        buffer_add_string(words, all[i]);
    return r;
}

void options_print(const struct option_lists *known, FILE *out)
{
    static const char *const headings[] = {
        "Options", "Accepted, but without meaning on one machine", "Refused"};

    for (enum option_kind kind = 0; kind < ARRAY_SIZE(headings); kind++) {
        const char *heading = headings[kind];
        FOR_EACH_OPTION(option, known) {
            AUTO_FREE char *name = xstrndup(option->names, (size_t)name_size(option->names));
            if (option->kind != kind || options_find(known, name) != option)
                continue;
            if (heading)
                fprintf(out, "\n%s:\n", TAKE(heading));
            if (option->letter && find_letter(known, option->letter) == option)
                fprintf(out, "  -%c, ", option->letter);
            else
                fputs("      ", out);
            fprintf(out, "--%-*s%s\n", option->text ? 20 : 0, name,
                    option->text ? option->text : "");
        }
    }
}

void list_split(const char *list, const char *separators, struct buffer *items)
{
    bool bracketed = false;

    for (const char *at = list; list; at++) {
        bracketed = *at == '[' || (bracketed && *at != ']');
        if (*at && (bracketed || !strchr(separators, *at)))
            continue;
        if (at > list)
            buffer_printf_string(items, "%.*s", (int)(at - list), list);
        list = *at ? at + 1 : NULL;
    }
}

bool list_has(const char *list, const char *item)
{
    size_t size = strlen(item);

    for (; list; list = strchr(list, ','), list = list ? list + 1 : NULL)
        if (strncmp(list, item, size) == 0 && (!list[size] || list[size] == ','))
            return true;
    return false;
}
