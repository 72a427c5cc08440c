#include "slurm/syntax/format.h"

#include <endian.h>
#include <errno.h>
#include <math.h>

#include "base/text.h"
#include "slurm/syntax/options.h"

#define WIDTH_MAX 10000
#define NAMED_WIDTH 20

static void add_item(struct format *format, const struct column *column, int width,
                     const char *suffix, size_t size)
{
    *APPEND(format->items, format->count) =
        (struct format_item){column, width, .suffix = xstrndup(suffix, size)};
}

static int take_width(const char **text, int otherwise)
{
    size_t digits = strspn(*text, "0123456789");
    unsigned long width = digits ? strtoul(*text, NULL, 10) : (unsigned long)otherwise;

    *text += digits;
    return (int)MIN(width, WIDTH_MAX);
}

/* A dot aligns right. */
static int take_dotted_width(const char **text, int otherwise)
{
    bool right = **text == '.';
    *text += right;
    return take_width(text, otherwise) * (right ? 1 : -1);
}

static double write_nothing(const struct row *row UNUSED, const char *argument UNUSED,
                            struct buffer *out UNUSED)
{
    return NAN;
}

/* Gives NULL unless the end of the table has that name, or with `is_letter` that letter. */
static struct column *blank_column(const struct column *end, const char *name, size_t size,
                                   bool is_letter)
{
    AUTO_BUFFER struct buffer names = {0};
    const char *found = NULL;

    while (end->heading)
        end++;
    list_split(is_letter ? NULL : end->argument, " ", &names);
    FOR_EACH_STRING(known, &names)
        found = strlen(known) == size && strncasecmp(known, name, size) == 0 ? known : found;
    if (is_letter && *name && end->members && strchr(end->members, *name))
        found = "";
    if (!found)
        return NULL;

    struct column *column = xmalloc(sizeof(*column) + strlen(found) + 1);
    *column = (struct column){.width = 10,
                              .heading = memcpy(column + 1, found, strlen(found) + 1),
                              .write = write_nothing};
    return column;
}

static const struct column *find_letter(const struct column *column, char letter)
{
    while (column->heading && (!letter || column->letter != letter))
        column++;
    return column->heading ? column : NULL;
}

const struct column *column_find(const struct column *columns, const char *name, size_t size,
                                 bool shortened)
{
    const struct column *found = NULL;

    for (const struct column *column = columns; column->heading && size > 0; column++) {
        if (!column->name || strncasecmp(column->name, name, size) != 0)
            continue;
        if (!column->name[size])
            return column;
        found = found || !shortened ? found : column;
    }
    return found;
}

static void add_all(struct format *format, const struct column *columns, enum format_syntax syntax)
{
    for (const struct column *column = columns; column->heading; column++)
        if (syntax != FORMAT_LETTERS || column->letter)
            add_item(format, column, column->width, " ", 1);
    if (syntax == FORMAT_LETTERS)
        format_delimit(format, "|", false);
}

static int parse_letters(struct format *format, const struct column *columns, const char *text,
                         char **why)
{
    add_item(format, NULL, 0, text, strcspn(text, "%"));
    while ((text = strchr(text, '%'))) {
        /* To sinfo, # means as wide as the text. */
        text += text[1] == '#' ? 2 : 1;
        int width = take_dotted_width(&text, 0);
        const struct column *column = find_letter(columns, *text);
        struct column *blank = column ? NULL : blank_column(columns, text, 1, true);
        column = column ? column : blank;
        if (!column && *text != '%')
            return explain(why, -EINVAL, "invalid format specification: %%%.1s", text);
        text += !!column;
        size_t size = strcspn(text + !column, "%") + !column;
        add_item(format, column, column ? width : 0, text, size);
        format->items[format->count - 1].blank = blank;
        text += size;
    }
    return 0;
}

static int parse_item(struct format *format, const struct column *columns,
                      enum format_syntax syntax, const char *text, char **why)
{
    bool descends = syntax == FORMAT_ORDER && *text == '-';
    const char *name = text + (descends || (syntax == FORMAT_ORDER && *text == '+'));
    size_t size = strcspn(name, syntax == FORMAT_ACCOUNTING ? "%" : ":");
    const char *rest = name + size + !!name[size];
    const struct column *column =
        syntax == FORMAT_ORDER && size == 1
            ? find_letter(columns, *name)
            : column_find(columns, name, size, syntax == FORMAT_ACCOUNTING);

    struct column *blank =
        column_find(columns, name, size, false) ? NULL : blank_column(columns, name, size, false);

    column = blank ? blank : column;
    if (!column)
        return explain(why, -EINVAL, "invalid field requested: \"%.*s\"", (int)size, name);
    if (syntax != FORMAT_ACCOUNTING) {
        int width = take_dotted_width(&rest, name[size] ? 0 : NAMED_WIDTH);
        add_item(format, column, width, rest, strlen(rest));
        format->items[format->count - 1].descends = descends;
        format->items[format->count - 1].blank = blank;
        return 0;
    }
    bool left = *rest == '-';
    rest += left;
    int width = take_width(&rest, 0);
    add_item(format, column, !width ? column->width : left ? -width : width, " ", 1);
    format->items[format->count - 1].blank = blank;
    return *rest ? explain(why, -EINVAL, "invalid width in \"%s\"", text) : 0;
}

int format_parse(struct format *format, const struct column *columns, enum format_syntax syntax,
                 const char *text, char **why)
{
    AUTO_BUFFER struct buffer items = {0};

    format->marks_cuts = syntax == FORMAT_ACCOUNTING;
    if ((syntax == FORMAT_LETTERS && strcmp(text, "%all") == 0) ||
        (syntax == FORMAT_ACCOUNTING && strcasecmp(text, "all") == 0))
        return add_all(format, columns, syntax), 0;
    if (syntax == FORMAT_LETTERS)
        return parse_letters(format, columns, text, why);
    list_split(text, syntax == FORMAT_ACCOUNTING ? ", " : ",", &items);
    FOR_EACH_STRING(item, &items)
        if (parse_item(format, columns, syntax, item, why) < 0)
            return -EINVAL;
    return format->count ? 0 : explain(why, -EINVAL, "the list of fields is empty");
}

void format_delimit(struct format *format, const char *delimiter, bool trailing)
{
    for (size_t i = 0; i < format->count; i++) {
        format->items[i].width = 0;
        explain(&format->items[i].suffix, 0, "%s",
                trailing || i + 1 < format->count ? delimiter : "");
    }
}

void format_add_members(const struct format *format, struct buffer *members)
{
    for (size_t i = 0; i < format->count; i++)
        if (format->items[i].column && format->items[i].column->members)
            buffer_printf(members, " %s", format->items[i].column->members);
}

void format_free(struct format *format)
{
    for (size_t i = 0; i < format->count; i++) {
        free(format->items[i].suffix);
        free(format->items[i].blank);
    }
    free(format->items);
    *format = (struct format){0};
}

static void repeat(struct buffer *out, char character, size_t count)
{
    memset(buffer_reserve(out, count), character, count);
    buffer_resize(out, out->size + count);
}

/* The size of the first so many characters. `count` becomes how many there were. */
static size_t measure(const char *text, size_t *count)
{
    size_t size = 0, most = *count;

    for (*count = 0; text[size] && *count < most; ++*count)
        for (size++; (text[size] & 0xc0) == 0x80;)
            size++;
    return size;
}

static void add_cell(const char *text, int width, bool marks_cut, struct buffer *out)
{
    size_t room = (size_t)abs(width), count = width ? room : SIZE_MAX, size = measure(text, &count);
    size_t padding = width ? room - count : 0;

    marks_cut = marks_cut && text[size];
    if (marks_cut)
        size = measure(text, &(size_t){count - 1});
    repeat(out, ' ', width > 0 ? padding : 0);
    buffer_add(out, text, size);
    buffer_add(out, "+", marks_cut);
    repeat(out, ' ', width < 0 ? padding : 0);
}

void format_write(const struct format *format, const struct row *row, struct buffer *out)
{
    AUTO_BUFFER struct buffer cell = {0};

    for (const struct format_item *item = format->items; item < format->items + format->count;
         item++) {
        const struct column *column = item->column;
        buffer_resize(&cell, 0);
        if (column && row)
            column->write(row, column->argument, &cell);
        add_cell(column && !row ? column->heading : buffer_text(&cell), item->width,
                 format->marks_cuts && row, out);
        buffer_add_text(out, item->suffix);
    }
    buffer_add_text(out, "\n");
}

void format_write_dashes(const struct format *format, struct buffer *out)
{
    for (size_t i = 0; i < format->count; i++) {
        repeat(out, '-', (size_t)abs(format->items[i].width));
        buffer_add_text(out, format->items[i].suffix);
    }
    buffer_add_text(out, "\n");
}

void format_write_key(const struct format *order, const struct row *row, struct buffer *out)
{
    for (size_t i = 0; i < order->count; i++) {
        const struct column *column = order->items[i].column;
        size_t start = out->size;
        double number = column->write(row, column->argument, out);
        uint64_t bits;

        /* With the sign flipped, and the rest too if it was set, doubles sort as integers do. */
        memcpy(&bits, &number, sizeof(bits));
        bits = htobe64(number < 0 ? ~bits : bits | UINT64_C(1) << 63);
        if (!isnan(number)) {
            buffer_resize(out, start);
            buffer_add(out, &bits, sizeof(bits));
        }
        buffer_add(out, "", 1);
        for (; order->items[i].descends && start < out->size; start++)
            out->data[start] = (char)~out->data[start];
    }
}
