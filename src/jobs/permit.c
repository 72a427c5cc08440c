#include "jobs/permit.h"

#include <unistd.h>

bool permit_job(const struct pool_config *pool, const char *name, const struct caller *owner,
                bool is_payload, struct refusal *refusal)
{
    if (!pool)
        return refuse_unknown_pool(refusal, name);
    if (!config_allows(pool, owner))
        return refuse(refusal, ERROR_DENIED, "pool %s does not allow user %u", pool->name,
                      owner->uid);
    if (is_payload && !pool->handler)
        return refuse(refusal, ERROR_BAD_REQUEST, "pool %s has no handler to take a payload",
                      pool->name);
    if (!is_payload && pool->handler)
        return refuse(refusal, ERROR_BAD_REQUEST, "pool %s has a handler, and takes only a payload",
                      pool->name);
    return true;
}

void owner_store(const struct caller *owner, struct spec *spec)
{
    AUTO_BUFFER struct buffer text = {0};

    if (owner->admin)
        return;
    buffer_printf(&text, "%u ", owner->gid);
    for (size_t i = 0; i < owner->group_count; i++)
        buffer_printf(&text, "%u ", owner->groups[i]);
    spec_set_text(spec, FIELD_GROUPS, text.data);
}

struct caller owner_load(uid_t uid, const struct spec *spec)
{
    struct caller owner = {.uid = uid, .gid = (gid_t)-1, .admin = uid == geteuid()};

    for (const char *at = spec_text(spec, FIELD_GROUPS); at && strchr(at, ' ');
         at = strchr(at, ' ') + 1)
        *APPEND(owner.groups, owner.group_count) = (gid_t)strtoul(at, NULL, 10);
    return owner;
}
