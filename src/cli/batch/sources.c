#include "cli/batch/sources.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/batch/csv_layout.h"
#include "cli/batch/lines.h"
#include "cli/flags.h"

#define TABLE_BYTES_MAX (256 * MIB)
#define COMBINATIONS_MAX 10000000

bool is_source_mark(const char *word)
{
    return text_find((const char *const[]){":::", ":::+", "::::", "::::+", NULL}, word) >= 0;
}

static struct source *add_source(struct sources *sources, const struct invocation *invocation,
                                 bool paired)
{
    if (paired && sources->count == 0)
        fail(invocation, EXIT_USAGE, ":::+ pairs with the source before it, and there is none");
    struct source *source = APPEND(sources->all, sources->count);
    *source = (struct source){open_spool(invocation), 1, .paired = paired};
    return source;
}

static void add_value(struct source *source, const char *value)
{
    fwrite(value, strlen(value) + 1, 1, source->values);
    source->rows++;
    source->blank_rows = source->has_lines && !*value ? source->blank_rows + 1 : 0;
}

static int open_input(const struct invocation *invocation, const char *path)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fail(invocation, EXIT_REFUSED, "cannot read %s: %s", path, strerror(errno));
    return fd;
}

static void read_lines(struct source *source, const struct invocation *invocation, const char *path)
{
    struct lines lines = {invocation, open_input(invocation, path),
                          .separator = invocation->options.null ? '\0' : '\n', .keeps_empty = true};

    source->has_lines = true;
    while (!lines_exhausted(&lines)) {
        lines_read(&lines);
        for (const char *line; (line = lines_next(&lines));)
            add_value(source, line);
        if (source->rows > COMBINATIONS_MAX || ftello(source->values) > (off_t)TABLE_BYTES_MAX)
            fail(invocation, EXIT_USAGE, "%s has more than %d lines or %zu MiB; use tpool map",
                 path, COMBINATIONS_MAX, TABLE_BYTES_MAX / MIB);
    }
    close(lines.fd);
    buffer_free(&lines.input);
}

static bool may_be_values(const struct buffer *names)
{
    bool numbers = true, paths = false;

    FOR_EACH_STRING(name, names) {
        numbers = numbers && strpbrk(name, "0123456789");
        paths = paths || strpbrk(name, "./");
    }
    return names->size > 0 && (numbers || paths);
}

/* Exits where the table could have been meant in another way. */
static void check_table(const struct invocation *invocation, const char *path,
                        const struct csv_table *table, struct csv_evidence evidence)
{
    int64_t line = table->layout.line;

    if (!evidence.named &&
        (evidence.is_comment || (table->width == 1 && table->divisible_rows > 1)))
        fail(invocation, EXIT_USAGE,
             "%s: line %" PRId64
             " may be a title, a comment or the header: remove it, or name a column in the command",
             path, line);
    if (!evidence.named && may_be_values(&table->names))
        fail(
            invocation, EXIT_USAGE,
            "%s: line %" PRId64
            " may be the header or a row: name one of its columns in the command, or for a table without a header give --names",
            path, line);
    if (table->comment_line)
        fail(
            invocation, EXIT_USAGE,
            "%s: line %" PRId64
            " starts with #, so it may be a comment or a row: remove it, or put its first cell in quotes",
            path, table->comment_line);
    if (table->decimal_comma_line)
        fail(
            invocation, EXIT_USAGE,
            "%s: line %" PRId64
            " has a cell such as 0,5, which may be a number or a list: write 0.5 for the number, or put the cell in quotes to keep its comma",
            path, table->decimal_comma_line);
}

static struct csv_layout find_layout(const struct invocation *invocation, FILE *in,
                                     struct csv_evidence *evidence)
{
    AUTO_BUFFER struct buffer command = {0};

    if (invocation->options.command)
        buffer_add_string(&command, invocation->options.command);
    for (int i = 0; i < invocation->word_count && !is_source_mark(invocation->words[i]); i++)
        buffer_add_string(&command, invocation->words[i]);
    for (size_t i = 0; i < json_array_size(invocation->deferred); i++)
        buffer_add_string(&command, json_string_value(json_array_get(
                                        json_array_get(invocation->deferred, i), 1)));
    if (invocation->options.placeholder)
        buffer_free(&command);
    return csv_layout_find(in, &command, evidence);
}

static void read_table(struct sources *sources, const struct invocation *invocation,
                       const char *path)
{
    /* --names is for the other sources, if there are any. */
    bool is_all_named = invocation->options.names;
    for (int i = 0; i < invocation->word_count; i++)
        is_all_named &= !is_source_mark(invocation->words[i]);
    struct source *source = add_source(sources, invocation, false);
    AUTO_CLOSE int fd = open_input(invocation, path);
    AUTO_BUFFER struct buffer piece = {0};
    AUTO_FREE char *why = NULL;
    FILE *copy = open_spool(invocation);
    struct csv_evidence evidence;
    ptrdiff_t n;

    /* The reader refuses a NUL, so nothing after one is needed. */
    for (bool is_text = true; is_text && (n = buffer_read(&piece, fd, 64 * KIB)) > 0;
         buffer_resize(&piece, 0)) {
        fwrite(piece.data, piece.size, 1, copy);
        is_text = strlen(piece.data) == piece.size;
        if (ftello(copy) > (off_t)TABLE_BYTES_MAX)
            fail(invocation, EXIT_USAGE, "%s is larger than %zu MiB", path, TABLE_BYTES_MAX / MIB);
    }
    if (n < 0 || ferror(copy) || fseek(copy, 0, SEEK_SET) != 0)
        fail(invocation, EXIT_REFUSED, "cannot read %s: %s", path, strerror(errno));
    struct csv_table table = {find_layout(invocation, copy, &evidence),
                              .has_no_header = is_all_named};
    if (csv_table_read(&table, copy, source->values, &why) < 0)
        fail(invocation, EXIT_USAGE, "%s: %s", path, why);
    check_table(invocation, path, &table, evidence);
    fclose(copy);
    source->width = table.width;
    sources->width = table.has_no_header ? 0 : table.width;
    source->rows = table.rows;
    sources->names = table.names;
}

/* A long one may be cut short, and -j may have its number. */
static bool is_own_option(const struct command *command, const char *word)
{
    const struct flag *flag;
    size_t size = strcspn(word, "=");

    for (size_t i = 0; strncmp(word, "--", 2) == 0 && (flag = flag_at(command, i)); i++)
        if (size - 2 >= MIN(strlen(flag->name), 3) && strncmp(flag->name, word + 2, size - 2) == 0)
            return true;
    return strcmp(word, "-k") == 0 ||
           (strncmp(word, "-j", 2) == 0 && !word[2 + strspn(word + 2, "0123456789")]);
}

static void read_words(struct sources *sources, struct invocation *invocation)
{
    const char *mark = NULL;
    int count = invocation->word_count;

    for (int i = 0; i < count; i++) {
        const char *word = invocation->words[i];
        bool is_mark = is_source_mark(word);

        if (is_mark && (i + 1 == count || is_source_mark(invocation->words[i + 1])))
            fail(invocation, EXIT_USAGE, "%s needs at least one %s after it", word,
                 word[3] == ':' ? "file" : "value");
        if (mark && is_own_option(invocation->command, word))
            fail(
                invocation, EXIT_USAGE,
                "%s could be an option or a value; put the option before the command, or the value in a file after ::::",
                word);
        if (is_mark && !mark)
            invocation->word_count = i;
        mark = is_mark ? word : mark;
        if (mark && is_mark != (mark[3] == ':'))
            add_source(sources, invocation, strchr(mark, '+'));
        if (mark && !is_mark && mark[3] == ':')
            read_lines(&sources->all[sources->count - 1], invocation, word);
        else if (mark && !is_mark)
            add_value(&sources->all[sources->count - 1], word);
    }
}

/* Sources that have no name are known by their number. */
static void name_columns(struct sources *sources, const struct invocation *invocation)
{
    const json_t *names = invocation->options.names;
    size_t unnamed = sources->all[0].width + sources->count - 1 - sources->width;

    if (names && json_array_size(names) != unnamed)
        fail(invocation, EXIT_USAGE,
             "--names needs one name for each of the %zu columns that have none, and has %zu",
             unnamed, json_array_size(names));
    for (size_t i = 0; i < unnamed; i++) {
        sources->width++;
        AUTO_FREE char *name = names ? xstrdup(json_string_value(json_array_get(names, i)))
                                     : xasprintf("%zu", sources->width);
        FOR_EACH_STRING(earlier, &sources->names)
            if (strcasecmp(earlier, name) == 0)
                fail(invocation, EXIT_USAGE, "two columns are named \"%s\"", name);
        buffer_add_string(&sources->names, name);
    }
}

static void advance(struct source *source, bool from_start)
{
    if (from_start)
        fseek(source->values, 0, SEEK_SET);
    buffer_resize(&source->row, 0);
    for (size_t left = source->width; left > 0;) {
        int c = getc(source->values);
        buffer_add(&source->row, &(char){(char)MAX(c, 0)}, 1);
        left -= c <= 0;
    }
}

static void check_written(const struct invocation *invocation, const struct source *source)
{
    if (fflush(source->values) != 0 || ferror(source->values))
        fail(invocation, EXIT_REFUSED, "cannot write a temporary file: %s", strerror(errno));
}

static void source_free(struct source *source)
{
    fclose(source->values);
    buffer_free(&source->row);
}

/* Files are paired line by line, so a blank line is an empty value unless all its partners are
 * blank too. */
static void join_row(struct source *joined, struct source *parts, size_t count, int64_t row)
{
    size_t blanks = 0;

    for (struct source *part = parts; part < parts + count; part++) {
        advance(part, row == 0);
        blanks += part->has_lines && part->row.size == 1;
    }
    if (blanks == count)
        return;
    for (const struct source *part = parts; part < parts + count; part++)
        fwrite(part->row.data, part->row.size, 1, joined->values);
    joined->rows++;
}

/* Makes one source of those from `first` to before `end`. */
static struct source join(const struct invocation *invocation, struct source *all, size_t first,
                          size_t end)
{
    struct source joined = {.values = open_spool(invocation)};
    int64_t rows = INT64_MAX;

    for (size_t i = first; i < end; i++) {
        check_written(invocation, &all[i]);
        if (all[i].rows == all[i].blank_rows)
            fail(invocation, EXIT_USAGE, "source %zu has no values, so there is nothing to run",
                 i + 1);
        rows = MIN(rows, all[i].rows);
        joined.width += all[i].width;
    }
    for (size_t i = first; i < end; i++)
        if (all[i].rows - all[i].blank_rows > rows)
            fail(invocation, EXIT_USAGE,
                 "source %zu has %" PRId64 " values, but is paired with one that has %" PRId64
                 "; make them as long, or leave out the + to combine each value with each",
                 i + 1, all[i].rows - all[i].blank_rows, rows);
    for (int64_t row = 0; row < rows; row++)
        join_row(&joined, all + first, end - first, row);
    for (size_t i = first; i < end; i++)
        source_free(&all[i]);
    check_written(invocation, &joined);
    return joined;
}

static void count_combinations(struct sources *sources, const struct invocation *invocation)
{
    size_t count = sources->count;

    sources->total = 1;
    sources->count = 0;
    for (size_t first = 0, end = 1; end <= count; end++) {
        if (end < count && sources->all[end].paired)
            continue;
        struct source joined = join(invocation, sources->all, first, end);
        sources->total *= joined.rows;
        if (sources->total > COMBINATIONS_MAX)
            fail(invocation, EXIT_USAGE,
                 "a sweep may have at most %d combinations, and this has %" PRId64
                 " or more; tpool map takes any number of items",
                 COMBINATIONS_MAX, sources->total);
        sources->all[sources->count++] = joined;
        first = end;
    }
}

void sources_init(struct sources *sources, struct invocation *invocation)
{
    *sources = (struct sources){0};
    if (invocation->options.csv)
        read_table(sources, invocation, json_string_value(invocation->options.csv));
    read_words(sources, invocation);
    if (sources->count == 0)
        fail(invocation, EXIT_USAGE, "give values after :::, files after ::::, or --csv FILE");
    name_columns(sources, invocation);
    count_combinations(sources, invocation);
}

/* They count like the digits of a number: the last moves every time. */
bool sources_next(struct sources *sources, struct buffer *values)
{
    int64_t rest = sources->taken;
    bool moves = true;

    if (sources->taken == sources->total)
        return false;
    for (size_t i = sources->count; i-- > 0 && moves;) {
        struct source *source = &sources->all[i];
        advance(source, rest % source->rows == 0);
        moves = rest % source->rows == 0;
        rest /= source->rows;
    }
    for (size_t i = 0; i < sources->count; i++)
        buffer_add(values, sources->all[i].row.data, sources->all[i].row.size);
    sources->taken++;
    return true;
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        source_free(&sources->all[i]);
    free(sources->all);
    buffer_free(&sources->names);
}
