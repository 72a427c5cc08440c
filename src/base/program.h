/* Programs on disk. Looking at one may block, and is done with the caller's rights. */
#pragma once

#include "base/util.h"

/* A shell's exit status for a program that cannot be run, and for one that is not there. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* The first executable of that name in the directories, which are parted by colons; or NULL. */
char *program_find(const char *directories, const char *name, bool absolute_only);

/*
 * Why a program that seems to be there was not found, in this directory and with this PATH; or
 * NULL. `exec_failed` says that the kernel has refused it with ENOENT. Otherwise it may have run.
 */
char *program_explain(const char *name, bool exec_failed);
