#include "cli/batch/items.h"

#include <unistd.h>

/* Of a command's arguments, as for xargs. */
#define COMMAND_BYTES_MAX (128 * KIB)
/* To spread the last values, at most so many commands' worth are held back. */
#define GATHERED_MAX 16

void item_free(struct item *item)
{
    buffer_free(&item->values);
    buffer_free(&item->input);
}

void items_init(struct items *items, struct invocation *invocation, bool is_sweep)
{
    bool pipe = invocation->options.pipe, fill = invocation->options.fill;
    int64_t block =
        invocation->options.block ? json_integer_value(invocation->options.block) : (int64_t)MIB;
    int64_t most = json_integer_value(invocation->options.max_args);

    if (invocation->options.block && (!pipe || block < 1 || block > (int64_t)RAW_STDIN_MAX))
        fail(invocation, EXIT_USAGE, "--block goes with --pipe, and is a size up to 32M");
    if (pipe && (fill || most || invocation->options.input))
        fail(invocation, EXIT_USAGE, "--pipe cannot go with -n, -X or --stdin");
    *items = (struct items){
        .lines = {invocation, STDIN_FILENO, invocation->options.null ? '\0' : '\n',
                  .block_size = pipe ? (size_t)block : 0},
        .group_max = most > 1        ? (size_t)MIN(most, INT32_MAX)
                     : fill && !most ? INT32_MAX
                                     : 0,
        .spread = fill,
        .uses = 1,
    };
    if (is_sweep)
        sources_init(&items->sources, invocation);
    else if (isatty(STDIN_FILENO))
        say("reading items from the terminal, until Ctrl-D; to give them as words, use: tpool sweep COMMAND ::: ITEM...");
}

void items_free(struct items *items)
{
    buffer_free(&items->lines.input);
    buffer_free(&items->gathered);
    sources_free(&items->sources);
}

bool items_want_input(const struct items *items, size_t ahead)
{
    return !items->sources.count && lines_want_input(&items->lines, ahead);
}

static bool take_row(struct items *items, struct buffer *values)
{
    if (items->sources.count)
        return sources_next(&items->sources, values);
    const char *line = lines_next(&items->lines);
    if (line)
        buffer_add_string(values, line);
    return line;
}

static bool rows_exhausted(const struct items *items)
{
    return items->sources.count ? items->sources.taken == items->sources.total
                                : lines_exhausted(&items->lines);
}

static size_t row_width(const struct items *items)
{
    return MAX(items->sources.width, 1);
}

static size_t cost_of(const struct items *items, size_t bytes, size_t values)
{
    return items->uses * bytes + values * items->overhead;
}

static bool has_enough(const struct items *items)
{
    size_t jobs = MAX(MIN(items->spread, GATHERED_MAX), 1);
    return items->gathered_values / row_width(items) / jobs >= items->group_max ||
           cost_of(items, items->gathered.size, items->gathered_values) > jobs * COMMAND_BYTES_MAX;
}

static bool take_group(struct items *items, struct buffer *values)
{
    size_t width = row_width(items), count = 0, size = 0, end = 0;

    while (!has_enough(items) && take_row(items, &items->gathered))
        items->gathered_values += width;
    if (items->gathered_values == 0 || (!has_enough(items) && !rows_exhausted(items)))
        return false;
    if (items->spread && rows_exhausted(items)) {
        items->group_max = MIN(
            items->group_max, (items->gathered_values / width + items->spread - 1) / items->spread);
        items->spread = 0;
    }
    for (size_t i = 1; i <= items->gathered_values && count / width < items->group_max; i++) {
        end += strlen(items->gathered.data + end) + 1;
        if (count > 0 && cost_of(items, end, i) > COMMAND_BYTES_MAX)
            break;
        count = i % width ? count : i;
        size = i % width ? size : end;
    }
    buffer_add(values, items->gathered.data, size);
    buffer_drop(&items->gathered, size);
    items->gathered_values -= count;
    return true;
}

bool items_next(struct items *items, struct item *item)
{
    bool found = items->lines.block_size ? lines_next_block(&items->lines, &item->input)
                 : items->group_max      ? take_group(items, &item->values)
                                         : take_row(items, &item->values);
    item->number = items->taken += found;
    return found;
}

bool items_exhausted(const struct items *items)
{
    return rows_exhausted(items) && items->gathered_values == 0;
}

int64_t items_total(const struct items *items, bool *is_final)
{
    bool one_each = !items->group_max && !items->lines.block_size;
    int64_t rows =
        items->sources.count ? items->sources.total - items->sources.taken : items->lines.in_hand;

    *is_final = one_each ? items->sources.count || items->lines.ended : items_exhausted(items);
    return items->taken + (one_each ? rows : 0);
}
