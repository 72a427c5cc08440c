#include "cli/view/table.h"

#include <libsmartcols.h>
#include <locale.h>
#include <unistd.h>

bool colour_is_wanted(void)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && !(no_colour && *no_colour);
}

struct table table_new(const struct column *columns)
{
    static const int flags[] = {0, SCOLS_FL_RIGHT, SCOLS_FL_TRUNC};
    /* Cells are UTF-8 whatever the locale, and their widths must be counted so. */
    setlocale(LC_CTYPE, "C.UTF-8");
    struct table table = {.cols = scols_new_table()};
    if (!table.cols)
        out_of_memory();
    scols_table_enable_colors(table.cols, colour_is_wanted());
    scols_table_enable_noencoding(table.cols, true);
    scols_table_set_column_separator(table.cols, "  ");
    for (; columns->heading; columns++)
        if (!scols_table_new_column(table.cols, columns->heading, 0, flags[columns->kind]))
            out_of_memory();
    return table;
}

void table_add(struct table *table, const char *format, ...)
{
    if (!table->line || table->next == scols_table_get_ncols(table->cols)) {
        table->line = scols_table_new_line(table->cols, NULL);
        table->next = 0;
    }
    va_list arguments;
    va_start(arguments, format);
    if (scols_line_refer_data(table->line, table->next++, xvasprintf(format, arguments)) < 0)
        out_of_memory();
    va_end(arguments);
}

void table_colour(struct table *table, const char *colour)
{
    if (colour)
        scols_cell_set_color(scols_line_get_cell(table->line, table->next - 1), colour);
}

void table_flush(struct table *table)
{
    scols_print_table(table->cols);
    scols_table_enable_noheadings(table->cols, true);
    scols_table_remove_lines(table->cols);
    table->line = NULL;
}

void table_print(struct table *table)
{
    scols_print_table(table->cols);
    scols_unref_table(TAKE(table->cols));
}
