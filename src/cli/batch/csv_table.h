/* A table with a header, as spreadsheets save it. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

/* Where a table starts in its file, and how its cells are written. */
struct csv_layout {
    long offset;
    int64_t line;
    char separator;
    bool unquoted; /* a quote is plain text */
};

/* Set the first three members. */
struct csv_table {
    struct csv_layout layout;
    bool header_only;
    bool has_no_header;

    struct buffer names; /* strings, with ASCII letters in lower case */
    size_t width;
    size_t header_cells; /* with the empty ones at the end */
    int64_t rows;
    /* The first line, or 0, where a cell without quotes is a number with a comma for its point; and
     * where such a cell starts a row with #. */
    int64_t decimal_comma_line, comment_line;
    int64_t divisible_rows; /* so many of the last rows hold a semicolon or a tab */
};

/* Checks the table, and writes its cells to `out` as strings, unless that is NULL. */
int csv_table_read(struct csv_table *table, FILE *in, FILE *out, char **why);
