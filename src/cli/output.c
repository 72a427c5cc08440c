#include "cli/output.h"

#include "base/text.h"
#include "cli/own_file.h"

#include <sys/sendfile.h>
#include <unistd.h>

#define PIECE_SIZE (128 * KIB)
/* Between so many bytes of a file, a signal is noticed. */
#define STRETCH_SIZE ((int64_t)16 << 20)
/* A line that is longer goes out in parts. */
#define PARTIAL_MAX MIB

static int stream_fd(enum stream stream)
{
    return stream == STREAM_STDERR ? STDERR_FILENO : STDOUT_FILENO;
}

enum stream event_stream(const json_t *event)
{
    return strcmp(json_get_text(event, "stream"), "stderr") == 0 ? STREAM_STDERR : STREAM_STDOUT;
}

static void put(struct output *output, enum stream stream, const char *data, size_t size)
{
    if (!output->error)
        output->error = write_all(stream_fd(stream), data, size);
}

void output_write(struct output *output, enum stream stream, const char *data, size_t size)
{
    struct buffer *partial = &output->partial[stream];
    size_t ready = 0;

    if (!output->tag && !output->whole_lines) {
        put(output, stream, data, size);
        return;
    }
    for (size_t taken = 0, length; taken < size; taken += length) {
        const char *newline = memchr(data + taken, '\n', size - taken);
        length = newline ? (size_t)(newline - data) + 1 - taken : size - taken;
        if (output->tag && !output->in_line[stream])
            buffer_printf(partial, "%s\t", output->tag);
        buffer_add(partial, data + taken, length);
        output->in_line[stream] = !newline;
        ready = newline || partial->size > PARTIAL_MAX ? partial->size : ready;
    }
    put(output, stream, partial->data, ready);
    buffer_drop(partial, ready);
}

/* The kernel cannot send a file to all kinds of descriptor, such as one that appends. */
static void copy_stretch(struct output *output, enum stream stream, int file, off_t offset,
                         off_t end)
{
    while (offset < end && !output->tag && !output->whole_lines &&
           sendfile(stream_fd(stream), file, &offset, (size_t)(end - offset)) > 0)
        continue;
    AUTO_FREE char *piece = offset < end ? xmalloc(PIECE_SIZE) : NULL;
    for (ssize_t n; offset < end && !output->error; offset += n) {
        n = pread(file, piece, (size_t)MIN(end - offset, (off_t)PIECE_SIZE), offset);
        if (n <= 0)
            output->error = n < 0 ? -errno : -EIO;
        else
            output_write(output, stream, piece, (size_t)n);
    }
}

void output_complain(struct output *output, int64_t id, const char *cause)
{
    say("job %" PRId64 ": %s", id, cause);
    output->incomplete = true;
}

bool output_warn(struct output *output, const json_t *event)
{
    if (json_get(event, "error"))
        output_complain(output, json_get_integer(event, "id"), json_get_text(event, "error"));
    return json_get(event, "error");
}

static void print_event(const json_t *event, int64_t offset, const char *data, size_t size)
{
    AUTO_JSON json_t *news = json_copy((json_t *)event);

    json_object_del(news, "file");
    json_object_set_new(news, "offset", json_integer(offset));
    json_object_set_new(news, "data", json_from_bytes(data, size));
    print_json(news);
    fflush(stdout);
}

static void print_events(struct output *output, const json_t *event, const struct own_file *file,
                         int64_t from)
{
    AUTO_FREE char *piece = xmalloc(PIECE_SIZE);

    for (ssize_t n; from < file->end; from += n) {
        n = pread(file->fd, piece, (size_t)MIN(file->end - from, (int64_t)PIECE_SIZE),
                  file->start + from);
        if (n <= 0) {
            output->error = n < 0 ? -errno : -EIO;
            return;
        }
        n = n == PIECE_SIZE ? (ssize_t)text_whole_characters(piece, PIECE_SIZE) : n;
        print_event(event, from, piece, (size_t)n);
    }
}

static void copy_file(struct output *output, struct client *client, enum stream stream,
                      const struct own_file *file, int64_t from)
{
    for (; from < file->end && !output->error; from += STRETCH_SIZE) {
        copy_stretch(output, stream, file->fd, file->start + from,
                     file->start + MIN(from + STRETCH_SIZE, file->end));
        if (from + STRETCH_SIZE < file->end && client_take_signal(client))
            return;
    }
}

void output_take(struct output *output, struct client *client, const json_t *event)
{
    AUTO_BUFFER struct buffer data = {0};
    AUTO_FREE char *why = NULL;
    enum stream stream = event_stream(event);
    int64_t attempt = json_get_integer(event, "attempt"), first = json_get_integer(event, "offset");

    if (output_warn(output, event) || attempt < output->attempt)
        return;
    if (attempt > output->attempt) {
        output->attempt = attempt;
        memset(output->offsets, 0, sizeof(output->offsets));
    }
    json_to_bytes(json_get(event, "data"), &data);

    struct own_file file = {client->file_in_use ? client->files.fds[0] : -1, 0, first,
                            first + (int64_t)data.size + json_get_integer(event, "size")};
    if (json_get(event, "file") && own_file_open(event, &file, &why) < 0) {
        if (!output->incomplete)
            output_complain(output, json_get_integer(event, "id"), why);
        return;
    }

    AUTO_CLOSE int opened UNUSED = json_get(event, "file") ? file.fd : -1;
    int64_t from = MAX(file.first, output->offsets[stream]);
    output->offsets[stream] = MAX(from, file.end);
    if (from >= file.end)
        return;
    if (file.fd >= 0 && output->as_events)
        print_events(output, event, &file, from);
    else if (file.fd >= 0)
        copy_file(output, client, stream, &file, from);
    else if (output->as_events)
        print_event(event, from, data.data + (from - first), (size_t)(file.end - from));
    else
        output_write(output, stream, data.data + (from - first), (size_t)(file.end - from));
}

void output_end(struct output *output)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        put(output, stream, output->partial[stream].data, output->partial[stream].size);
        buffer_free(&output->partial[stream]);
    }
    free(TAKE(output->tag));
}

json_t *output_resume(const struct output *output, int64_t id)
{
    return json_pack("{sssIsIsIsI}", "op", "follow", "id", (json_int_t)id, "attempt",
                     (json_int_t)MAX(output->attempt, 1), "stdout_offset",
                     (json_int_t)output->offsets[STREAM_STDOUT], "stderr_offset",
                     (json_int_t)output->offsets[STREAM_STDERR]);
}

/* Only `follow` goes on from one attempt to the next. Any other request starts over. */
static json_t *repeated(const struct output *output, json_t *request)
{
    if (!output->attempt)
        return json_incref(request);
    if (json_get(request, "follow") && !json_get(request, "attempt") &&
        !json_get(request, "stream"))
        return output_resume(output, json_get_integer(request, "id"));

    json_t *again = json_copy(request);
    json_object_del(again, "tail");
    json_object_set_new(again, "attempt", json_integer(output->attempt));
    return again;
}

json_t *output_fetch(struct output *output, struct client *client, json_t *request)
{
    json_object_set_new(request, "op", json_string("log"));
    client_send(client, request);
    while (!output->error && !client->signal) {
        AUTO_JSON json_t *line = client_receive(client);
        if (!line) {
            AUTO_JSON json_t *again = repeated(output, request);
            client_reconnect(client);
            client_send(client, again);
        } else if (json_get(line, "job") || json_is_false(json_get(line, "ok"))) {
            return TAKE(line);
        } else if (json_get(line, "stream")) {
            output_take(output, client, line);
        }
    }
    return NULL;
}

bool output_check(struct output *output, const json_t *request, const json_t *job)
{
    int64_t id = json_get_integer(job, "id"),
            last_run = json_get_integer(job, "attempt") - !json_get(job, "started_at"),
            shown = json_get(request, "attempt") ? json_get_integer(request, "attempt") : last_run;
    const json_t *attempt = job;
    json_t *earlier;
    size_t i;

    json_array_foreach(json_get(job, "attempts"), i, earlier)
        attempt = json_get_integer(earlier, "attempt") == shown ? earlier : attempt;
    bool wrote =
        json_get_integer(attempt, "stdout_bytes") + json_get_integer(attempt, "stderr_bytes") > 0;
    if (json_get_bool(job, "foreground") && json_get(job, "started_at"))
        output_complain(
            output, id,
            "its output went to the caller of `tpool run`; `tpool submit --follow` keeps a copy");
    else if (wrote && (json_get_bool(job, "output_deleted") ||
                       shown <= json_get_integer(job, "deleted_attempts")))
        output_complain(output, id, "its output has been deleted to save space");
    else if (json_get_bool(attempt, "truncated"))
        output_complain(
            output, id,
            "the end of its output was dropped, for max_output, max_total_output or a full disk; --output keeps any amount");
    return !output->incomplete;
}
