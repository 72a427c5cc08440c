/* The user as whom a job runs. Looking one up blocks, so it is for a worker's thread. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define ROOT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* A worker keeps the last for a moment, because its next job is likely that user's too. */
struct identity {
    double expires;
    uid_t uid;
    gid_t gid;
    struct buffer groups; /* gid_t */
    struct buffer login;  /* the variables of a login, as strings */
    char *home;
};

/* A user who has no entry keeps `gid`, and has no other groups. */
int identity_look_up(struct identity *identity, uid_t uid, gid_t gid, char **why);
void identity_free(struct identity *identity);
