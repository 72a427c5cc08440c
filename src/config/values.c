#include "config/values.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/account.h"
#include "base/shell.h"
#include "base/text.h"
#include "base/units.h"

static int read_integer(const struct key *key, const char *text, void *field, char **why)
{
    if (parse_integer(text, (int64_t)key->min, (int64_t)key->max, field) == 0)
        return 0;
    if (key->max > INT32_MAX)
        return explain(why, -EINVAL, "must be a whole number, %.0f or more", key->min);
    return explain(why, -EINVAL, "must be a whole number from %.0f to %.0f", key->min, key->max);
}

static void print_integer(const struct key *key, const void *field, struct buffer *out)
{
    int64_t value = *(const int64_t *)field;
    if ((double)value >= key->min && (double)value <= key->max)
        buffer_printf(out, "%" PRId64, value);
}

static int read_bound(const struct key *key, const char *text, void *field, char **why)
{
    int64_t count = -1;
    if (strcasecmp(text, "unbounded") != 0 && read_integer(key, text, &count, why) < 0)
        return explain(why, -EINVAL, "must be a count or \"unbounded\"");
    *(size_t *)field = count < 0 ? QUEUE_UNBOUNDED : (size_t)count;
    return 0;
}

static void print_bound(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    if (*(const size_t *)field == QUEUE_UNBOUNDED)
        buffer_add_text(out, "unbounded");
    else
        buffer_printf(out, "%zu", *(const size_t *)field);
}

static int read_workers(const struct key *key, const char *text, void *field, char **why)
{
    int64_t count = -1;
    const char *percent = text + strspn(text, "0123456789. ");
    if (percent > text && strcmp(percent, "%") == 0) {
        char *end;
        double share = ceil(strtod(text, &end) * usable_cpus() / 100);
        if (end + strspn(end, " ") == percent && share >= key->min && share <= key->max)
            count = (int64_t)share;
    } else {
        read_integer(key, text, &count, why);
    }
    if (count < 0)
        return explain(why, -EINVAL,
                       "must come to a count from %.0f to %.0f, such as 8 or 200%% of the CPUs",
                       key->min, key->max);
    *(unsigned *)field = (unsigned)count;
    return 0;
}

static void print_workers(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    buffer_printf(out, "%u", *(const unsigned *)field);
}

static int read_duration(const struct key *key, const char *text, void *field, char **why)
{
    double seconds;
    if (parse_duration(text, &seconds) < 0)
        return explain(why, -EINVAL, "must be a duration, such as 250ms, 10s or 1h30m%s",
                       key->max > DURATION_MAX ? ", or \"never\"" : "");
    if (seconds < key->min)
        return explain(why, -EINVAL, "must be at least %s", format_duration(key->min).text);
    if (seconds > key->max && key->max <= DURATION_MAX)
        return explain(why, -EINVAL, "must be at most %s", format_duration(key->max).text);
    *(double *)field = seconds;
    return 0;
}

static void print_duration(const struct key *key UNUSED, const void *field, struct buffer *out)
{
    buffer_add_text(out, format_duration(*(const double *)field).text);
}

static int read_word(const struct key *key, const char *text, void *field, char **why)
{
    int index = text_find(key->words, text);
    if (index < 0) {
        AUTO_FREE char *choices = text_choices(key->words);
        return explain(why, -EINVAL, "must be %s", choices);
    }
    *(unsigned *)field = (unsigned)index;
    return 0;
}

static int read_words(const struct key *key, const char *text, void *field, char **why)
{
    AUTO_FREE char *words = xstrdup(text);
    char *rest = words;

    for (const char *word; (word = strtok_r(rest, ", \t", &rest));) {
        unsigned bits = 0;
        int r = read_word(key, word, &bits, why);
        if (r < 0)
            return r;
        *(unsigned *)field |= bits;
    }
    return 0;
}

static void print_word(const struct key *key, const void *field, struct buffer *out)
{
    buffer_add_text(out, key->words[*(const unsigned *)field]);
}

static int read_text(const struct key *key UNUSED, const char *text, void *field, char **why UNUSED)
{
    *(const char **)field = text;
    return 0;
}

/* Serves accounts and allow lists too, which start with their text. */
static void print_text(const struct key *key, const void *field, struct buffer *out)
{
    const char *text = *(const char *const *)field;
    if (!text)
        return;
    const char *quote = "";
    if (!key->type->shell_text && (strpbrk(text, ";#") || text[strlen(text) - 1] == ' '))
        quote = strchr(text, '"') ? "'" : "\"";
    buffer_printf(out, "%s%s%s", quote, text, quote);
}

static int read_path(const struct key *key, const char *text, void *field, char **why)
{
    if (text[0] != '/')
        return explain(why, -EINVAL, "must be an absolute path");
    if ((double)strlen(text) > key->max)
        return explain(why, -EINVAL, "must be at most %.0f bytes long", key->max);
    return read_text(key, text, field, why);
}

static int read_variable(const struct key *key, const char *text, void *field, char **why)
{
    if (text[strspn(text, SHELL_NAME_CHARACTERS)] || *text <= '9')
        return explain(why, -EINVAL, "must be the name of a variable");
    return read_text(key, text, field, why);
}

/* Other values may be quoted whole, but to the shell that makes a command one program's name. */
static int read_shell(const struct key *key, const char *text, void *field, char **why)
{
    const char *close = text_closing_quote(text);
    if (close && !close[1]) {
        AUTO_FREE char *program = xstrndup(text + 1, (size_t)(close - text - 1));
        if (strchr(program, ' ') && access(program, F_OK) != 0)
            return explain(why, -EINVAL, "must not be in quotes, as no program has that name");
    }
    return read_text(key, text, field, why);
}

/* Behind a comment or a separator the job's own words would be dropped, or run without it. */
static int read_prefix(const struct key *key, const char *text, void *field, char **why)
{
    char quote = '\0';
    char last = '\0';
    for (const char *c = text; *c; last = *c++) {
        if (*c == '\\' && quote != '\'' && c[1])
            c++;
        else if (*c == quote)
            quote = '\0';
        else if (!quote && (*c == '"' || *c == '\''))
            quote = *c;
        else if (!quote && *c == '#' && strchr(" \t;", last))
            return explain(why, -EINVAL, "must not have a comment, which would swallow the job");
    }
    if (quote || strchr(";&|", last))
        return explain(why, -EINVAL, "must end where the job's words can follow");
    return read_shell(key, text, field, why);
}

/* Gives -ESRCH if there is none, or if that cannot be told. It sets `why` only in the second case.
 */
static int look_up(const char *name, bool group, id_t *id, char **why)
{
    int64_t number = NO_ACCOUNT;
    int r = account_find(name, group, id);

    if (r == 0)
        return 0;
    bool is_number = parse_integer(name, 0, UINT32_MAX - 1, &number) == 0;
    *id = is_number ? (id_t)number : NO_ACCOUNT;
    if (!is_number && r != -ENOENT)
        explain(why, r, "cannot be looked up: %s", strerror(-r));
    return is_number ? 0 : -ESRCH;
}

static int read_account(const struct key *key, const char *text, void *field, char **why)
{
    struct account *account = field;
    bool group = key->type == &type_group;
    int r = look_up(text, group, &account->id, why);

    if (r < 0 && !*why)
        explain(why, r, "must be a %s that exists", group ? "group" : "user");
    account->name = text;
    return r;
}

static int read_allow(const struct key *key UNUSED, const char *text, void *field, char **why)
{
    struct allow_list *allow = field;
    AUTO_FREE char *words = xstrdup(text);
    char *rest = words;

    allow->text = text;
    for (const char *word; (word = strtok_r(rest, ", \t", &rest));) {
        bool group = word[0] == '@';
        id_t *id = group ? APPEND(allow->groups, allow->group_count)
                         : APPEND(allow->users, allow->user_count);
        if (look_up(word + group, group, id, why) < 0 && !*why)
            explain(why, 0, "must list users and @groups, but there is no %s %s",
                    group ? "group" : "user", word + group);
    }
    return *why ? -ESRCH : 0;
}

/* Words are quoted as in the shell, but nothing in them is expanded. */
static int read_variables(const struct key *key UNUSED, const char *text, void *field, char **why)
{
    struct variables *variables = field;

    variables->text = text;
    for (const char *at = text; !strchr(";#", *at); at += strspn(at, " \t")) {
        AUTO_BUFFER struct buffer word = {0};
        for (; !strchr(" \t", *at); at++) {
            const char *close = text_closing_quote(at);
            if (!close && strchr("'\"", *at))
                return explain(why, -EINVAL, "has a quote that is not closed");
            buffer_add(&word, at + (close != NULL), close ? (size_t)(close - at - 1) : 1);
            at = close ? close : at;
        }
        size_t name = strcspn(buffer_text(&word), "= \t");
        if (name == 0 || buffer_text(&word)[name] != '=')
            return explain(why, -EINVAL, "must be words such as NAME=VALUE, with spaces between");
        buffer_add_string(&variables->strings, word.data);
    }
    return 0;
}

static bool starts_with_assignment(const char *text)
{
    size_t size = strspn(text, SHELL_NAME_CHARACTERS);
    return size > 0 && text[size] == '=';
}

/* Other keys take quotes around the whole value, and commas between the items of a list. */
static char *doubt_variables(const struct key *key UNUSED, const char *text)
{
    for (const char *at = text, *name = text; *at; at++) {
        const char *close = text_closing_quote(at), *mark = NULL;
        if (at == name && strchr(";#", *at))
            break;
        for (const char *c = at; at == name && close && c < close && !mark; c++)
            mark = strchr(" \t,;", *c) && starts_with_assignment(c + 1) ? c : NULL;
        if (strchr(",;", *at) && starts_with_assignment(at + 1 + strspn(at + 1, " \t")))
            mark = at;
        if (mark)
            return xstrdup(
                "could be one variable or several; write A=1 B=2 for two, or A=\"1 B=2\" for one");
        at = close ? close : at;
        name = strchr(" \t", *at) ? at + 1 : name;
    }
    return NULL;
}

const struct key_type type_variables = {read_variables, print_text, .shell_text = true,
                                        .doubt = doubt_variables};
const struct key_type type_integer = {read_integer, .print = print_integer};
const struct key_type type_bound = {read_bound, .print = print_bound};
const struct key_type type_workers = {read_workers, .print = print_workers};
const struct key_type type_duration = {read_duration, .print = print_duration};
const struct key_type type_word = {read_word, .print = print_word};
const struct key_type type_confine = {read_words, print_word, .is_list = true};
const struct key_type type_path = {read_path, .print = print_text};
const struct key_type type_name = {read_text, .print = print_text};
const struct key_type type_variable = {read_variable, .print = print_text};
const struct key_type type_shell = {read_shell, print_text, .shell_text = true};
const struct key_type type_prefix = {read_prefix, print_text, .shell_text = true};
const struct key_type type_user = {read_account, .print = print_text};
const struct key_type type_group = {read_account, .print = print_text};
const struct key_type type_allow = {read_allow, print_text, .is_list = true};
