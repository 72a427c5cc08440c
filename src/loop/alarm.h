/*
 * Many due times on one of the kernel's clocks, for the event loop. libevent's own timers stand
 * still while the machine is suspended and know nothing of the wall clock.
 */
#pragma once

#include <bsd/sys/tree.h>

#include "loop/loop.h"

struct alarm {
    RB_ENTRY(alarm) link;
    struct alarms *alarms;
    double due;
    int64_t rank; /* orders alarms that are due together; no two may share one */
};

/* `ring` is given each alarm that is due, already cancelled. */
int alarms_new(struct loop *loop, clockid_t clock, void (*ring)(struct alarm *alarm),
               struct alarms **result);
void alarm_set(struct alarm *alarm, struct alarms *alarms, double due, int64_t rank);
void alarm_cancel(struct alarm *alarm);
double alarm_seconds_left(const struct alarm *alarm);
