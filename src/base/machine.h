/* What this machine has, and how busy it is. These read only /proc and /sys, so they never wait for
 * a disk. */
#pragma once

#include "base/buffer.h"

unsigned usable_cpus(void);
/* Both are within the limits of this process's cgroups. */
double machine_cpus(void);
double machine_memory(void);
/* How much more can be used without swapping, in the machine and in those cgroups. */
double machine_free_memory(void);
/* The mean over the last minute. */
double machine_load(void);
/* For how many seconds, since the boot, some process has waited for "memory" or "io"; or NAN. */
double machine_stall(const char *resource);

/* Adds NVIDIA's GPUs, each as a string with its index by PCI order. `proc` is where /proc is. */
void machine_gpus(const char *proc, struct buffer *names);

/* The number that follows `label` in a small file, or NAN. The label may be "". */
double read_number(int directory, const char *path, const char *label);
