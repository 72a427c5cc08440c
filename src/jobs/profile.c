/* Jobs that say the same share one profile, which is why a queued job takes so little memory. */
#include <math.h>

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
    FOR_EACH_FIELD_OF(field, &row->spec) {
        const char *text = spec_text(&row->spec, field);
        if (!field_is(field, FOR_SCHEDULING) || field == FIELD_PRIORITY)
            continue;
        buffer_add(key, &field, sizeof(field));
        if (text)
            buffer_add_string(key, text);
        else
            buffer_add(key, &row->spec.fields[field].number, sizeof(double));
    }
}

static void add_labels(struct jobs *jobs, struct profile *profile, const struct job_row *row)
{
    AUTO_JSON json_t *labels = spec_json(&row->spec, FIELD_LABELS);

    for (size_t i = 0; i < json_array_size(labels); i++) {
        bool repeated = false;
        for (size_t j = 0; j < i; j++)
            repeated = repeated || json_equal(json_array_get(labels, i), json_array_get(labels, j));
        /* NOLINTBEGIN(bugprone-sizeof-expression): the elements are pointers */
        if (!repeated)
            *APPEND(profile->labels, profile->label_count) =
                label_get(jobs, row->uid, json_string_value(json_array_get(labels, i)));
        /* NOLINTEND(bugprone-sizeof-expression) */
    }
}

static char *copy_text(const struct spec *spec, enum field field)
{
    return spec_has(spec, field) ? xstrdup(spec_text(spec, field)) : NULL;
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
        .needs = needs_of(spec),
        .program = (uint64_t)spec_number(spec, FIELD_PROGRAM),
        .timeout = spec_number_or(spec, FIELD_TIMEOUT, NAN),
        .retries = (int64_t)spec_number_or(spec, FIELD_RETRIES, -1),
        .is_hook = spec_has(spec, FIELD_SUBJECT),
        .has_terminal = spec_number(spec, FIELD_TTY) > 0,
        .hooks = {copy_text(spec, FIELD_ON_FINISH), copy_text(spec, FIELD_ON_FAILURE)},
        .retry_delay = spec_number_or(spec, FIELD_RETRY_DELAY, DEFAULT_RETRY_DELAY),
    };
    add_labels(jobs, profile, row);
    RB_INSERT(profile_tree, &jobs->profiles, profile);
    return profile;
}

void profile_put(struct jobs *jobs, struct profile *profile)
{
    if (!profile || --profile->references > 0)
        return;
    RB_REMOVE(profile_tree, &jobs->profiles, profile);
    for (size_t i = 0; i < profile->label_count; i++)
        label_put(jobs, profile->labels[i]);
    free(profile->labels);
    for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++)
        free(profile->hooks[kind]);
    needs_free(&profile->needs);
    buffer_free(&profile->key);
    free(profile->owner.groups);
    free(profile);
}
