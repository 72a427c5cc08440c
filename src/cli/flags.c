#include "cli/flags.h"

#include <getopt.h>

#include "base/text.h"
#include "base/units.h"
#include "wire/options.h"

#define FLAGS_MAX 80
#define FIRST_LONG 256

const struct flag common_flags[] = {
    {"socket", 0, "PATH", "the daemon's socket", &value_bytes, NULL},
    {"help", 'h', NULL, "print this help", NULL, NULL},
    {0},
};

const struct flag job_flags[] = {
    {"command", 'c', "TEXT", "run TEXT in a shell", &value_bytes, NULL},
    {"shell", 0, "SHELL", "the shell for -c, with any options, instead of bash", &value_bytes,
     NULL},
    {"stdin", 0, "FILE|-", "the job's standard input", &value_bytes, NULL},
    {0},
};

static const struct value_type value_since = {
    option_past, .expected = "a time such as yesterday or 2027-03-01, or a duration such as 2h"};

static const struct value_type value_cells = {option_variable, "COLUMN=VALUE", .repeats = true};

/* clang-format off */
#define FILTER_FLAGS \
    {"state", 0, "STATES", "jobs in one of these states", &value_words, "state"}, \
    {"since", 0, "TIME", "jobs submitted since then, or since so long ago", &value_since, "since"}, \
    {"where", 0, "COLUMN=VALUE", "jobs of a batch with this cell; may be repeated", &value_cells, "where"}, \
    {"user", 0, "NAME", "jobs of this user; for the admin, all is everyone", &value_text, "user"}, \
    {"all", 'a', NULL, "all your jobs; root's listings have everyone's", NULL, "all"}
/* clang-format on */

const struct flag selector_flags[] = {
    {"pool", 'p', "NAME", "jobs of this pool", &value_text, "pool"},
    {"label", 0, "TEXT", "jobs with this label", &value_text, "label"},
    FILTER_FLAGS,
    {0},
};

const struct flag revision_flags[] = {
    {"pool", 'p', "NAME", "jobs of this pool", &value_text, "pool"},
    {"label", 0, "TEXT", "jobs with this label", &value_labels, "labels"},
    FILTER_FLAGS,
    {"set-pool", 0, "NAME", "move them to this pool", &value_text, NULL},
    {"set-label", 0, "TEXT", "replace their labels; may be repeated", &value_labels, NULL},
    {0},
};

const struct flag json_flag[] = {
    {"json", 0, NULL, "print JSON, an object a line", NULL, NULL},
    {0},
};

const struct flag pool_flag[] = {
    {"pool", 'p', "NAME", "the pool, instead of the default one", &value_text, "pool"},
    {0},
};

const struct flag *flag_at(const struct command *command, size_t index)
{
    for (size_t list = 0; list < ARRAY_SIZE(command->flags); list++)
        for (const struct flag *flag = command->flags[list]; flag && flag->name; flag++)
            if (index-- == 0)
                return flag;
    FOR_EACH_FIELD(field)
        if (command->job_options && job_fields[field].option.name &&
            !field_is(field, command->job_options) &&
            !(command->selects && (field == FIELD_POOL || field == FIELD_LABELS)) && index-- == 0)
            return &job_fields[field].option;
    return index < ARRAY_SIZE(common_flags) - 1 ? &common_flags[index] : NULL;
}

int flag_read(const struct flag *flag, const char *text, json_t *target, char **why)
{
    const char *key = flag->field ? flag->field : flag->name;
    json_t *earlier = json_object_get(target, key);
    AUTO_FREE char *note = NULL;
    AUTO_JSON json_t *value = flag->argument ? flag->type->parse(text, &note) : json_true();

    if (value && flag->type == &value_gpu_memory && !flag->type->accepts(flag->type, value))
        return explain(why, -EINVAL, "--%s must be %s, such as 16G, not \"%s\"", flag->name,
                       flag->type->must_be, text);
    if (!value && note)
        return explain(why, -EINVAL, "--%s \"%.*s\": %s", flag->name,
                       (int)text_prefix_size(text, 64), text, note);
    if (!value)
        return explain(why, -EINVAL, "--%s needs %s, not \"%s\"", flag->name, flag->type->expected,
                       text);
    /* Dropping one of two labels would select more than was meant. */
    if (earlier && flag->field && flag->type == &value_text && !json_equal(earlier, value))
        return explain(why, -EINVAL, "--%s is given twice", flag->name);
    if (earlier && flag->type == &value_cells &&
        json_get(earlier, json_object_iter_key(json_object_iter(value))))
        return explain(why, -EINVAL,
                       "--where names a column twice, and no job has two values there");
    if (flag->type == &value_signal)
        json_object_update(target, value);
    else if (json_is_object(earlier) && flag->argument && flag->type->repeats)
        json_object_update(earlier, value);
    else if (earlier && flag->argument && flag->type->repeats)
        json_array_extend(earlier, value);
    else
        json_object_set(target, key, value);
    return 0;
}

static bool is_member(const char *member, const char *flag)
{
    for (; *member && *member == (*flag == '-' ? '_' : *flag); member++)
        flag++;
    return !*member && !*flag;
}

/* Flags that name files or programs may hold any bytes, so texts are not checked. */
static void set_option(struct own_options *options, const char *flag)
{
    json_t *value = json_object_get(options->values, flag);

    /* The C library has taken the name stdin. */
    flag = strcmp(flag, "stdin") == 0 ? "input" : flag;
#define SET(name, to)                                                                              \
    if (is_member(#name, flag)) {                                                                  \
        options->name = to;                                                                        \
        return;                                                                                    \
    }
#define SWITCH(name) SET(name, true)
#define TEXT(name) SET(name, json_string_value(value))
#define VALUE(name) SET(name, value)
#include "cli/options.def"
    abort(); /* A flag without a field needs a row in options.def. */
}

void flag_take(struct invocation *invocation, const struct flag *flag, const char *text)
{
    AUTO_FREE char *why = NULL;

    if (flag_read(flag, text, flag->field ? invocation->request : invocation->options.values,
                  &why) < 0)
        fail(invocation, EXIT_USAGE, "%s", why);
    if (!flag->field)
        set_option(&invocation->options, flag->name);
}

static void take(struct invocation *invocation, size_t index, const char *text)
{
    const struct command *command = invocation->command;
    const struct flag *flag = flag_at(command, index);

    if (command->defers && command->defers(flag))
        json_array_append_new(invocation->deferred,
                              json_pack("[io]", (int)index, json_string_nocheck(text)));
    else
        flag_take(invocation, flag, text);
}

/* This has to be asked before getopt moves the words. */
static int count_dashed(int argc, char **argv)
{
    for (int i = optind; i < argc; i++)
        if (strcmp(argv[i], "--") == 0)
            return argc - i - 1;
    return 0;
}

void flags_parse(struct invocation *invocation, int argc, char **argv)
{
    const struct command *command = invocation->command;
    struct option options[FLAGS_MAX] = {0};
    AUTO_BUFFER struct buffer letters = {0};
    const struct flag *flag;

    buffer_add_text(&letters, command->takes_command ? "+:" : ":");
    for (size_t i = 0; i + 1 < FLAGS_MAX && (flag = flag_at(command, i)); i++) {
        options[i] = (struct option){flag->name, flag->argument != NULL, NULL,
                                     flag->letter ? flag->letter : FIRST_LONG + (int)i};
        if (flag->letter)
            buffer_add(&letters, (char[]){flag->letter, ':'}, flag->argument ? 2 : 1);
    }
    invocation->dashed_count = count_dashed(argc, argv);
    for (int code; (code = getopt_long(argc, argv, letters.data, options, NULL)) != -1;) {
        if (code == ':')
            fail(invocation, EXIT_USAGE, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
            fail(invocation, EXIT_USAGE, "unknown option -%c", optopt);
        if (code == '?')
            fail(invocation, EXIT_USAGE, "unknown or ambiguous option %s", argv[optind - 1]);
        for (size_t i = 0; options[i].name; i++)
            if (options[i].val == code)
                take(invocation, i, optarg);
        invocation->dashed_count = count_dashed(argc, argv);
    }
    invocation->words = argv + optind;
    invocation->word_count = argc - optind;
}

void flags_print_help(const struct command *command)
{
    const struct flag *flag;
    printf("Usage: tpool %s%s%s\n%s.\n\n", command->name, *command->usage ? " " : "",
           command->usage, command->summary);
    for (size_t i = 0; (flag = flag_at(command, i)); i++) {
        AUTO_FREE char *name = xasprintf("%s %s", flag->name, flag->argument ? flag->argument : "");
        printf("  %3s --%-23s %s\n", flag->letter ? (char[]){'-', flag->letter, ',', '\0'} : "",
               name, flag->help);
    }
    printf("\nExamples:\n%s", command->examples);
}

int64_t parse_job_id(const struct invocation *invocation, const char *word)
{
    int64_t id;
    if (parse_integer(word, 1, INT64_MAX, &id) < 0)
        fail(invocation, EXIT_USAGE, "\"%s\" is not a job id", word);
    return id;
}

void parse_setting(const struct invocation *invocation, json_t *values, const char *word)
{
    const char *equals = strchr(word, '=');
    AUTO_FREE char *key = xstrndup(word, strcspn(word, "="));
    if (!equals || json_object_set_new(values, key, json_string(equals + 1)) < 0)
        fail(invocation, EXIT_USAGE, "expected KEY=VALUE, not \"%s\"", word);
}
