#include "cli/batch/keys.h"

#include "base/text.h"
#include "cli/record.h"

#define REPLACED ".replaced"

struct digest {
    uint64_t high, low;
};

/* Stored keys hold this digest, so it must never change. */
static struct digest digest_of(const void *data, size_t size)
{
    struct digest digest = {hash_bytes(data, size), size};

    for (size_t i = 0; i < size; i++) {
        digest.low = (digest.low + ((const uint8_t *)data)[i]) * 0x9e3779b97f4a7c15;
        digest.low ^= digest.low >> 29;
    }
    return digest;
}

/* So that the same batch has the same label each time that it is given. */
static uint64_t hash_batch(const struct keys *keys)
{
    const struct invocation *invocation = keys->work->invocation;
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_string(&text, keys->given);
    buffer_add_string(&text, wants(invocation, "command") ? flag_text(invocation, "command") : "");
    for (int i = 0; i < invocation->word_count; i++)
        buffer_add_string(&text, invocation->words[i]);
    return digest_of(text.data, text.size).low;
}

static void add_labelled(struct keys *keys, struct client *client, const char *label)
{
    AUTO_JSON json_t *request = json_pack("{sbss}", "all", true, "label", label);
    struct pages pages = {client, request, .more = true};

    for (const json_t *job; (job = pages_next(&pages));)
        earlier_add(keys->earlier, job);
}

/*
 * Release 1.0 keyed jobs by their line, and gave each run a label of its own. The batch goes on
 * under the first of those labels, which the jobs of later runs get too.
 */
static void add_numbered(struct keys *keys, struct client *client)
{
    AUTO_JSON json_t *request =
        json_pack("{sbso}", "all", true, "key_prefix", json_sprintf("%s-0", keys->given));
    struct pages pages = {client, request, .more = true};
    bool is_first = true;

    for (const json_t *job; (job = pages_next(&pages));) {
        json_t *labels = json_get(job, "labels");
        const char *label = json_string_value(json_array_get(labels, json_array_size(labels) - 1));
        const char *line = json_get_text(job, "key") + strlen(keys->given) + 1;
        if (!label || line[strspn(line, "0123456789")])
            continue;
        if (is_first) {
            explain(&keys->label, 0, "%s", label);
        } else if (strcmp(label, keys->label) != 0) {
            json_array_append_new(labels, json_string(keys->label));
            AUTO_JSON json_t *edit =
                json_pack("{s[O]s{sO}}", "ids", json_get(job, "id"), "changes", "labels", labels);
            json_decref(client_call(client, "edit", edit, CALL_MAY_FAIL));
        }
        is_first = false;
        earlier_add(keys->earlier, job);
    }
}

/* Their items are about to get new jobs, which would otherwise be counted beside them. */
static void forget_expired(const struct keys *keys, struct client *client)
{
    AUTO_JSON json_t *reply =
        client_ask(client, "list", "{sbsssi}", "all", true, "label", keys->label, "limit", 1);

    if (tell_of_expired(keys->label, reply, "their items run again and count afresh"))
        json_decref(client_ask(client, "clean", "{sbsssb}", "all", true, "label", keys->label,
                               "expired_only", true));
}

void keys_init(struct keys *keys, struct client *client, const struct work *work,
               struct partners *partners)
{
    const char *resumed = flag_text(client->invocation, "resume"),
               *key = flag_text(client->invocation, "key");

    *keys = (struct keys){work, partners, .given = key ? xstrdup(key) : NULL};
    if (resumed) {
        keys->given = xasprintf("resume-%016" PRIx64, digest_of(resumed, strlen(resumed)).low);
        keys->label = xstrdup(resumed);
        keys->replaced_label =
            xasprintf("%.*s" REPLACED,
                      (int)text_prefix_size(resumed, TEXT_BYTES_MAX - strlen(REPLACED)), resumed);
    } else {
        keys->label = xasprintf("%s-%012" PRIx64, client->invocation->command->name,
                                (key ? hash_batch(keys) : random_bits()) >> 16);
    }
    if (!keys->given)
        return;
    keys->scratch = scratch_new(client->invocation);
    scratch_run(keys->scratch, "CREATE TABLE repeats (digest PRIMARY KEY, count) WITHOUT ROWID",
                "");
    keys->earlier = earlier_new(client, keys->scratch, work, partners, keys->replaced_label);
    if (key)
        add_numbered(keys, client);
    add_labelled(keys, client, keys->label);
    if (resumed)
        add_labelled(keys, client, keys->replaced_label);
    forget_expired(keys, client);
}

/* The key goes by what the job runs, and by how often that has come. */
static void set_next_key(struct keys *keys, json_t *job, const struct buffer *input)
{
    AUTO_FREE char *variant = work_variant(keys->work, job);
    AUTO_JSON json_t *fields =
        json_pack("[O?O?O?o?O*O*]", json_get(job, "argv"), json_get(job, "command"),
                  json_get(job, "payload"), *variant ? json_from_text(variant) : NULL,
                  json_get(job, "shell"), json_get(job, "parameters"));
    AUTO_FREE char *text = json_printed(fields);
    struct digest work = digest_of(text, strlen(text)),
                  block = input->size ? digest_of(input->data, input->size) : (struct digest){0};
    AUTO_FREE char *digest =
        xasprintf("%016" PRIx64 "%016" PRIx64, work.high ^ block.high, work.low ^ block.low);

    scratch_run(keys->scratch,
                "INSERT INTO repeats VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1",
                "t", digest);
    const char *repeat =
        scratch_run(keys->scratch, "SELECT count FROM repeats WHERE digest = ?", "t", digest);
    json_object_set_new(job, "key", json_sprintf("%s/%s/%s", keys->given, digest, repeat));
}

json_t *keys_job(struct keys *keys, const struct item *item, char **why)
{
    json_t *job = work_job(keys->work, item, why);

    if (job && keys->partners &&
        json_object_set_new(job, "after",
                            partners_find(keys->partners, json_get(job, "columns"), why)) < 0)
        json_decref(TAKE(job));
    if (job && !keys->given)
        json_object_set_new(job, "key", json_sprintf("%s-%09" PRId64, keys->label, item->number));
    if (!job || !keys->given)
        return job;

    set_next_key(keys, job, &item->input);
    AUTO_JSON json_t *old = earlier_claim(keys->earlier, job, item);
    if (old) {
        const char *handle = json_get(old, "key") ? "key" : "id";
        json_object_set(job, handle, json_get(old, handle));
        return job;
    }
    struct item renumbered = *item;
    if (json_get(job, "columns") && earlier_renumber(keys->earlier, &renumbered)) {
        json_object_update_new(job, work_job(keys->work, &renumbered, why));
        set_next_key(keys, job, &item->input);
    }
    while (earlier_has_key(keys->earlier, json_get_text(job, "key")))
        set_next_key(keys, job, &item->input);
    return job;
}

void keys_free(struct keys *keys)
{
    if (keys->given) {
        earlier_free(keys->earlier);
        scratch_free(keys->scratch);
    }
    free(keys->given);
    free(keys->label);
    free(keys->replaced_label);
}
