#include "store/reading.h"

#include "base/json_out.h"
#include "base/text.h"
#include "store/files.h"
#include "store/records.h"

#define CHUNK_SIZE (64 * KIB)

static struct output_name name_of(const struct reading *reading, enum stream stream)
{
    return output_name(reading->position.id, reading->position.attempt, stream);
}

static void read_stream(struct reading *reading, enum stream stream)
{
    struct output_position *position = &reading->position;
    struct buffer *out = &reading->lines;
    int64_t *offset = &position->offsets[stream];
    AUTO_BUFFER struct buffer chunk = {0};

    if (position->from_tail)
        *offset = output_tail(reading->directory, name_of(reading, stream), *offset);
    int r = output_read(reading->directory, name_of(reading, stream), *offset, CHUNK_SIZE, &chunk);
    if (r < 0)
        reading->error = r;
    if (chunk.size == 0)
        return;
    if (chunk.size == CHUNK_SIZE) {
        reading->more = true;
        chunk.size = text_whole_characters(chunk.data, chunk.size);
    }
    json_open_object(out, NULL);
    json_put_text(out, "event", "output");
    json_put_integer(out, "id", position->id);
    json_put_integer(out, "attempt", position->attempt);
    json_put_text(out, "stream", stream_names[stream]);
    json_put_integer(out, "offset", *offset);
    json_put_new(out, "data", json_from_bytes(chunk.data, chunk.size));
    json_end_line(out);
    *offset += (int64_t)chunk.size;
}

static void read_files(struct read *read, struct db *db)
{
    struct reading *reading = CONTAINER_OF(read, struct reading, read);
    int64_t total = 0;

    for (enum stream stream = 0; stream < STREAM_COUNT && reading->most; stream++)
        total += output_size(reading->directory, name_of(reading, stream));
    reading->too_much = total > reading->most;
    for (enum stream stream = 0; stream < STREAM_COUNT && !reading->too_much; stream++)
        if (!reading->position.muted[stream])
            read_stream(reading, stream);
    reading->position.from_tail = false;
    if (reading->last && !reading->more)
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
    reading->directory = store_directories(store)->output;
    store_read(store, &reading->read, reading->position.from_tail ? READ_SLOW : 0, read_files,
               files_read);
}

void reading_free(struct reading *reading)
{
    buffer_free(&reading->lines);
    buffer_free(&reading->record);
}
