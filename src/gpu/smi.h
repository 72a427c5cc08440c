/*
 * Asking nvidia-smi. It runs as a process, with a deadline, because a sick driver can hang its
 * caller for good. smi_read() blocks, and is for one thread.
 */
#pragma once

#include <sys/types.h>

#include "gpu/cards.h"

struct gpu_program {
    char uuid[64];
    pid_t pid;      /* 0 if it is not known; it may be of another namespace */
    int64_t memory; /* or -1 */
    bool draws;
    char user[40]; /* a name or a number, if it is known */
};

struct smi {
    _Atomic pid_t pid; /* while one has not been reaped */

    /* The last reading: */
    char *failure; /* or NULL */
    bool is_missing;
    struct cards cards;           /* they may be there although it failed later */
    struct gpu_program *programs; /* those that could compute */
    size_t program_count;
};

/* Of the `known` cards, it also lists those that are lost. */
void smi_read(struct smi *smi, const struct cards *known);
/* As opposed to one that only has the card open, or draws a desktop's windows. */
bool gpu_program_computes(const struct gpu_program *program, const struct card *card);
/* Kills the one that is running, if any. For any thread. */
void smi_stop(const struct smi *smi);
