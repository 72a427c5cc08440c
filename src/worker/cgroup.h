/* A cgroup for each runner, where systemd has delegated one: then nothing of a job can escape. */
#pragma once

#include <sys/types.h>

/* The daemon's own cgroup, or -1 if it is not ours to divide. With -1 the rest do nothing. */
int cgroup_open_delegated(void);
/*
 * The path of tpoold-jobs.service, made ready for cgroups that have limits; or NULL. Controllers
 * cannot be enabled in the daemon's own, because systemd could then not restart it.
 */
char *cgroup_prepare_for_jobs(void);
void cgroup_enter(int parent, const char *name, pid_t pid);
/* Kills all that is in it, waits for that, and removes it. */
void cgroup_destroy(int parent, const char *name);
