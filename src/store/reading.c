#include "store/reading.h"

#include <inttypes.h>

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

/* The client reads the part of its own file that the attempt has written, with its own rights. */
static void add_own_file(struct reading *reading, const struct redirection *redirection,
                         enum stream stream)
{
    const struct extent *extent = &redirection->header.extents[stream];
    const struct buffer *path = &redirection->parts[stream];
    int64_t *offset = &reading->position.offsets[stream], size = extent->end - extent->start;
    bool from_tail = reading->position.from_tail, is_over = redirection->header.is_over;
    json_t *tail = from_tail ? json_integer(*offset) : NULL;

    *offset = from_tail ? 0 : *offset;
    /* The runner hears of new output a moment late, so the last read leaves the end to the client.
     */
    if (size > *offset || (reading->last && !is_over))
        add_event(reading, stream, "file",
                  json_pack("{sosIsIsosbso*so*}", "path", json_from_bytes(path->data, path->size),
                            "start", (json_int_t)extent->start, "end", (json_int_t)extent->end,
                            "inode", json_sprintf("%" PRIu64, extent->inode), "growing", !is_over,
                            "checksum",
                            is_over && extent->checksum ? json_sprintf("%" PRIu64, extent->checksum)
                                                        : NULL,
                            "tail", TAKE(tail)),
                  MAX(size - *offset, 0));
    json_decref(tail);
}

static void read_files(struct read *read, struct db *db)
{
    struct reading *reading = CONTAINER_OF(read, struct reading, read);
    int64_t *offsets = reading->position.offsets;
    AUTO_REDIRECTION struct redirection redirection = {0};
    const struct extent *own = redirection.header.extents;
    struct stream_switch ends;

    redirection_find(reading->directory, reading->position.id, reading->position.attempt,
                     &redirection);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        ends.sizes[stream] =
            own[stream].inode ? 0 : output_size(reading->directory, name_of(reading, stream));
    reading->too_much =
        reading->most && (ends.sizes[STREAM_STDOUT] + ends.sizes[STREAM_STDERR] > reading->most ||
                          own[STREAM_STDOUT].end > own[STREAM_STDOUT].start ||
                          own[STREAM_STDERR].end > own[STREAM_STDERR].start);
    for (enum stream stream = 0; stream < STREAM_COUNT && !reading->too_much; stream++) {
        if (reading->position.muted[stream])
            continue;
        if (own[stream].inode)
            add_own_file(reading, &redirection, stream);
        else if (reading->position.from_tail)
            offsets[stream] =
                output_tail(reading->directory, name_of(reading, stream), offsets[stream]);
    }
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
}
