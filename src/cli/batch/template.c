#include "cli/batch/template.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/param.h>

#define NESTING_MAX 64

static const char *const spellings[PLACE_COUNT] = {"{}", "{.}", "{/}", "{//}", "{/.}", "{#}"};

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The placeholder that the text starts with, or PLACE_COUNT. */
static enum placeholder placeholder_at(const char *text)
{
    enum placeholder found = 0;
    while (found < PLACE_COUNT && !starts(text, spellings[found]))
        found++;
    return found;
}

void template_value(enum placeholder placeholder, const char *item, int64_t number,
                    struct buffer *out)
{
    const char *slash = strrchr(item, '/');
    const char *base = slash ? slash + 1 : item;
    const char *dot = strrchr(base, '.');

    if (placeholder == PLACE_NUMBER) {
        buffer_printf(out, "%" PRId64, number);
    } else if (placeholder == PLACE_DIRECTORY) {
        AUTO_FREE char *copy = xstrdup(item);
        buffer_add_text(out, dirname(copy));
    } else {
        const char *start =
            placeholder == PLACE_BASENAME || placeholder == PLACE_STEM ? base : item;
        bool cut = dot && (placeholder == PLACE_NO_EXTENSION || placeholder == PLACE_STEM);
        buffer_add(out, start, cut ? (size_t)(dot - start) : strlen(start));
    }
}

bool template_fill(const char *word, const char *item, int64_t number, struct buffer *out)
{
    bool any = false;
    buffer_reserve(out, 0);
    while (*word) {
        enum placeholder placeholder = placeholder_at(word);
        if (placeholder == PLACE_COUNT) {
            buffer_add(out, word++, 1);
            continue;
        }
        template_value(placeholder, item, number, out);
        word += strlen(spellings[placeholder]);
        any = true;
    }
    return any;
}

/*
 * Only the quoting around a placeholder depends on this reading of the text. An item is a
 * parameter whatever it concludes, so a misreading could split a word but never run one.
 */
enum context {
    IN_CODE,
    IN_PARENTHESES,
    IN_BACKTICKS,
    IN_ARITHMETIC,
    IN_SINGLE_QUOTES,
    IN_DOUBLE_QUOTES,
    IN_COMMENT,
};

struct scanner {
    enum context stack[NESTING_MAX];
    size_t depth;
    bool here_document_next, in_here_document;
};

static size_t enter(struct scanner *scanner, enum context context, size_t size)
{
    if (scanner->depth + 1 < NESTING_MAX)
        scanner->stack[++scanner->depth] = context;
    return size;
}

static size_t leave(struct scanner *scanner, size_t size)
{
    scanner->depth -= scanner->depth > 0;
    return size;
}

/* Follows the quoting past the start of the text, and gives the number of bytes that it took. */
static size_t scan(struct scanner *scanner, const char *text, char previous)
{
    enum context context = scanner->stack[scanner->depth];
    if (context == IN_SINGLE_QUOTES || context == IN_COMMENT)
        return *text == (context == IN_COMMENT ? '\n' : '\'') ? leave(scanner, 1) : 1;
    if ((*text == '\\' && text[1]) || starts(text, "${#}"))
        return 2;
    if (starts(text, "$(("))
        return enter(scanner, IN_ARITHMETIC, 3);
    if (starts(text, "$("))
        return enter(scanner, IN_PARENTHESES, 2);
    if (*text == '`')
        return context == IN_BACKTICKS ? leave(scanner, 1) : enter(scanner, IN_BACKTICKS, 1);
    if (context == IN_DOUBLE_QUOTES)
        return *text == '"' ? leave(scanner, 1) : 1;
    if (*text == '"' || *text == '\'')
        return enter(scanner, *text == '"' ? IN_DOUBLE_QUOTES : IN_SINGLE_QUOTES, 1);
    if (context == IN_ARITHMETIC && starts(text, "))"))
        return leave(scanner, 2);
    if (starts(text, "((") && context != IN_ARITHMETIC)
        return enter(scanner, IN_ARITHMETIC, 2);
    if (*text == '(')
        return enter(scanner, IN_PARENTHESES, 1);
    if (*text == ')' && context == IN_PARENTHESES)
        return leave(scanner, 1);
    if (*text == '#' && strchr(" \t\n;", previous))
        return enter(scanner, IN_COMMENT, 1);
    if (starts(text, "<<<"))
        return 3;
    scanner->here_document_next |= starts(text, "<<") && context != IN_ARITHMETIC;
    scanner->in_here_document |= scanner->here_document_next && *text == '\n';
    return 1;
}

static bool in_arithmetic(const struct scanner *scanner)
{
    size_t depth = scanner->depth;
    while (depth > 0 && scanner->stack[depth] != IN_ARITHMETIC)
        depth--;
    return depth > 0;
}

/* Variables, unlike $1, keep their meaning inside a function and after a `shift`. */
static void add_reference(const struct scanner *scanner, enum placeholder placeholder,
                          struct buffer *out)
{
    enum context context = scanner->stack[scanner->depth];
    bool bare = context == IN_DOUBLE_QUOTES || in_arithmetic(scanner);
    const char *single = context == IN_SINGLE_QUOTES ? "'" : "";
    const char *quote = bare ? "" : "\"";
    buffer_printf(out, "%s%s${tpool_%u}%s%s", single, quote, placeholder + 1, quote, single);
}

/* In single quotes, as in an awk program, $1 is not the shell's. */
static bool names_parameter(const struct scanner *scanner, const char *at)
{
    enum context context = scanner->stack[scanner->depth];
    bool literal =
        !scanner->in_here_document && (context == IN_SINGLE_QUOTES || context == IN_COMMENT);
    return !literal && *at == '$' && at[1] &&
           (strchr("1@*", at[1]) || (at[1] == '{' && at[2] && strchr("1@*", at[2])));
}

int template_script(const char *text, struct script *script, char **why)
{
    AUTO_BUFFER struct buffer body = {0};
    struct scanner scanner = {0};
    bool reads_item = false;

    for (const char *at = text; *at;) {
        enum placeholder placeholder = placeholder_at(at);
        if (placeholder >= PLACE_COUNT || scanner.stack[scanner.depth] == IN_COMMENT) {
            reads_item = reads_item || names_parameter(&scanner, at);
            size_t size = scan(&scanner, at, *(at == text ? " " : at - 1));
            buffer_add(&body, at, size);
            at += size;
            continue;
        }
        if (scanner.in_here_document)
            return explain(why, -EINVAL, "%s cannot follow a here-document; write $1 there",
                           spellings[placeholder]);
        add_reference(&scanner, placeholder, &body);
        script->parameters = MAX(script->parameters, placeholder + 1);
        script->arithmetic |= in_arithmetic(&scanner) ? 1U << placeholder : 0;
        at += strlen(spellings[placeholder]);
    }

    script->may_evaluate = strchr(text, '[') || strstr(text, "let ") || strstr(text, " -i") ||
                           strstr(text, "${") || strstr(text, "((");
    for (unsigned i = 1; i <= script->parameters; i++)
        buffer_printf(&script->text, "tpool_%u=$%u; ", i, i);
    buffer_add_text(&script->text, buffer_text(&body));
    if (script->parameters == 0 && !reads_item)
        buffer_add_text(&script->text, " \"$1\"");
    script->parameters = MAX(script->parameters, 1);
    return 0;
}

bool template_is_safe(const struct script *script, enum placeholder placeholder, const char *value)
{
    const char *digits = value + (*value == '-');
    if (script->arithmetic & 1U << placeholder)
        return *digits && !digits[strspn(digits, "0123456789")];
    /* `[[ -gt ]]`, `let` and indexes evaluate too. What makes that run a command is a subscript. */
    const char *subscript = strchr(value, '[');
    return !script->may_evaluate || !subscript || !strpbrk(subscript, "$`");
}
