/* Tables that fit the terminal, by libsmartcols. Cells must already be escaped. */
#pragma once

#include "base/util.h"

/* A longer table is printed in parts, so that its memory has a bound. */
#define ROWS_PER_TABLE 5000

enum column_kind {
    COLUMN_TEXT,
    COLUMN_NUMBER,
    COLUMN_LONG, /* cut short if the terminal is narrow */
};

struct column {
    const char *heading;
    enum column_kind kind;
};

struct table {
    struct libscols_table *cols;
    struct libscols_line *line;
    size_t next;
};

/* The columns end with an empty one. */
struct table table_new(const struct column *columns);
/* Fills the next cell, starting a new row after the last column. */
void table_add(struct table *table, const char *format, ...) PRINTF(2, 3);
/* Colours the cell just added, if colour is wanted. NULL is none. */
void table_colour(struct table *table, const char *colour);
/* Prints the rows so far and forgets them. Later rows get no heading. */
void table_flush(struct table *table);
/* Prints and frees it. */
void table_print(struct table *table);

bool colour_is_wanted(void);
