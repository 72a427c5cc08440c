/* A table with a header, as spreadsheets save it: with commas, semicolons or tabs. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

struct csv_table {
    struct buffer names; /* strings, in lower case */
    size_t width;
    int64_t rows;
    int64_t decimal_comma_line; /* where a number has a comma for its point, or 0 */
};

/* Checks the whole table, and writes its cells to `out` as strings. `in` must be able to seek. */
int csv_table_read(struct csv_table *table, FILE *in, FILE *out, char **why);
