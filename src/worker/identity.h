/* The user as whom a job runs. Looking one up blocks, so it is for a worker's thread. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define ROOT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A worker keeps the last for a moment, because its next job is likely that user's too. */
struct identity {
    double expires;
    uid_t uid;
    gid_t gid, account_gid;
    struct buffer groups; /* gid_t; the account's come first */
    size_t account_groups_size;
    struct buffer login; /* the variables of a login, as strings */
    char *home;
    char *name; /* NULL if the user has no entry */
    bool has_expired;
};

/* A user who has no entry keeps `gid`, and has no other groups. */
int identity_look_up(struct identity *identity, uid_t uid, gid_t gid, char **why);
/* Fails if the user who was `known_as` that, which may be NULL, is no longer welcome. */
int identity_check(const struct identity *identity, const char *known_as, char **why);
/* Gives it a submitter's group, as after newgrp(1), and those of FIELD_GROUPS beside its account's.
 * Without `gid` it has only the account's. */
void identity_take_groups(struct identity *identity, const gid_t *gid, const char *groups);
void identity_free(struct identity *identity);
