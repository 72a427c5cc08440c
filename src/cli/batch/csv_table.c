#include "cli/batch/csv_table.h"

#include <csv.h>
#include <errno.h>
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"

#define ROW_BYTES_MAX MIB
#define WIDTH_MAX 1000
#define TITLE_HINT "; if the first line is a title, remove it, so that the header comes first"

struct reader {
    struct csv_table *table;
    FILE *out;
    int64_t line;
    struct buffer row;    /* strings */
    size_t cells, filled; /* the second does not count empty cells at the end */
    size_t row_bytes;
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
    const char *cell = data;
    AUTO_JSON json_t *text = json_stringn(cell, size);

    if (!text)
        complain(reader, "is not UTF-8: save the file with that encoding");
    for (size_t i = 0; i < size; i++)
        if (cell[i] != '\r' || cell[i + 1] != '\n')
            buffer_add(&reader->row, &cell[i], 1);
    buffer_add(&reader->row, "", 1);
    reader->cells++;
    reader->filled = size > 0 ? reader->cells : reader->filled;
    if (!reader->table->decimal_comma_line && has_decimal_comma(cell))
        reader->table->decimal_comma_line = reader->line;
}

/* Only the first column may have no name, as an index has none. */
static void take_header(struct reader *reader)
{
    struct csv_table *table = reader->table;

    if (reader->filled > WIDTH_MAX)
        complain(reader, "has more than %d columns", WIDTH_MAX);
    FOR_EACH_STRING(cell, &reader->row) {
        if (table->width == reader->filled || reader->failed)
            return;
        AUTO_FREE char *name = text_lowered(*cell ? cell : "1");
        if (!*cell && table->width > 0)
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
        if (left > 0 && left--)
            fwrite(cell, strlen(cell) + 1, 1, reader->out);
    table->rows++;
}

static void take_row(int terminator UNUSED, void *context)
{
    struct reader *reader = context;

    if (reader->filled > 0)
        (reader->table->width == 0 ? take_header : take_values)(reader);
    buffer_resize(&reader->row, 0);
    reader->cells = reader->filled = reader->row_bytes = 0;
}

/* The commonest outside quotes, in the first line that has any. Under a title, that is the header.
 */
static unsigned char find_separator(FILE *in)
{
    static const char candidates[] = "\t;,";
    size_t counts[3] = {0}, best = 2, lines = 0;
    bool quoted = false, has_text = false;

    for (int c; (c = getc(in)) != EOF && lines < 2;) {
        const char *found = c && !quoted ? strchr(candidates, c) : NULL;
        bool ends_line = !quoted && (c == '\n' || c == '\r');
        quoted ^= c == '"';
        if (found && ++counts[found - candidates] > counts[best])
            best = (size_t)(found - candidates);
        if (ends_line && counts[best] > 0)
            break;
        lines += ends_line && has_text;
        has_text = !ends_line;
    }
    return (unsigned char)candidates[best];
}

/* Passes a byte order mark, and Excel's line that names the separator. */
static unsigned char read_preamble(FILE *in, int64_t *line)
{
    char head[12] = "";
    size_t start = text_bom_size(head, fread(head, 1, sizeof(head) - 1, in));
    bool named =
        strncmp(head + start, "sep=", 4) == 0 && head[start + 4] && strchr("\r\n", head[start + 5]);

    fseek(in, (long)start, SEEK_SET);
    unsigned char separator = named ? (unsigned char)head[start + 4] : find_separator(in);
    fseek(in, (long)start + (named ? 5 : 0), SEEK_SET);
    *line = 1;
    return separator;
}

int csv_table_read(struct csv_table *table, FILE *in, FILE *out, char **why)
{
    struct reader reader = {table, out, .why = why};
    struct csv_parser parser;

    csv_init(&parser, CSV_STRICT_FINI | CSV_APPEND_NULL | CSV_STRICT);
    csv_set_delim(&parser, read_preamble(in, &reader.line));
    for (int c, previous = 0; !reader.failed && (c = getc(in)) != EOF; previous = c) {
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
    if (csv_get_delim(&parser) == ',')
        table->decimal_comma_line = 0;
    csv_free(&parser);
    buffer_free(&reader.row);
    if (!reader.failed && table->rows == 0)
        return explain(why, -EINVAL, "it needs a header and at least one row");
    return reader.failed ? -EINVAL : 0;
}
