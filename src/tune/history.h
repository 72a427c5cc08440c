/* A pool's recorded runs, and what each would have needed on a machine to itself. */
#pragma once

#include "base/util.h"

#include "base/json.h"

struct run {
    double arrival;
    double wait;
    double duration;
    double cpu;
    double memory;
    uint32_t owner;
    int32_t priority;
    uint64_t program;
    double timeout;  /* or 0 */
    json_t *granted; /* amounts by name, or NULL */
    double alone;    /* its duration without other jobs competing for the CPUs */
};

struct history {
    struct run *runs;
    size_t count;
    double cpus;
    double tick;
    const json_t *resources; /* as in `status` */
    double memory;           /* the machine's */
};

/* Sorts the runs by arrival, counts time from the first, and works out `alone`. */
void history_prepare(struct history *history);
