#include "loop/alarm.h"

#include <errno.h>
#include <sys/timerfd.h>

/* So many ring at a time, and then the loop's other work has its turn. */
#define RINGS_PER_TURN 1000

struct alarms {
    RB_HEAD(schedule, alarm) schedule;
    clockid_t clock;
    int timer;
    struct event *event;
    void (*ring)(struct alarm *alarm);
};

static int compare(const struct alarm *a, const struct alarm *b)
{
    return a->due != b->due ? COMPARE(a->due, b->due) : COMPARE(a->rank, b->rank);
}

RB_GENERATE_INTERNAL(schedule, alarm, link, compare, UNUSED static)

static void wind(struct alarms *alarms)
{
    const struct alarm *first = RB_MIN(schedule, &alarms->schedule);
    struct itimerspec setting = {.it_value = to_timespec(first ? first->due + 1e-6 : 0)};
    timerfd_settime(alarms->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void ring_due(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
    struct alarms *alarms = data;
    double now = clock_seconds(alarms->clock);
    for (int i = 0; i < RINGS_PER_TURN; i++) {
        struct alarm *first = RB_MIN(schedule, &alarms->schedule);
        if (!first || first->due > now)
            break;
        alarm_cancel(first);
        alarms->ring(first);
    }
    wind(alarms);
}

int alarms_new(struct loop *loop, clockid_t clock, void (*ring)(struct alarm *alarm),
               struct alarms **result)
{
    int timer = timerfd_create(clock, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer < 0)
        return -errno;
    struct alarms *alarms = xmalloc(sizeof(*alarms));
    *alarms = (struct alarms){.clock = clock, .timer = timer, .ring = ring};
    alarms->event = event_new(loop_base(loop), timer, EV_READ | EV_PERSIST, ring_due, alarms);
    *result = alarms;
    return event_add(alarms->event, NULL) < 0 ? -errno : 0;
}

void alarm_set(struct alarm *alarm, struct alarms *alarms, double due, int64_t rank)
{
    *alarm = (struct alarm){.alarms = alarms, .due = due, .rank = rank};
    RB_INSERT(schedule, &alarms->schedule, alarm);
    if (RB_MIN(schedule, &alarms->schedule) == alarm)
        wind(alarms);
}

void alarm_cancel(struct alarm *alarm)
{
    struct alarms *alarms = TAKE(alarm->alarms);
    if (alarms)
        RB_REMOVE(schedule, &alarms->schedule, alarm);
}

double alarm_seconds_left(const struct alarm *alarm)
{
    return alarm->due - clock_seconds(alarm->alarms->clock);
}
