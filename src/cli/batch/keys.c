#include "cli/batch/keys.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"

#define NUMBERED "%s-%09" PRId64

static int64_t count(struct keys *keys, struct digest digest, int64_t step)
{
    int64_t sum = repeats_add(&keys->repeats, digest, step);
    if (sum < 0)
        fail(keys->invocation, EXIT_REFUSED, "cannot use a temporary file: %s",
             strerror((int)-sum));
    return sum;
}

/* It takes a request or a record. */
static struct digest digest_work(const json_t *job)
{
    AUTO_JSON json_t *work =
        json_pack("[O?O?O?O?]", json_get(job, "argv"), json_get(job, "command"),
                  json_get(job, "payload"), json_get(job, "stdin"));
    AUTO_BUFFER struct buffer text = {0};

    json_print(&text, work);
    return digest_of(text.data, text.size);
}

/* Under these the table counts the numbered jobs of that work (0), and has each one's number. */
static struct digest numbered(struct digest work, int64_t repeat)
{
    return (struct digest){work.high, work.low + 1 + (uint64_t)repeat};
}

/* The batch goes on under the label that it had. Jobs of its later runs had others, and get that
 * too. */
static void take_numbered(struct keys *keys, struct client *client, const json_t *job)
{
    json_t *labels = json_get(job, "labels");
    const char *label = json_string_value(json_array_get(labels, json_array_size(labels) - 1));
    struct digest work = digest_work(job);
    int64_t number;
    if (!label || parse_integer(json_get_text(job, "key") + strlen(keys->given) + 1, 1, INT64_MAX,
                                &number) < 0)
        return;

    count(keys, numbered(work, count(keys, numbered(work, 0), 1)), number);
    if (!keys->has_numbered) {
        explain(&keys->label, 0, "%s", label);
    } else if (strcmp(label, keys->label) != 0) {
        json_array_append_new(labels, json_string(keys->label));
        AUTO_JSON json_t *edit = json_pack("{sOsO}", "id", json_get(job, "id"), "labels", labels);
        json_decref(client_call(client, "edit", edit, CALL_MAY_FAIL));
    }
    keys->has_numbered = true;
}

static void find_numbered(struct keys *keys, struct client *client)
{
    AUTO_JSON json_t *request =
        json_pack("{sbso}", "all", true, "key_prefix", json_sprintf("%s-0", keys->given));
    struct pages pages = {client, request, .more = true};

    for (const json_t *job; (job = pages_next(&pages));)
        take_numbered(keys, client, job);
}

/* So that the same batch has the same label each time that it is given. */
static uint64_t hash_batch(const struct keys *keys)
{
    const struct invocation *invocation = keys->invocation;
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_string(&text, keys->given);
    buffer_add_string(&text, wants(invocation, "command") ? flag_text(invocation, "command") : "");
    for (int i = 0; i < invocation->word_count; i++)
        buffer_add_string(&text, invocation->words[i]);
    return digest_of(text.data, text.size).low;
}

void keys_init(struct keys *keys, struct client *client)
{
    *keys = (struct keys){client->invocation, .given = flag_text(client->invocation, "key")};
    keys->label =
        xasprintf("map-%012" PRIx64, (keys->given ? hash_batch(keys) : random_bits()) >> 16);
    if (keys->given)
        find_numbered(keys, client);
}

json_t *keys_next(struct keys *keys, const json_t *job, int64_t number)
{
    if (!keys->given)
        return json_sprintf(NUMBERED, keys->label, number);

    struct digest work = digest_work(job);
    int64_t repeat = count(keys, work, 1);
    int64_t line = keys->has_numbered ? count(keys, numbered(work, repeat), 0) : 0;
    return line ? json_sprintf(NUMBERED, keys->given, line)
                : json_sprintf("%s/%016" PRIx64 "%016" PRIx64 "/%" PRId64, keys->given, work.high,
                               work.low, repeat);
}

void keys_free(struct keys *keys)
{
    repeats_free(&keys->repeats);
    free(keys->label);
}
