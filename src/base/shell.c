#include "base/shell.h"

#include <unistd.h>

/* After one of these, the shell may have more to do, or a word may mean something else. */
#define CHANGES_THE_SHELL                                                                          \
    " ! . alias builtin case command coproc enable eval for function if select set shopt source"   \
    " time trap until while "
#define OTHER_BUILT_INS                                                                            \
    " : [ [[ bg bind break caller cd chdir compgen complete compopt continue declare dirs disown"  \
    " echo exec exit export false fc fg getopts hash help history jobs kill let local logout"      \
    " mapfile popd printf pushd pwd read readarray readonly return shift suspend test times true"  \
    " type typeset ulimit umask unalias unset wait "
#define BASH "/bin/bash"

bool shell_is_among(const char *words, const char *word, size_t size)
{
    AUTO_FREE char *spaced = xasprintf(" %.*s ", (int)size, word);
    return strstr(words, spaced);
}

bool shell_only_imports(const char *name, size_t size)
{
    return *name > '9' && strspn(name, SHELL_NAME_CHARACTERS) >= size &&
           !shell_is_among(" IFS OPTIND PS1 PS2 PS4 TERM ", name, size);
}

/* The size of the word that the text starts with. */
static size_t word_size(const char *text)
{
    const char *at = text;

    for (char quote = '\0'; *at && (quote || !strchr(" \t\n;&|", *at)); at++) {
        bool escapes = *at == '\\' && quote != '\'' && at[1];
        bool copies_descriptor = !quote && strchr("<>", *at) && at[1] == '&';
        if (escapes || copies_descriptor)
            at++;
        else if (*at == quote)
            quote = '\0';
        else if (!quote && strchr("'\"", *at))
            quote = *at;
    }
    return (size_t)(at - text);
}

static const char *skip_assignments(const char *text)
{
    for (text += strspn(text, " \t"); text[strspn(text, SHELL_NAME_CHARACTERS)] == '=';) {
        text += word_size(text);
        text += strspn(text, " \t");
    }
    return text;
}

const char *shell_first_program(const char *text, size_t *size)
{
    text = skip_assignments(text);
    if (strncmp(text, "exec ", 5) == 0)
        text += 5 + strspn(text + 5, " \t");
    *size = word_size(text);
    return text;
}

bool shell_names_program(const char *word, size_t size)
{
    return size > 0 && *word != '-' && strspn(word, SHELL_NAME_CHARACTERS "./+-") >= size &&
           !shell_is_among(CHANGES_THE_SHELL OTHER_BUILT_INS, word, size);
}

/* Where the last command's name starts, in a list of simple commands; or else NULL. */
static const char *last_program(const char *at)
{
    const char *last = NULL;

    for (bool piped = false; *at;) {
        const char *name = at = skip_assignments(at);
        if (shell_is_among(CHANGES_THE_SHELL, name, word_size(name)))
            return NULL;
        for (; *at && !strchr("\n;&|", *at); at += strspn(at, " \t")) {
            if (*at == '#')
                return NULL;
            at += word_size(at);
        }
        last = !piped && shell_names_program(name, word_size(name)) ? name : NULL;
        if (*at == '&' && at[1] != '&')
            return NULL;
        piped = *at == '|' && at[1] != '|';
        at += strspn(at, " \t\n;&|");
    }
    return last;
}

static bool nests(const char *text)
{
    for (const char *brace = text; (brace = strchr(brace, '{')); brace++)
        if (brace == text || brace[-1] != '$' ||
            brace[1 + strspn(brace + 1, SHELL_NAME_CHARACTERS)] != '}')
            return true;
    return strpbrk(text, "(`") || strstr(text, "<<");
}

/* Text that starts with a program's name and has no separator is one command, whatever it expands.
 */
static const char *only_program(const char *text)
{
    const char *name = text + strspn(text, " \t"), *rest = name + word_size(name);
    bool defines_function = rest[strspn(rest, " \t")] == '(';

    return shell_names_program(name, word_size(name)) && !defines_function &&
                   !strpbrk(text, "\n;&|")
               ? name
               : NULL;
}

void shell_exec_last(struct buffer *out, const char *text)
{
    const char *last = nests(text) ? only_program(text) : last_program(text);

    if (last)
        buffer_printf(out, "%.*sexec ", (int)(last - text), text);
    buffer_add_text(out, last ? last : text);
}

void shell_add_default(struct buffer *argv)
{
    /* bash reads ~/.bashrc if its environment is that of `ssh HOST COMMAND`. */
    static const char bash[] = BASH "\0--norc";

    if (access(BASH, X_OK) == 0)
        buffer_add(argv, bash, sizeof(bash));
    else
        buffer_add_string(argv, "/bin/sh");
}

const char *shell_text_of(const struct buffer *argv)
{
    static const char bash[] = BASH "\0--norc\0-c";
    size_t size = strcmp(buffer_text(argv), BASH) == 0 ? sizeof(bash) : sizeof(SHELL_WORDS);

    return argv->size > size &&
                   memcmp(argv->data, size == sizeof(bash) ? bash : SHELL_WORDS, size) == 0
               ? argv->data + size
               : NULL;
}

void shell_add_words(struct buffer *argv, const char *text)
{
    buffer_add(argv, SHELL_WORDS, sizeof(SHELL_WORDS));
    shell_exec_last(argv, text);
    buffer_add(argv, "", 1);
}

char *shell_program_of(const struct buffer *argv)
{
    const char *text = shell_text_of(argv), *name = text;
    size_t size = 0;

    if (!text)
        return xstrdup(argv->data);
    while (*(name = shell_first_program(name, &size)) && size == 0)
        name++;
    return xstrndup(name, shell_names_program(name, size) && !strstr(text, "PATH=") ? size : 0);
}
