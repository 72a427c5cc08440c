#include "cli/batch/printer.h"

static void fetch(struct printer *printer, int64_t id, struct held_output *held)
{
    AUTO_JSON json_t *request =
        json_pack("{sIsI}", "id", (json_int_t)id, "attempt", (json_int_t)held->kept_attempt);
    struct client *second = &printer->second;

    if (!second->path)
        *second = client_beside(printer->client);
    second->signals = printer->client->signals;
    AUTO_JSON json_t *last = output_fetch(&held->output, second, request);
    second->signals = -1;
    if (second->signal) {
        printer->client->signal = second->signal;
        printer->client->signal_count++;
    }
    if (last && !json_get(last, "job"))
        output_complain(&held->output, id, "its output was deleted before it could be printed");
}

void printer_pass(struct printer *printer, struct held_output *held, const json_t *event)
{
    progress_erase(&printer->tally->bar);
    held->output.error = printer->error;
    output_take(&held->output, printer->client, event);
    printer->error = held->output.error;
}

void printer_print(struct printer *printer, int64_t id, struct held_output *held)
{
    if (held->kept_attempt || held->output.whole_lines || held->streams[STREAM_STDOUT].size ||
        held->streams[STREAM_STDERR].size)
        progress_erase(&printer->tally->bar);
    held->output.error = printer->error;
    if (held->kept_attempt && !printer->error && !printer->client->signal)
        fetch(printer, id, held);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        output_write(&held->output, stream, held->streams[stream].data, held->streams[stream].size);
    output_end(&held->output);
    printer->tally->output_lost |= held->output.incomplete;
    printer->error = held->output.error;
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
