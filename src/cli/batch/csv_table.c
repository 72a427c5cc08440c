#include "cli/batch/csv_table.h"

#include <csv.h>
#include <errno.h>
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"

#define ROW_BYTES_MAX MIB
#define WIDTH_MAX 1000
#define TITLE_HINT "; if the first line is a title, remove it"

struct reader {
    struct csv_table *table;
    FILE *out;
    int64_t line;
    struct buffer row;    /* strings */
    size_t cells, filled; /* the second does not count empty cells at the end */
    size_t row_bytes;
    bool is_quoted; /* the present cell */
    char **why;
    bool failed;
};

static void PRINTF(2, 3) complain(struct reader *reader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = xvasprintf(format, arguments);
    va_end(arguments);
    if (!reader->failed)
        explain(reader->why, 0, "line %" PRId64 " %s", reader->line, cause);
    reader->failed = true;
}

static bool has_decimal_comma(const char *cell)
{
    const char *digits = cell + (*cell == '-'), *comma = digits + strspn(digits, "0123456789");
    return comma > digits && *comma == ',' && comma[1] &&
           !comma[1 + strspn(comma + 1, "0123456789")];
}

static void take_cell(void *data, size_t size, void *context)
{
    struct reader *reader = context;
    struct csv_table *table = reader->table;
    const char *cell = data;
    AUTO_JSON json_t *text = json_stringn(cell, size);

    if (!text)
        complain(reader, "is not UTF-8: save the file with that encoding");
    buffer_add_string(&reader->row, cell);
    reader->cells++;
    reader->filled = size > 0 ? reader->cells : reader->filled;
    if (!reader->is_quoted && table->width > 0 && !table->decimal_comma_line &&
        has_decimal_comma(cell))
        table->decimal_comma_line = reader->line;
    if (!reader->is_quoted && table->width > 0 && !table->comment_line && reader->cells == 1 &&
        *cell == '#')
        table->comment_line = reader->line;
    reader->is_quoted = false;
}

/* Only the first column may have no name, as an index has none. */
static void take_header(struct reader *reader)
{
    struct csv_table *table = reader->table;

    table->header_cells = reader->cells;
    if (reader->filled > WIDTH_MAX)
        complain(reader, "has more than %d columns", WIDTH_MAX);
    FOR_EACH_STRING(cell, &reader->row) {
        if (table->width == reader->filled || reader->failed)
            return;
        AUTO_FREE char *trimmed = text_trimmed(cell);
        AUTO_FREE char *name = text_lowered(*trimmed ? trimmed : "1");
        if (!*trimmed && table->width > 0)
            complain(reader, "has no name for column %zu" TITLE_HINT, table->width + 1);
        FOR_EACH_STRING(earlier, &table->names)
            if (strcmp(earlier, name) == 0)
                complain(reader, "is the header, and names the column \"%s\" twice", name);
        buffer_add_string(&table->names, name);
        table->width++;
    }
}

static void take_values(struct reader *reader)
{
    struct csv_table *table = reader->table;
    size_t left = table->width;

    if (reader->cells < table->width || reader->filled > table->width)
        complain(reader, "has %zu cell%s, but the header has %zu%s", reader->cells,
                 reader->cells == 1 ? "" : "s", table->width, table->rows == 0 ? TITLE_HINT : "");
    FOR_EACH_STRING(cell, &reader->row)
        if (reader->out && left > 0 && left--)
            fwrite(cell, strlen(cell) + 1, 1, reader->out);
    table->divisible_rows = strpbrk(reader->row.data, ";\t") ? table->divisible_rows + 1 : 0;
    table->rows++;
}

static void take_row(int terminator UNUSED, void *context)
{
    struct reader *reader = context;

    if (reader->table->has_no_header && reader->table->width == 0)
        reader->table->width = reader->filled > 0 ? reader->cells : 0;
    if (reader->filled > 0)
        (reader->table->width == 0 ? take_header : take_values)(reader);
    buffer_resize(&reader->row, 0);
    reader->cells = reader->filled = reader->row_bytes = 0;
}

int csv_table_read(struct csv_table *table, FILE *in, FILE *out, char **why)
{
    struct reader reader = {table, out, table->layout.line, .why = why};
    struct csv_parser parser;

    csv_init(&parser, CSV_STRICT_FINI | CSV_APPEND_NULL | CSV_STRICT);
    csv_set_delim(&parser, (unsigned char)table->layout.separator);
    csv_set_quote(&parser, table->layout.unquoted ? '\0' : '"');
    fseek(in, table->layout.offset, SEEK_SET);
    for (int c, previous = 0;
         !reader.failed && !(table->header_only && table->width > 0) && (c = getc(in)) != EOF;
         previous = c) {
        reader.is_quoted |= c == '"';
        if (c == '\0')
            complain(&reader, "has NUL bytes, as UTF-16 and workbooks do: save it as CSV in UTF-8");
        else if (++reader.row_bytes > ROW_BYTES_MAX)
            complain(&reader, "is in a row of more than 1 MiB; is a quote left open?");
        else if (csv_parse(&parser, &(char){(char)c}, 1, take_cell, take_row, &reader) != 1)
            complain(&reader,
                     "has a stray quote: put the cell in quotes, and double those inside it");
        reader.line += c == '\r' || (c == '\n' && previous != '\r');
    }
    if (csv_fini(&parser, take_cell, take_row, &reader) != 0)
        complain(&reader, "ends inside quotes");
    csv_free(&parser);
    buffer_free(&reader.row);
    if (!reader.failed && table->rows == 0)
        return explain(why, -EINVAL, "it needs a header and at least one row");
    return reader.failed ? -EINVAL : 0;
}
