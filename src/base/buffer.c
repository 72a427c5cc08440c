#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t needed = buffer->size + size + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = MAX(needed + 63, 2 * buffer->capacity);
        buffer->data = xrealloc(buffer->data, buffer->capacity);
        buffer->data[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    buffer->size = size;
    if (buffer->data)
        buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (size)
        memcpy(end, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text) + 1);
}

void buffer_add_strings(struct buffer *buffer, char *const *texts)
{
    for (; *texts; texts++)
        buffer_add_string(buffer, *texts);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    buffer_add_text(buffer, text);
}

ptrdiff_t buffer_read(struct buffer *buffer, int fd, size_t size)
{
    ssize_t n = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(buffer, size), size));
    if (n < 0)
        return -errno;
    buffer_resize(buffer, buffer->size + (size_t)n);
    return n;
}

int buffer_read_all(struct buffer *buffer, int fd, size_t limit)
{
    while (buffer->size <= limit) {
        ptrdiff_t n = buffer_read(buffer, fd, MAX(buffer->size, 4 * KIB));
        if (n <= 0)
            return (int)n;
    }
    return -EFBIG;
}

int buffer_read_file(struct buffer *buffer, int directory, const char *path, size_t limit)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : buffer_read_all(buffer, fd, limit);
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    if (size)
        memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_resize(buffer, buffer->size - size);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : xstrdup("");
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char **buffer_strings(const struct buffer *strings)
{
    char **vector = NULL;
    size_t count = 0;
    FOR_EACH_STRING(string, strings)
        *APPEND(vector, count) = string;
    *APPEND(vector, count) = NULL;
    return vector;
}

double read_number(int directory, const char *path, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *start = buffer_read_file(&text, directory, path, MIB) < 0
                            ? NULL
                            : strstr(buffer_text(&text), label);
    char *end = NULL;
    double number = start ? strtod(start + strlen(label), &end) : NAN;

    return start && end > start + strlen(label) ? number : NAN;
}
