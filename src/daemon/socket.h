/* The listening socket: systemd's, or one of the daemon's own. */
#pragma once

#include "config/config.h"

struct listening {
    int fd;
    char *path;
    char *link; /* to the socket, in a directory that comes and goes with the user's logins; or NULL
                 */
    bool activated; /* it is systemd's, and stays when the daemon stops */
};

/* Takes the socket that systemd passed, if it did. Call before any descriptor is opened. */
int listening_inherit(struct listening *listening, char **why);
/* Creates the socket unless it was inherited. It replaces a stale one, but not a live one. */
int listening_open(struct listening *listening, const struct daemon_config *config, char **why);
/* Makes the link, if it is missing. */
void listening_tick(const struct listening *listening);
void listening_grant(const struct listening *listening, const struct daemon_config *config);
void listening_remove(const struct listening *listening);
