/* Jobs that say the same share one template, which is why a queued job takes so little memory. */
#include "jobs/registry/private.h"

#define DEFAULT_RETRY_DELAY 1.0

static int compare_keys(const struct job_template *a, const struct job_template *b)
{
    return a->key.size != b->key.size ? COMPARE(a->key.size, b->key.size)
                                      : memcmp(a->key.data, b->key.data, a->key.size);
}

RB_GENERATE_INTERNAL(template_tree, job_template, link, compare_keys, UNUSED static)

static void write_key(const struct job_row *row, const struct user *user, struct buffer *key)
{
    buffer_add(key, &(uintptr_t){(uintptr_t)user}, sizeof(uintptr_t));
    FOR_EACH_FIELD_OF(field, &row->spec) {
        const char *text = spec_text(&row->spec, field);
        if (!field_is(field, FOR_SCHEDULING | BY_PRESENCE) || field == FIELD_PRIORITY)
            continue;
        buffer_add(key, &field, sizeof(field));
        if (field_is(field, BY_PRESENCE))
            continue;
        if (text)
            buffer_add_string(key, text);
        else
            buffer_add(key, &row->spec.fields[field].number, sizeof(double));
    }
}

static void add_limit(struct task_shape *shape, struct task_limit *limit)
{
    *APPEND(shape->limits, shape->limit_count) = limit; /* NOLINT(bugprone-sizeof-expression) */
}

static void add_limits(struct registry *registry, struct job_template *template,
                       const struct job_row *row)
{
    AUTO_JSON json_t *labels = spec_json(&row->spec, FIELD_LABELS);

    for (size_t i = 0; i < json_array_size(labels); i++) {
        bool repeated = false;
        for (size_t j = 0; j < i; j++)
            repeated = repeated || json_equal(json_array_get(labels, i), json_array_get(labels, j));
        if (!repeated)
            add_limit(&template->shape,
                      &label_get(registry, row->uid, json_string_value(json_array_get(labels, i)))
                           ->limit);
    }
    template->label_count = template->shape.limit_count;
    if (spec_has(&row->spec, FIELD_SUBJECT))
        add_limit(&template->shape,
                  &template->user->hook_limits[spec_has(&row->spec, FIELD_POOL_HOOK)]);
}

struct job_template *template_get(struct registry *registry, const struct job_row *row)
{
    const struct spec *spec = &row->spec;
    struct user *user = registry_user(registry, row->uid);
    struct job_template wanted;

    wanted.key = (struct buffer){0};
    write_key(row, user, &wanted.key);
    struct job_template *template = RB_FIND(template_tree, &registry->templates, &wanted);
    if (template) {
        buffer_free(&wanted.key);
        template->references++;
        return template;
    }
    /* A second attempt of a foreground job would lack the input that the first has read. */
    bool is_foreground = spec_number(spec, FIELD_FOREGROUND) > 0;
    bool runs_once = is_foreground || spec_number_or(spec, FIELD_REQUEUE, 1) == 0;
    bool saves_work = (spec_has(spec, FIELD_WARN_SIGNAL) && !runs_once) ||
                      spec_number(spec, FIELD_PREEMPTIBLE) > 0;
    template = CLONE((struct job_template){
        {&user->sched, needs_of(spec), (uint64_t)spec_number(spec, FIELD_PROGRAM),
         .parent = (int64_t)spec_number(spec, FIELD_PARENT),
         .timeout = spec_number_or(spec, FIELD_TIMEOUT, NAN),
         .preemptible = spec_number(spec, FIELD_PREEMPTIBLE) > 0,
         .expedited = spec_number(spec, FIELD_EXPEDITED) > 0, .runs_once = runs_once,
         .saves_work = saves_work},
        .references = 1,
        .key = wanted.key,
        .user = user,
        .owner = owner_load(row->uid, spec),
        .fields = spec->present,
        .has_terminal = spec_number(spec, FIELD_TTY) > 0,
        .is_foreground = is_foreground,
        .may_run_again = saves_work || spec_number(spec, FIELD_REQUEUE) > 0,
        .retries = (int64_t)spec_number_or(spec, FIELD_RETRIES, -1),
        .retry_delay = spec_number_or(spec, FIELD_RETRY_DELAY, DEFAULT_RETRY_DELAY),
    });
    if (!spec_has(spec, FIELD_SUBJECT))
        user_take_groups(user, &template->owner);
    add_limits(registry, template, row);
    RB_INSERT(template_tree, &registry->templates, template);
    return template;
}

void template_put(struct registry *registry, struct job_template *template)
{
    if (!template || --template->references > 0)
        return;
    RB_REMOVE(template_tree, &registry->templates, template);
    for (size_t i = 0; i < template->label_count; i++)
        label_put(registry, template_label(template, i));
    free(template->shape.limits);
    needs_free(&template->shape.needs);
    buffer_free(&template->key);
    free(template->owner.groups);
    free(template);
}

struct job_template *registry_next_template(struct registry *registry,
                                            struct job_template *template)
{
    return template ? RB_NEXT(template_tree, NULL, template)
                    : RB_MIN(template_tree, &registry->templates);
}
