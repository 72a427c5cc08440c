/* Which words of a command another program reads as code. */
#pragma once

#include <stdbool.h>

/* Each is less safe for a value than the one before. */
enum word_use {
    USE_DATA,
    USE_CODE,
    USE_OTHER_SHELL, /* blanks and wildcards count too */
    USE_SHELL,       /* the same, in the language of /bin/sh */
};

/* Where a command has got to. Start from {0}. */
struct command_scan {
    const struct interpreter *interpreter;
    int operands;
    bool has_program; /* one that runs no other */
    bool has_code_option, takes_value;
};

/* The use of the next word. Code that is nothing but a placeholder is meant to be the item. */
enum word_use command_scan_use(const struct command_scan *scan, const char *word,
                               bool is_placeholder);
void command_scan_add(struct command_scan *scan, const char *word);
/* What the program would make of its code, or USE_DATA if it takes none. */
enum word_use interpreter_use(const char *program);
