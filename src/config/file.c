/*
 * The file's syntax. inih reads the keys. How long a line it takes, and what it makes of a value,
 * is fixed when it is built, so the reader that feeds it keeps the values back. The reader also
 * takes the section headers, which inih would cut short, and hide when a section is empty.
 */
#include <ini.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "config/draft.h"

#define LINE_BYTES_MAX (64 * KIB)
#define KEY_BYTES_MAX 100
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define BLANKS " \t\r"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
    struct draft *draft;
    const char *next, *end;
    int line;
    char *text;        /* of that line */
    const char *value; /* in it, until its key has been taken */
    bool seen_section;
    bool in_resources;
    const struct key *keys; /* NULL in a section that was refused */
    struct setting *settings;
};

#define refuse_line(reader, ...) draft_error((reader)->draft, (reader)->line, __VA_ARGS__)

static void trim_end(char *text)
{
    for (size_t size = strlen(text); size > 0 && strchr(BLANKS, text[size - 1]);)
        text[--size] = '\0';
}

static bool only_comment(const char *text)
{
    return strchr(";#", text[strspn(text, BLANKS)]);
}

static void enter_pool(struct reader *reader, const char *written)
{
    AUTO_FREE char *name = text_lowered(written);
    if (strlen(name) > POOL_NAME_MAX || name[strspn(name, NAME_CHARACTERS)]) {
        refuse_line(reader, "the pool name \"%s\" must be 1 to %d letters, digits, _ or -", name,
                    POOL_NAME_MAX);
        return;
    }
    reader->keys = pool_keys;
    reader->settings = draft_pool(reader->draft, *name ? name : DEFAULT_POOL)->settings;
}

static void enter_section(struct reader *reader, char *header)
{
    reader->seen_section = true;
    reader->keys = NULL;
    reader->in_resources = false;
    char *close = strchr(header, ']');
    if (!close || !only_comment(close + 1)) {
        refuse_line(reader, "a section is [NAME], alone on its line");
        return;
    }
    *close = '\0';
    trim_end(header);
    char *word = header + 1 + strspn(header + 1, BLANKS);
    size_t size = strcspn(word, BLANKS);

    if (strcasecmp(word, "daemon") == 0) {
        reader->keys = daemon_keys;
        reader->settings = reader->draft->config->daemon.settings;
    } else if (strcasecmp(word, "machine") == 0) {
        reader->keys = machine_keys;
        reader->settings = reader->draft->config->machine.settings;
    } else if (strcasecmp(word, "resources") == 0) {
        reader->in_resources = true;
    } else if (size == 4 && strncasecmp(word, "pool", 4) == 0) {
        enter_pool(reader, word + size + strspn(word + size, BLANKS));
    } else if (size == 4 && strncasecmp(word, "user", 4) == 0) {
        reader->keys = user_keys;
        reader->settings =
            draft_user(reader->draft, word + size + strspn(word + size, BLANKS), reader->line)
                ->settings;
    } else {
        struct suggestion nearest = {.typed = word};
        suggestion_offer(&nearest, "user");
        suggestion_offer(&nearest, "pool");
        suggestion_offer(&nearest, "daemon");
        suggestion_offer(&nearest, "machine");
        suggestion_offer(&nearest, "resources");
        refuse_line(
            reader,
            nearest.best ? "unknown section [%s]; did you mean [%s]?"
                         : "unknown section [%s]; there are %s",
            word,
            nearest.best
                ? nearest.best
                : "[daemon], [machine], [resources], [pool], [pool NAME], [user] and [user NAME]");
    }
}

/* Gives the part that is for inih: a key and its separator, or nothing. */
static size_t take_line(struct reader *reader, char *text)
{
    size_t key_size = strcspn(text, "=:");

    if (only_comment(text))
        return 0;
    if (memmem(text, strcspn(text, ";#"), NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        refuse_line(reader, "the line has a no-break space; type a plain one");
    if (strlen(text) >= LINE_BYTES_MAX) {
        refuse_line(reader, "the line is longer than 64 KiB");
    } else if (text[0] == '[') {
        enter_section(reader, text);
    } else {
        trim_end(text);
        const char *value = text + key_size + (text[key_size] != '\0');
        reader->value = value + strspn(value, BLANKS);
        while (key_size > 0 && text[key_size] && strchr(BLANKS, text[key_size - 1]))
            key_size--;
        return strpbrk(text, "=:") ? key_size : 0;
    }
    return 0;
}

static char *next_line(char *line, int capacity, void *data)
{
    struct reader *reader = data;

    if (TAKE(reader->value))
        refuse_line(reader, "expected KEY = VALUE, not \"%s\"", reader->text);
    free(TAKE(reader->text));
    if (reader->next >= reader->end)
        return NULL;

    const char *start = reader->next + strspn(reader->next, BLANKS);
    size_t size = strcspn(start, "\r\n");
    reader->next = start + size + strspn(start + size, "\r");
    reader->next += *reader->next == '\n';
    reader->line++;
    reader->text = xstrndup(start, size);
    size_t key_size = take_line(reader, reader->text);
    snprintf(line, (size_t)capacity, "%.*s%s\n", (int)MIN(key_size, KEY_BYTES_MAX), reader->text,
             key_size ? "=" : "");
    return line;
}

/* Removes a comment after the value, and quotes around it. */
static void unwrap(char *value)
{
    char *close = text_closing_quote(value);
    if (close && only_comment(close + 1)) {
        *close = '\0';
        memmove(value, value + 1, (size_t)(close - value));
        return;
    }
    /* Inside a path these marks are ordinary, so there a comment needs a blank before it. */
    for (char *c = value; *c; c++)
        if (strchr(";#", *c) && (*value != '/' || strchr(BLANKS, c[-1]))) {
            *c = '\0';
            break;
        }
    trim_end(value);
}

/* A semicolon right after a list's item may have been meant to part it from the next. */
static void doubt_comment(struct reader *reader, const char *name, const char *written,
                          const char *value)
{
    const char *rest = written + strlen(value);

    if (*value && *rest == ';' && !only_comment(rest + 1))
        refuse_line(
            reader,
            "the ; in %s could part a list or start a comment; write \"%s,%.40s\" for a list, or put a space before a comment",
            name, value, rest + 1);
}

static const char *home_of(const char *key)
{
    return key_find(daemon_keys, key) >= 0    ? "daemon"
           : key_find(pool_keys, key) >= 0    ? "pool"
           : key_find(machine_keys, key) >= 0 ? "machine"
           : key_find(user_keys, key) >= 0    ? "user"
                                              : NULL;
}

static void refuse_key(struct reader *reader, const char *name)
{
    AUTO_FREE char *hint = key_hint(reader->keys, name);

    if (home_of(name))
        refuse_line(reader, "%s belongs in [%s]", name, home_of(name));
    else
        refuse_line(reader, "unknown key \"%s\"%s", name, hint);
}

static void take_resource(struct reader *reader, const char *written, const char *value)
{
    json_t *resources = reader->draft->config->resources;
    AUTO_FREE char *name = text_lowered(written);
    AUTO_FREE char *text = xstrdup(value);
    int64_t count;

    unwrap(text);
    if (key_find(machine_keys, name) >= 0)
        refuse_line(reader, "%s belongs in [machine]", name);
    else if (!*name || strlen(name) > RESOURCE_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])
        refuse_line(reader, "the resource name \"%s\" must be 1 to %d letters, digits, _ or -",
                    name, RESOURCE_NAME_MAX);
    else if (json_object_get(resources, name))
        refuse_line(reader, "%s is set twice", name);
    else if (parse_integer(text, 0, INT64_C(1) << 50, &count) < 0)
        refuse_line(reader, "%s (\"%s\") must be a whole number, 0 or more", name, text);
    else
        json_object_set_new(resources, name, json_integer(count));
}

static int take_pair(void *data, const char *section UNUSED, const char *name,
                     const char *empty UNUSED)
{
    struct reader *reader = data;
    const char *value = TAKE(reader->value);
    int index = reader->keys ? key_find(reader->keys, name) : -1;

    if (!reader->seen_section) {
        refuse_line(reader, "%s stands before any section; put [%s] above it", name,
                    home_of(name) ? home_of(name) : "pool");
    } else if (reader->in_resources) {
        take_resource(reader, name, value);
    } else if (index < 0) {
        if (reader->keys)
            refuse_key(reader, name);
    } else if (reader->settings[index].text) {
        refuse_line(reader, "%s is set twice; it is also on line %d", name,
                    reader->settings[index].line);
    } else {
        reader->settings[index] = (struct setting){xstrdup(value), reader->line};
        if (!reader->keys[index].type->shell_text)
            unwrap(reader->settings[index].text);
        if (reader->keys[index].type->is_list)
            doubt_comment(reader, name, value, reader->settings[index].text);
    }
    return 1;
}

void draft_read(struct draft *draft, const struct buffer *text)
{
    struct reader reader = {.draft = draft, .next = buffer_text(text)};
    reader.end = reader.next + text->size;
    if (memchr(reader.next, '\0', text->size)) {
        draft_error(draft, 1, "the file has NUL bytes, as UTF-16 does; save it as UTF-8");
        return;
    }
    reader.next += text_bom_size(reader.next, strlen(reader.next));

    ini_parse_stream(next_line, &reader, take_pair, &reader);
}
