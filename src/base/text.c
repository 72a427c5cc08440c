#include "base/text.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <strings.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

static locale_t utf8;

static void restore_locale(const locale_t *before)
{
    uselocale(*before);
}

/* The first conversion loads the converter, which all threads then share. */
static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    mbrtowc(NULL, "", 1, &(mbstate_t){0});
    uselocale(before);
}

static locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_utf8);
    return uselocale(utf8);
}

/* Until the end of the block, this thread reads text as UTF-8. */
#define IN_UTF8 __attribute__((cleanup(restore_locale))) UNUSED locale_t before = use_utf8()

void text_escape(struct buffer *out, const char *data, size_t size)
{
    IN_UTF8;

    buffer_reserve(out, size);
    for (size_t i = 0; i < size;) {
        wchar_t c = 0;
        size_t length = mbrtowc(&c, data + i, size - i, &(mbstate_t){0});
        if (length <= 4 && c >= ' ' && (c < 0x7f || c > 0x9f) && c <= 0x10ffff) {
            buffer_add(out, data + i, length);
            i += length;
            continue;
        }
        if (data[i] == '\n' || data[i] == '\t')
            buffer_add_text(out, data[i] == '\n' ? "\\n" : "\\t");
        else
            buffer_printf(out, "\\x%02x", (unsigned char)data[i]);
        i++;
    }
}

char *text_escaped(const char *text)
{
    struct buffer out = {0};
    text_escape(&out, text, strlen(text));
    return buffer_take(&out);
}

char *text_lowered(const char *text)
{
    char *lowered = xstrdup(text);
    for (char *c = lowered; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lowered;
}

static size_t space_size(const char *text)
{
    static const char *const spaces[] = {" ",      "\t",     "\u00a0", "\u200b",
                                         "\u202f", "\u3000", "\ufeff"};

    for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
        if (strncmp(text, spaces[i], strlen(spaces[i])) == 0)
            return strlen(spaces[i]);
    return 0;
}

char *text_trimmed(const char *text)
{
    size_t size = 0;

    while (space_size(text) > 0)
        text += space_size(text);
    for (size_t i = 0; text[i]; i += MAX(space_size(text + i), 1))
        size = space_size(text + i) > 0 ? size : i + 1;
    return xstrndup(text, size);
}

size_t text_match_prefix(const char *text, const char *prefix)
{
    IN_UTF8;
    size_t size = 0;

    while (*prefix) {
        wchar_t ours = 0, theirs = 0;
        size_t step = mbrtowc(&ours, prefix, 4, &(mbstate_t){0}),
               taken = mbrtowc(&theirs, text + size, 4, &(mbstate_t){0});
        if (step > 4 || taken > 4 || towupper((wint_t)ours) != towupper((wint_t)theirs))
            return 0;
        prefix += step;
        size += taken;
    }
    return size;
}

void text_quote(struct buffer *out, const char *word)
{
    bool plain = *word;
    for (const char *c = word; *c; c++)
        plain = plain && (isalnum((unsigned char)*c) || (*c & 0x80) || strchr("%+,-./:=@_", *c));
    if (plain) {
        buffer_add_text(out, word);
        return;
    }
    buffer_add_text(out, "'");
    for (const char *c = word; *c; c++)
        buffer_add(out, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    buffer_add_text(out, "'");
}

size_t text_bom_size(const char *data, size_t size)
{
    return size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

size_t text_whole_characters(const char *data, size_t size)
{
    for (size_t back = 1; back <= MIN(size, 3); back++) {
        unsigned char c = (unsigned char)data[size - back];
        if ((c & 0xc0) == 0x80)
            continue;
        size_t length = 1U + (c >= 0xc0) + (c >= 0xe0) + (c >= 0xf0);
        return length > back ? size - back : size;
    }
    return size;
}

size_t text_prefix_size(const char *text, size_t limit)
{
    return text_whole_characters(text, strnlen(text, limit));
}

char *text_closing_quote(const char *text)
{
    return *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
}

int text_find(const char *const words[], const char *word)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], word) == 0)
            return i;
    return -1;
}

char *text_choices(const char *const words[])
{
    struct buffer out = {0};
    for (size_t i = 0; words[i]; i++) {
        if (i > 0)
            buffer_add_text(&out, words[i + 1] ? ", " : " or ");
        buffer_add_text(&out, words[i]);
    }
    return buffer_take(&out);
}

/* Levenshtein's distance between the starts of two words, in which a replacement costs two. */
static size_t distance(const char *a, const char *b)
{
    size_t row[33];
    size_t a_size = strnlen(a, ARRAY_SIZE(row) - 1);
    size_t b_size = strnlen(b, ARRAY_SIZE(row) - 1);

    for (size_t j = 0; j < ARRAY_SIZE(row); j++)
        row[j] = j;
    for (size_t i = 0; i < a_size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_size; j++) {
            size_t replaced = diagonal + (strncasecmp(a + i, b + j, 1) ? 2 : 0);
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], row[j + 1]) + 1);
        }
    }
    return row[b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    size_t far = distance(suggestion->typed, word);
    size_t typed = strlen(suggestion->typed);
    bool near = 3 * far <= typed + strlen(word) ||
                (typed > 2 && strncasecmp(suggestion->typed, word, typed) == 0);

    if (near && (!suggestion->best || far < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = far;
    }
}

char *suggestion_hint(const struct suggestion *suggestion)
{
    return suggestion->best ? xasprintf("; did you mean \"%s\"?", suggestion->best) : xstrdup("");
}
