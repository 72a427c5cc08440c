/* Bytes that grow at the end. Start from {0}; once added to, `data` is followed by a NUL. */
#pragma once

#include <string.h>

#include "base/util.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

/* Walks a buffer that buffer_add_string() filled. */
#define FOR_EACH_STRING(string, buffer)                                                            \
    for (char *(string) = (buffer)->data; (string) && (string) < (buffer)->data + (buffer)->size;  \
         (string) += strlen(string) + 1)

/* Makes room for `size` more bytes. Whoever fills it calls buffer_resize(). */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_resize(struct buffer *buffer, size_t size);

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
/* Adds the text with its NUL. */
void buffer_add_string(struct buffer *buffer, const char *text);
void buffer_add_strings(struct buffer *buffer, char *const *texts);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2, 3);
#define buffer_printf_string(buffer, ...)                                                          \
    (buffer_printf(buffer, __VA_ARGS__), buffer_add(buffer, "", 1))

/* One read() of at most `size` bytes: their count, or a negative errno. */
ptrdiff_t buffer_read(struct buffer *buffer, int fd, size_t size);
/* Reads to the end of the input. Gives -EFBIG once the buffer holds more than `limit`. */
int buffer_read_all(struct buffer *buffer, int fd, size_t limit);
int buffer_read_file(struct buffer *buffer, int directory, const char *path, size_t limit);
/* The number that follows `label` in a small file, or NAN. The label may be "". */
double read_number(int directory, const char *path, const char *label);

/* Pointers to its strings, and a NULL, as exec takes them. */
FRESH char **buffer_strings(const struct buffer *strings);

/* Removes the first `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);
const char *buffer_text(const struct buffer *buffer);
/* Empties the buffer and gives its text to the caller. */
FRESH char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
