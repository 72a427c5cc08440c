/* A process's resource limits and its nice value, which a job takes over from its submitter. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

struct ulimits {
    int nice;
    unsigned count; /* 0 if nothing is known, not even `nice` */
    struct rlimit limits[RLIM_NLIMITS];
};

/* As text to store; or NULL if that process has gone, or is not that user's. It does not block. */
char *ulimits_of_process(pid_t pid, uid_t uid);
/* The text may be NULL. */
struct ulimits ulimits_parse(const char *text);
struct ulimits ulimits_own(void);
/* Goes from `own` to `wanted`, as far as this process has the right to. It allocates nothing. */
void ulimits_apply(const struct ulimits *wanted, const struct ulimits *own);

/* The letter, as for `ulimit`, of a limit that work often depends on and that this process could
 * not give; or 0. */
char ulimits_out_of_reach(const char *text);
