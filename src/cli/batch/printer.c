#include "cli/batch/printer.h"

#include <errno.h>
#include <inttypes.h>

static void put(struct printer *printer, enum stream stream, const struct buffer *data)
{
    if (printer->error || data->size == 0)
        return;
    tally_erase(printer->tally);
    printer->error = write_all(stream_fd(stream), data->data, data->size);
}

static int put_fetched(struct output *fetch, enum stream stream, const struct buffer *data,
                       const json_t *event UNUSED)
{
    struct printer *printer = CONTAINER_OF(fetch, struct printer, fetch);

    put(printer, stream, data);
    return client_take_signal(printer->client) ? -EINTR : printer->error;
}

static void fetch(struct printer *printer, int64_t id, int64_t attempt)
{
    AUTO_JSON json_t *request =
        json_pack("{sIsI}", "id", (json_int_t)id, "attempt", (json_int_t)attempt);

    if (!printer->second.path)
        printer->second = client_beside(printer->client);
    printer->fetch = (struct output){&printer->second, request, .write = put_fetched};
    AUTO_JSON json_t *last = output_fetch(&printer->fetch);
    if (last && (!json_get(last, "job") || output_is_deleted(request, json_get(last, "job"))))
        tally_add_lost_output(printer->tally, id);
}

void printer_print(struct printer *printer, int64_t id, struct held_output *held)
{
    if (held->kept_attempt && !printer->error && !printer->client->signal)
        fetch(printer, id, held->kept_attempt);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        put(printer, stream, &held->streams[stream]);
    held_output_free(held);
}

void printer_free(struct printer *printer)
{
    if (printer->second.path)
        client_close(&printer->second);
}

void held_output_free(struct held_output *held)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        buffer_free(&held->streams[stream]);
    held->kept_attempt = 0;
}
