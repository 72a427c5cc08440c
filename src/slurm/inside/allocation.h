/*
 * What a step takes of its job's CPUs, memory and GPUs. Each step that runs keeps a file locked
 * that says so, and so nothing stays taken, however it ends.
 */
#pragma once

#include "slurm/call.h"

struct share {
    int64_t cpus, megabytes, gpus;
    uint64_t cards; /* a bit for each of the job's GPUs that it has, by their order */
};

/* What the step asks for, or its job has asked for each task. Exits if the job could never hold
 * that. */
struct share allocation_request(struct call *call, int tasks);
/* Waits until that is free, unless the step overlaps others; and fills in the cards. Gives the
 * descriptor that holds it, or -1. */
int allocation_take(const struct call *call, struct share *share);
/* Exports what allocation_show_gpus() needs in each task. */
void allocation_export(struct call *call, const struct share *share, int tasks);
void allocation_show_gpus(int task);
