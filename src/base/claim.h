/*
 * Which machine a state directory belongs to. SQLite's log needs all its users on one machine, and
 * so do pids and runners. The link `machine` in the directory has the host's name, after "local:"
 * if the disk is that host's own. Such a claim holds when the host is renamed.
 */
#pragma once

#include <sys/utsname.h>

#include "base/util.h"

struct utsname claim_host(void);
/* The name of the host that has claimed it, unless that is this one; or NULL. */
char *claim_of_other_machine(const char *directory);
int claim_for_this_machine(const char *directory, char **why);
