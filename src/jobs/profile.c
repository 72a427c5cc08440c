/* Jobs that say the same share one profile, which is why a queued job takes so little memory. */
#include "jobs/internal.h"

#define DEFAULT_RETRY_DELAY 1.0

static int compare_keys(const struct profile *a, const struct profile *b)
{
    return a->key.size != b->key.size ? COMPARE(a->key.size, b->key.size)
                                      : memcmp(a->key.data, b->key.data, a->key.size);
}

RB_GENERATE_INTERNAL(profile_tree, profile, link, compare_keys, UNUSED static)

static void write_key(const struct job_row *row, struct buffer *key)
{
    buffer_add(key, (uint32_t[]){row->uid, row->is_payload}, 2 * sizeof(uint32_t));
    FOR_EACH_FIELD(field) {
        const char *text = spec_text(&row->spec, field);
        if (!spec_has(&row->spec, field) || !field_is(field, FOR_SCHEDULING) ||
            field == FIELD_PRIORITY)
            continue;
        buffer_add(key, &field, sizeof(field));
        if (text)
            buffer_add_string(key, text);
        else
            buffer_add(key, &row->spec.fields[field].number, sizeof(double));
    }
}

struct profile *profile_get(struct jobs *jobs, const struct job_row *row)
{
    const struct spec *spec = &row->spec;
    struct profile wanted = {0};

    write_key(row, &wanted.key);
    struct profile *profile = RB_FIND(profile_tree, &jobs->profiles, &wanted);
    if (profile) {
        buffer_free(&wanted.key);
        profile->references++;
        return profile;
    }
    profile = xmalloc(sizeof(*profile));
    *profile = (struct profile){
        .references = 1,
        .key = wanted.key,
        .user = user_get(jobs, row->uid),
        .owner = owner_load(row->uid, spec),
        .is_payload = row->is_payload,
        .retries = (uint32_t)spec_number(spec, FIELD_RETRIES),
        .retry_delay = spec_number_or(spec, FIELD_RETRY_DELAY, DEFAULT_RETRY_DELAY),
    };
    RB_INSERT(profile_tree, &jobs->profiles, profile);
    return profile;
}

void profile_put(struct jobs *jobs, struct profile *profile)
{
    if (!profile || --profile->references > 0)
        return;
    RB_REMOVE(profile_tree, &jobs->profiles, profile);
    buffer_free(&profile->key);
    free(profile->owner.groups);
    free(profile);
}
