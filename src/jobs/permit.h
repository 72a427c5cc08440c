/* Who may run what. Pure, so any thread that holds the settings may ask. */
#pragma once

#include "config/config.h"
#include "wire/spec.h"

/*
 * Whether this user's job may run in that pool, which is NULL if there is none of that name. It is
 * asked when a job is submitted, edited, retried or released, and again just before it starts.
 */
bool permit_job(const struct pool_config *pool, const char *name, const struct caller *owner,
                bool is_payload, struct refusal *refusal);

/* A job keeps its user's groups, as the kernel gave them, for the later askings. */
void owner_store(const struct caller *owner, struct spec *spec);
/* The caller frees `groups`. */
struct caller owner_load(uid_t uid, const struct spec *spec);
