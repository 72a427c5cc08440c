#include "cli/batch/interpreters.h"

#include <string.h>

#include "base/shell.h"
#include "base/util.h"

/* These stand before the program that a command runs. */
#define PREFIXES                                                                                   \
    " ! { command do elif else env exec if nice nohup setsid sshpass sudo then time timeout until while xargs "

static const struct interpreter {
    const char *names;
    enum word_use use;
    char option;        /* its code follows this one; 0 if all its words are code */
    const char *valued; /* the options that take a value */
    int operands;       /* so many may come before the code */
} interpreters[] = {
    {" sh bash dash ash ksh zsh ", USE_SHELL, 'c', "oO", 0},
    {" fish csh tcsh ", USE_OTHER_SHELL, 'c', "", 0},
    {" flock runuser script sg su ", USE_OTHER_SHELL, 'c', "Egsuw", 1},
    {" ssh eval ", USE_OTHER_SHELL, 0, "", 0},
    {" python ", USE_CODE, 'c', "WX", 0},
    {" perl ruby node Rscript R julia ", USE_CODE, 'e', "", 0},
};

/* A version may follow its name. */
static const struct interpreter *find(const char *program)
{
    const char *name = basename(program);
    size_t size = strcspn(name, "0123456789");

    for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++)
        if (shell_is_among(interpreters[i].names, name, size) &&
            !name[size + strspn(name + size, "0123456789.")])
            return &interpreters[i];
    return NULL;
}

enum word_use interpreter_use(const char *program)
{
    return find(program) ? find(program)->use : USE_DATA;
}

static bool is_option(const char *word)
{
    return *word == '-' || *word == '+';
}

enum word_use command_scan_use(const struct command_scan *scan, const char *word,
                               bool is_placeholder)
{
    bool is_code = scan->interpreter &&
                   (!scan->interpreter->option || (scan->has_code_option && !scan->takes_value &&
                                                   !is_option(word) && !is_placeholder));
    return is_code ? scan->interpreter->use : USE_DATA;
}

void command_scan_add(struct command_scan *scan, const char *word)
{
    const struct interpreter *present = scan->interpreter, *next = find(word);

    if (scan->takes_value || (present && !present->option)) {
        scan->takes_value = false;
    } else if (present && is_option(word)) {
        scan->has_code_option |= word[1] != '-' && strchr(word, present->option);
        scan->takes_value = word[1] != '-' && strchr(present->valued, word[strlen(word) - 1]);
    } else if (!present || scan->has_code_option || scan->operands++ == present->operands) {
        bool is_prefix = is_option(word) || strchr(word, '=') || strchr("0123456789", *word) ||
                         shell_is_among(PREFIXES, word, strlen(word));
        /* In `rsync -e ssh`, that is a mere word. */
        *scan = (struct command_scan){next && (next->option || !scan->has_program) ? next : NULL,
                                      .has_program = scan->has_program || !is_prefix};
    }
}
