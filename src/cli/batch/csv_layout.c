#include "cli/batch/csv_layout.h"

#include "base/text.h"
#include "cli/batch/template.h"

/* The header starts within so many lines and bytes. */
#define HEAD_LINES 200
#define HEAD_BYTES (64 * KIB)

/* What speaks for a reading, from the strongest. */
enum merit {
    MERIT_NAMED,
    MERIT_VALID,
    MERIT_NO_COMMENT, /* a comment may list the columns, and then names as many as the header */
    MERIT_BALANCED,   /* no name is cut inside parentheses */
    MERIT_WIDTH,
    MERIT_COUNT,
};

struct reading {
    struct csv_layout layout;
    struct csv_evidence evidence;
    size_t merits[MERIT_COUNT];
};

struct search {
    FILE *in;
    const struct buffer *command;
    const char *separators;
    struct reading best; /* its line is 0 until there is one */
};

static bool is_better(const struct reading *reading, const struct reading *other)
{
    enum merit merit = 0;
    while (merit < MERIT_COUNT - 1 && reading->merits[merit] == other->merits[merit])
        merit++;
    return !other->layout.line || reading->merits[merit] > other->merits[merit];
}

/* Takes the rows to be valid, and tells whether the separator occurs. */
static bool judge_header(const struct search *search, struct reading *reading)
{
    struct csv_table table = {reading->layout, .header_only = true};
    AUTO_FREE char *why = NULL;
    bool balanced = true;

    csv_table_read(&table, search->in, NULL, &why);
    FOR_EACH_STRING(name, &table.names) {
        reading->evidence.named += template_names_column(search->command, name);
        balanced = balanced && !strchr(name, '(') == !strchr(name, ')');
    }
    reading->merits[MERIT_NAMED] = reading->evidence.named;
    reading->merits[MERIT_VALID] = true;
    reading->merits[MERIT_NO_COMMENT] = reading->evidence.named && !reading->evidence.is_comment;
    reading->merits[MERIT_BALANCED] = balanced;
    reading->merits[MERIT_WIDTH] = table.width;
    buffer_free(&table.names);
    return table.header_cells > 1;
}

static bool is_valid(FILE *in, struct csv_layout layout)
{
    struct csv_table table = {.layout = layout};
    AUTO_FREE char *why = NULL;
    int r = csv_table_read(&table, in, NULL, &why);

    buffer_free(&table.names);
    return r == 0;
}

/* All rows are read only for a reading that could win. Tells whether the separator occurs. */
static bool try_reading(struct search *search, struct reading reading, bool must_name,
                        bool must_divide)
{
    bool divides = judge_header(search, &reading);

    /* A cell that is named by mistake must not make a title of the rows above it. */
    bool is_row = reading.evidence.has_title && search->best.merits[MERIT_VALID] &&
                  !search->best.evidence.is_comment &&
                  search->best.merits[MERIT_WIDTH] >= MAX(reading.merits[MERIT_WIDTH], 2);

    if (is_row || (must_divide && !divides) || (must_name && !reading.evidence.named) ||
        !is_better(&reading, &search->best))
        return divides;
    reading.merits[MERIT_VALID] = is_valid(search->in, reading.layout);
    if (is_better(&reading, &search->best))
        search->best = reading;
    return divides;
}

/* A header without a separator is that of one column. Many programs that write tabs quote nothing.
 */
static void try_line(struct search *search, struct reading reading, bool must_name)
{
    bool divides = false;

    for (const char *separator = search->separators; *separator; separator++) {
        reading.layout.separator = *separator;
        for (int unquoted = 0; unquoted <= (*separator == '\t'); unquoted++) {
            reading.layout.unquoted = unquoted;
            divides |= try_reading(search, reading, must_name, true);
        }
    }
    reading.layout.separator = *search->separators;
    reading.layout.unquoted = false;
    if (!divides)
        try_reading(search, reading, must_name, false);
}

static bool is_comment(const char *line)
{
    return line[strspn(line, "\r\n \"")] == '#';
}

/* Excel's line that names the separator, which a spreadsheet may have saved again as a row. */
static bool names_separator(const char *line, char *separator)
{
    line += *line == '"';
    if (strncasecmp(line, "sep=", 4) != 0 || strchr("\r\n", line[4]) ||
        !strchr("\r\n", line[5 + strspn(line + 5, "\",;\t")]))
        return false;
    *separator = line[4];
    return true;
}

/* Unless the command names its columns, the header is the first line that is no comment, or the
 * comment before that. */
struct csv_layout csv_layout_find(FILE *in, const struct buffer *command,
                                  struct csv_evidence *evidence)
{
    AUTO_FREE char *head = xcalloc(HEAD_BYTES + 1, 1);
    char named[2] = "";
    struct search search = {in, command, ",;\t", .best.layout.separator = ','};
    bool has_title = false;

    rewind(in);
    const char *text = head + text_bom_size(head, fread(head, 1, HEAD_BYTES, in));
    for (int64_t line = 1; *text && line <= HEAD_LINES; line++) {
        size_t size = strcspn(text, "\r\n");
        if (line == 1 && names_separator(text, named)) {
            search.separators = named;
        } else if (strspn(text, " \t,;\"") < size) {
            struct reading reading = {{text - head, .line = line},
                                      .evidence = {0, is_comment(text), has_title}};
            try_line(&search, reading, has_title || (is_comment(text) && is_comment(text + size)));
            has_title = has_title || !is_comment(text);
        }
        text += size + (strncmp(text + size, "\r\n", 2) == 0 ? 2 : text[size] != '\0');
    }
    *evidence = search.best.evidence;
    return search.best.layout.line ? search.best.layout
                                   : (struct csv_layout){text - head, 1, ',', false};
}
