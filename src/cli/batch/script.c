#include "cli/batch/script.h"

#include <errno.h>

#define NESTING_MAX 64

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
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
    IN_DOUBLE_QUOTES,
    IN_SINGLE_QUOTES,
    IN_COMMENT,
};

struct scanner {
    struct level {
        enum context context;
        /* In code: the present command, and the start of its present word, or NULL. */
        struct command_scan command;
        const char *word;
        bool is_path; /* that word follows `cd` or a redirection */
    } stack[NESTING_MAX];
    size_t depth;
    bool here_document_next, in_here_document;
};

static enum context context_of(const struct scanner *scanner)
{
    return scanner->stack[scanner->depth].context;
}

/* Follows the words of code past the byte at `at`. */
static void scan_word(struct level *level, const char *at)
{
    if (!strchr(" \t\n;&|<>", *at)) {
        level->word = level->word ? level->word : at;
        return;
    }
    if (level->word) {
        AUTO_FREE char *word = xstrndup(level->word, (size_t)(at - level->word));
        if (!level->is_path)
            command_scan_add(&level->command, word);
        level->is_path = strcmp(word, "cd") == 0;
    }
    level->word = NULL;
    level->is_path |= *at == '<' || *at == '>';
    if (strchr("\n;&|", *at) && !(*at == '&' && level->is_path))
        *level = (struct level){.context = level->context};
}

static size_t enter(struct scanner *scanner, enum context context, size_t size)
{
    if (scanner->depth + 1 < NESTING_MAX)
        scanner->stack[++scanner->depth] = (struct level){.context = context};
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
    enum context context = context_of(scanner);
    if (context < IN_ARITHMETIC)
        scan_word(&scanner->stack[scanner->depth], text);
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
    while (depth > 0 && scanner->stack[depth].context != IN_ARITHMETIC)
        depth--;
    return depth > 0;
}

static void add_quoted(const struct scanner *scanner, const char *expansion, struct buffer *out)
{
    enum context context = context_of(scanner);
    const char *single = context == IN_SINGLE_QUOTES ? "'" : "";
    const char *quote = context == IN_DOUBLE_QUOTES || in_arithmetic(scanner) ? "" : "\"";

    buffer_printf(out, "%s%s%s%s%s", single, quote, expansion, quote, single);
}

/* Variables, unlike $1, keep their meaning inside a function and after a `shift`. */
static void add_references(struct script *script, const struct scanner *scanner,
                           struct placeholder placeholder, size_t width, struct buffer *out)
{
    bool all = placeholder.column == ALL_COLUMNS;
    size_t first = placeholder.modifier * width + (all ? 0 : placeholder.column);

    for (size_t i = first; i < first + (all && placeholder.modifier != PLACE_NUMBER ? width : 1);
         i++) {
        AUTO_FREE char *variable = xasprintf("${tpool_%zu}", i + 1);
        buffer_add_text(out, i > first ? " " : "");
        add_quoted(scanner, variable, out);
        buffer_add(&script->arithmetic, &i, in_arithmetic(scanner) ? sizeof(i) : 0);
    }
    script->last = MAX(script->last, placeholder.modifier);
}

/* With any number of values there is only "$@", so all must take the same form. */
static int add_group(struct script *script, const struct scanner *scanner,
                     struct placeholder placeholder, bool is_first, struct buffer *out, char **why)
{
    enum context context = context_of(scanner);

    if (in_arithmetic(scanner) || placeholder.modifier == PLACE_NUMBER ||
        (!is_first && placeholder.modifier != script->first))
        return explain(
            why, -EINVAL,
            "with -n or -X, the text of -c can have only one kind of placeholder, outside arithmetic and not {#}");
    script->first = script->last = placeholder.modifier;
    add_quoted(scanner, context == IN_SINGLE_QUOTES || context == IN_DOUBLE_QUOTES ? "$*" : "$@",
               out);
    return 0;
}

/* In single quotes, as in an awk program, $1 is not the shell's. */
static bool names_parameter(const struct scanner *scanner, const char *at, bool several)
{
    enum context context = context_of(scanner);
    bool literal =
        !scanner->in_here_document && (context == IN_SINGLE_QUOTES || context == IN_COMMENT);
    const char *name = *at == '$' ? at + 1 + (at[1] == '{') : "";

    return !literal && *name && strchr(several ? "123456789@*" : "1@*", *name);
}

static void add_guards(struct guards *guards, struct scanner *scanner, const char *at,
                       struct placeholder placeholder)
{
    struct level *level = &scanner->stack[scanner->depth];
    const char *end = at + placeholder.size;
    enum word_use use = USE_DATA;

    for (; level->context >= IN_ARITHMETIC; level--)
        end += *end == '"' || *end == '\'';
    level->word = level->word ? level->word : at;
    bool is_whole =
        at - level->word == end - at - (ptrdiff_t)placeholder.size && strchr(" \t\n;&|()<>`", *end);
    for (const struct level *outer = scanner->stack; outer <= level; outer++)
        if (outer->word && !outer->is_path)
            use = MAX(use,
                      command_scan_use(&outer->command, outer->word, is_whole && outer == level));
    guards_add(guards, at, placeholder, !is_whole || level->is_path, use);
}

int script_make(struct script *script, struct guards *guards, const char *text, bool appends,
                char **why)
{
    const struct template *template = guards->template;
    AUTO_BUFFER struct buffer body = {0};
    struct scanner scanner = {0};
    size_t width = MAX(template->width, 1);
    bool placed = false, several = width > 1 || template->grouped;

    for (const char *at = text; *at;) {
        struct placeholder placeholder = template_at(template, text, at);
        if (placeholder.modifier == PLACE_BRACE) {
            buffer_add_text(&body, "{");
            at += placeholder.size;
            continue;
        }
        if (!placeholder.size || context_of(&scanner) == IN_COMMENT) {
            if (*at == '$' && context_of(&scanner) < IN_SINGLE_QUOTES &&
                guards_check_variable(guards, text, at, why) < 0)
                return -EINVAL;
            appends = appends && !names_parameter(&scanner, at, several);
            script->reads_parameters |= names_parameter(&scanner, at, true);
            size_t size = scan(&scanner, at, *(at == text ? " " : at - 1));
            buffer_add(&body, at, size);
            at += size;
            continue;
        }
        if (scanner.in_here_document)
            return explain(why, -EINVAL, "%.*s cannot follow a here-document; write $%zu there",
                           (int)placeholder.size, at,
                           placeholder.column == ALL_COLUMNS ? 1 : placeholder.column + 1);
        if (!template->grouped)
            add_references(script, &scanner, placeholder, width, &body);
        else if (add_group(script, &scanner, placeholder, !placed, &body, why) < 0)
            return -EINVAL;
        add_guards(guards, &scanner, at, placeholder);
        placed = true;
        at += placeholder.size;
    }

    script->may_evaluate = strchr(text, '[') || strstr(text, "let ") || strstr(text, " -i") ||
                           strstr(text, "${") || strstr(text, "((");
    for (size_t i = 1; placed && !template->grouped && i <= (script->last + 1) * width; i++)
        buffer_printf(&script->text, i < 10 ? "tpool_%zu=$%zu; " : "tpool_%zu=${%zu}; ", i, i);
    script->body_start = script->text.size;
    buffer_add_text(&script->text, buffer_text(&body));
    if (appends && !placed)
        buffer_add_text(&script->text, several ? " \"$@\"" : " \"$1\"");
    return 0;
}

bool script_is_safe(const struct script *script, size_t parameter, const char *value)
{
    const size_t *evaluated = (const void *)script->arithmetic.data;
    const char *digits = value + (*value == '-');

    for (size_t i = 0; i < script->arithmetic.size / sizeof(*evaluated); i++)
        if (evaluated[i] == parameter)
            return *digits && !digits[strspn(digits, "0123456789")];

    /* `[[ -gt ]]`, `let` and indexes evaluate too. What makes that run a command is a subscript. */
    const char *subscript = strchr(value, '[');
    return !script->may_evaluate || !subscript || !strpbrk(subscript, "$`");
}

void script_free(struct script *script)
{
    buffer_free(&script->text);
    buffer_free(&script->arithmetic);
}
