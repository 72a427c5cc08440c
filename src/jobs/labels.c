/* How many of a user's jobs with each label run, and how many may. */
#include "jobs/internal.h"

#include <string.h>

static int compare(const struct job_label *a, const struct job_label *b)
{
    return a->uid != b->uid ? COMPARE(a->uid, b->uid) : strcmp(a->text, b->text);
}

RB_GENERATE_INTERNAL(label_tree, job_label, link, compare, UNUSED static)

struct job_label *label_get(struct jobs *jobs, uid_t uid, const char *text)
{
    struct job_label *label = xmalloc(sizeof(*label) + strlen(text) + 1);

    *label = (struct job_label){.uid = uid};
    memcpy(label->text, text, strlen(text) + 1);
    struct job_label *known = RB_INSERT(label_tree, &jobs->labels, label);
    if (known) {
        free(label);
        label = known;
    }
    label->references++;
    return label;
}

void label_put(struct jobs *jobs, struct job_label *label)
{
    if (--label->references > 0 || label->limit > 0)
        return;
    RB_REMOVE(label_tree, &jobs->labels, label);
    free(label);
}

void labels_count(const struct profile *profile, size_t step)
{
    for (size_t i = 0; i < profile->label_count; i++)
        profile->labels[i]->running += step;
}

uint64_t labels_with_limits(const struct profile *profile)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < profile->label_count; i++)
        if (profile->labels[i]->limit > 0)
            sum += hash_bytes(profile->labels[i]->text, strlen(profile->labels[i]->text)) | 1;
    return sum;
}

const struct job_label *labels_at_limit(const struct profile *profile)
{
    for (size_t i = 0; i < profile->label_count; i++)
        if (profile->labels[i]->limit > 0 &&
            profile->labels[i]->running >= profile->labels[i]->limit)
            return profile->labels[i];
    return NULL;
}

bool labels_include(const struct profile *profile, const struct job_label *label)
{
    for (size_t i = 0; i < profile->label_count; i++)
        if (profile->labels[i] == label)
            return true;
    return false;
}
