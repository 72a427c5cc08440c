/* Which columns a report has, in the three ways that Slurm's commands take, and its lines. */
#pragma once

#include "base/buffer.h"

struct row;

struct column {
    char letter;      /* for --format, or 0 */
    int width;        /* in sacct, where a negative one aligns left */
    const char *name; /* for lists of names, or NULL */
    /* NULL at the end of a table. That row's `argument` lists the names, and its `members` the
     * letters, of Slurm's other columns, which mean nothing here and are empty. */
    const char *heading;
    /* Adds the cell's text. Gives a number to sort by, or NAN to sort by that text. */
    double (*write)(const struct row *row, const char *argument, struct buffer *out);
    const char *argument;
    const char *members; /* those of a job's record that it needs, beyond the usual ones; or NULL */
};

/* In any letter case. A whole name wins, and else with `shortened` the first that starts so. */
const struct column *column_find(const struct column *columns, const char *name, size_t size,
                                 bool shortened);

enum format_syntax {
    FORMAT_LETTERS,    /* %.18i %j */
    FORMAT_NAMES,      /* JobID:.18,Name */
    FORMAT_ACCOUNTING, /* JobID%18,JobName */
    FORMAT_ORDER,      /* P,-t: no layout, but the columns to sort by */
};

struct format {
    struct format_item {
        const struct column *column; /* NULL for text alone */
        int width;                   /* 0 is as wide as the text, and a negative one aligns left */
        bool descends;
        struct column *blank; /* the column, if it is one of those that are empty */
        char *suffix;
    } * items;
    size_t count;
    bool marks_cuts;
};

#define AUTO_FORMAT __attribute__((cleanup(format_free)))

int format_parse(struct format *format, const struct column *columns, enum format_syntax syntax,
                 const char *text, char **why);
/* Drops the widths, and puts the delimiter between the cells; with `trailing`, after each. */
void format_delimit(struct format *format, const char *delimiter, bool trailing);
/* Adds the `members` of its columns, with a space before each. */
void format_add_members(const struct format *format, struct buffer *members);
void format_free(struct format *format);

/* Adds a row's line, or with NULL the headings. */
void format_write(const struct format *format, const struct row *row, struct buffer *out);
void format_write_dashes(const struct format *format, struct buffer *out);
/* Adds bytes by which memcmp() puts the row in that order. */
void format_write_key(const struct format *order, const struct row *row, struct buffer *out);
