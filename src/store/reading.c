#include "store/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/json_out.h"
#include "base/text.h"
#include "store/files.h"
#include "store/records.h"

#define CHUNK_SIZE ((int64_t)64 * 1024)
#define PASSED_SIZE_MIN ((int64_t)16 * 1024)
#define SWITCHES_PER_READ 256

static struct output_name name_of(const struct reading *reading, enum stream stream)
{
    return output_name(reading->position.id, reading->position.attempt, stream);
}

static void add_event(struct reading *reading, enum stream stream, const char *key, json_t *value,
                      int64_t size)
{
    struct output_position *position = &reading->position;
    struct buffer *out = &reading->lines;

    json_open_object(out, NULL);
    json_put_word(out, "event", "output");
    json_put_integer(out, "id", position->id);
    json_put_integer(out, "attempt", position->attempt);
    json_put_word(out, "stream", stream_names[stream]);
    json_put_integer(out, "offset", position->offsets[stream]);
    json_put_new(out, key, value);
    json_end_line(out);
    position->offsets[stream] += size;
}

/* Reads toward `end`, and sets `more` if this read should take nothing else. */
static void read_stream(struct reading *reading, enum stream stream, int64_t end)
{
    int64_t offset = reading->position.offsets[stream], size = end - offset;
    AUTO_BUFFER struct buffer chunk = {0};

    if (size <= 0 || reading->position.muted[stream] || reading->more)
        return;
    if (reading->may_pass_file && size >= PASSED_SIZE_MIN &&
        (reading->file = openat(reading->directory, name_of(reading, stream).text,
                                O_RDONLY | O_CLOEXEC)) >= 0) {
        add_event(reading, stream, "size", json_integer(size), size);
        reading->more = true;
        return;
    }
    int r = output_read(reading->directory, name_of(reading, stream), offset,
                        (size_t)MIN(size, CHUNK_SIZE), &chunk);
    if (r < 0)
        reading->error = r;
    if (chunk.size == 0)
        return;
    if (size > CHUNK_SIZE && chunk.size == CHUNK_SIZE)
        chunk.size = text_whole_characters(chunk.data, chunk.size);
    add_event(reading, stream, "data", json_from_bytes(chunk.data, chunk.size),
              (int64_t)chunk.size);
    reading->more = size > CHUNK_SIZE || reading->lines.size > CHUNK_SIZE;
}

static bool is_ahead(const struct stream_switch *mark, const struct output_position *position)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        if (!position->muted[stream] && mark->sizes[stream] > position->offsets[stream])
            return true;
    return false;
}

/* Adds the next few switches that lie ahead. */
static void read_switches(const struct reading *reading, struct buffer *switches)
{
    AUTO_CLOSE int fd =
        openat(reading->directory, name_of(reading, STREAM_ORDER).text, O_RDONLY | O_CLOEXEC);
    struct stream_switch mark;
    off_t low = 0, high = fd < 0 ? 0 : lseek(fd, 0, SEEK_END) / (off_t)sizeof(mark);

    while (low < high) {
        off_t middle = low + (high - low) / 2;
        if (pread(fd, &mark, sizeof(mark), middle * (off_t)sizeof(mark)) == sizeof(mark) &&
            !is_ahead(&mark, &reading->position))
            low = middle + 1;
        else
            high = middle;
    }
    if (fd >= 0 && lseek(fd, low * (off_t)sizeof(mark), SEEK_SET) >= 0)
        buffer_read(switches, fd, SWITCHES_PER_READ * sizeof(mark));
}

/* The sizes were taken before the switches are read, so past the last switch only one stream has
 * more. */
static void read_in_order(struct reading *reading, struct stream_switch ends)
{
    AUTO_BUFFER struct buffer switches = {0};
    const bool *muted = reading->position.muted;

    if (!muted[STREAM_STDOUT] && !muted[STREAM_STDERR])
        read_switches(reading, &switches);
    size_t count = switches.size / sizeof(ends), before = reading->lines.size;
    const struct stream_switch *marks = (void *)switches.data;
    for (size_t i = 0; i < count; i++)
        for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
            read_stream(reading, stream, marks[i].sizes[stream]);
    /* After a power cut, the switches may tell of output that is not there. */
    reading->more |= count == SWITCHES_PER_READ && reading->lines.size > before;
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        read_stream(reading, stream, ends.sizes[stream]);
}

/* Gives the size of what the job wrote to files of its own. Sets `needs_copy` unless the client has
 * all of that. */
static int64_t request_copy(struct reading *reading)
{
    const struct output_position *position = &reading->position;
    const struct redirection_header *header = &reading->redirection.header;
    struct copy_request request = {.from_tail = position->from_tail, .attempt = position->attempt};
    AUTO_BUFFER struct buffer packed = {0};
    int64_t total = 0;

    if (!redirection_find(reading->directory, position->id, position->attempt,
                          &reading->redirection))
        return 0;
    for (enum stream s = 0; s < STREAM_COUNT; s++) {
        int64_t size = header->extents[s].end - header->extents[s].start;
        bool wanted = header->extents[s].inode && !position->muted[s] && !position->unreadable[s] &&
                      (!header->is_over || size > (position->from_tail ? 0 : position->offsets[s]));
        request.offsets[s] = wanted ? position->offsets[s] : -1;
        reading->needs_copy |= wanted;
        total += size;
    }
    redirection_pack(&reading->redirection, &packed);
    buffer_add(&reading->copy_request, &request, sizeof(request));
    buffer_add(&reading->copy_request, packed.data, packed.size);
    return total;
}

/* A file that has gone must not keep a client from the job's result, so this is no refusal. */
static void add_unreadable(struct reading *reading, enum stream stream, int error)
{
    AUTO_FREE char *message =
        xasprintf("cannot read %s: %s", reading->redirection.parts[stream].data,
                  error == ESTALE      ? "it has been replaced since the job wrote it"
                  : error == ETIMEDOUT ? "its disk does not answer"
                                       : strerror(error));

    add_event(reading, stream, "error", json_message(message), 0);
    reading->position.unreadable[stream] = true;
}

static void add_piece(struct reading *reading, enum stream stream, struct copy_piece piece,
                      const char *bytes)
{
    bool is_cut = piece.size == COPY_SIZE_MAX;

    reading->position.offsets[stream] = piece.offset;
    reading->more |= is_cut;
    for (size_t left = piece.size, size; left > (is_cut ? CHUNK_SIZE / 2 : 0);
         bytes += size, left -= size) {
        size = MIN(left, CHUNK_SIZE);
        size = is_cut || size < left ? text_whole_characters(bytes, size) : size;
        add_event(reading, stream, "data", json_from_bytes(bytes, size), (int64_t)size);
    }
}

static void take_copy(struct reading *reading)
{
    const struct copy_request *request = (void *)reading->copy_request.data;
    struct buffer *copy = &reading->copy;

    reading->needs_copy = false;
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        struct copy_piece piece = {.error = reading->copy_error ? reading->copy_error : EIO};
        if (request->offsets[stream] < 0)
            continue;
        if (copy->size >= sizeof(piece)) {
            memcpy(&piece, copy->data, sizeof(piece));
            buffer_drop(copy, sizeof(piece));
        }
        if (piece.error || piece.size > copy->size)
            add_unreadable(reading, stream, piece.error ? piece.error : EIO);
        else
            add_piece(reading, stream, piece, copy->data);
        buffer_drop(copy, MIN(piece.size, copy->size));
    }
}

static void read_files(struct read *read, struct db *db)
{
    struct reading *reading = CONTAINER_OF(read, struct reading, read);
    int64_t *offsets = reading->position.offsets;
    bool has_copy = reading->needs_copy;
    struct stream_switch ends;

    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        ends.sizes[stream] = output_size(reading->directory, name_of(reading, stream));
    int64_t total = ends.sizes[STREAM_STDOUT] + ends.sizes[STREAM_STDERR];
    total += has_copy ? 0 : request_copy(reading);
    reading->too_much = reading->most && total > reading->most;
    reading->needs_copy &= !reading->too_much;
    if (reading->needs_copy && !has_copy)
        return;

    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        if (reading->redirection.header.extents[stream].inode)
            ends.sizes[stream] = 0;
        if (reading->position.from_tail && !reading->position.muted[stream])
            offsets[stream] =
                output_tail(reading->directory, name_of(reading, stream), offsets[stream]);
    }
    if (has_copy)
        take_copy(reading);
    if (!reading->too_much)
        read_in_order(reading, ends);
    reading->position.from_tail = false;
    if (!reading->last || reading->more || reading->has_record)
        return;
    for (enum stream stream = 0; stream < STREAM_COUNT && !reading->too_much; stream++)
        if (!reading->position.muted[stream] &&
            output_is_cut(db, reading->directory, reading->position.id, reading->position.attempt,
                          stream))
            add_event(reading, stream, "error",
                      json_sprintf("the end of its %s is missing, as after a power cut",
                                   stream_names[stream]),
                      0);
    record_add(db, reading->position.id, &reading->record);
}

static void files_read(struct read *read, const char *failure)
{
    struct reading *reading = CONTAINER_OF(read, struct reading, read);
    reading->failure = !failure && reading->error ? strerror(-reading->error) : failure;
    reading->done(reading);
}

void store_read_output(struct store *store, struct reading *reading,
                       void (*done)(struct reading *reading))
{
    reading->done = done;
    reading->file = -1;
    reading->directory = store_directories(store)->output;
    store_read(store, &reading->read, reading->position.from_tail ? READ_SLOW : 0, read_files,
               files_read);
}

void reading_free(struct reading *reading)
{
    buffer_free(&reading->lines);
    close_fd(&reading->file);
    buffer_free(&reading->record);
    buffer_free(&reading->copy_request);
    buffer_free(&reading->copy);
    redirection_free(&reading->redirection);
}
