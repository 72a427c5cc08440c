/*
 * tpoold-runner: runs one worker's jobs, one at a time. It outlives a daemon that dies during a
 * job, and exits as soon as it has neither a daemon nor a job.
 */
#include <math.h>
#include <stdio.h>
#include <sys/file.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/json.h"
#include "runner/call.h"
#include "runner/command.h"
#include "runner/foreground.h"

#define HOLDING_GRACE 2.0

/* Without a handler there is nothing to attend to between jobs but the daemon. */
static void await_order(struct runner *runner, struct handler *handler)
{
    while (handler->started) {
        struct pollfd fds[] = {
            {.fd = runner->control, .events = POLLIN},
            {.fd = handler->errors, .events = POLLIN},
        };
        runner_wait(runner, fds, ARRAY_SIZE(fds), INFINITY);
        if (fds[1].revents)
            handler_read_errors(handler);
        if (fds[0].revents)
            return;
    }
}

static void obey(struct runner *runner, struct handler *handler, const struct order *order)
{
    switch (order->header.kind) {
    case ORDER_RUN:
        handler_stop(handler, runner->kill_grace);
        command_run(runner, order);
        break;
    case ORDER_FOREGROUND:
        handler_stop(handler, runner->kill_grace);
        foreground_run(runner, order);
        break;
    case ORDER_CALL:
        call_run(handler, order);
        break;
    case ORDER_WARM:
    case ORDER_TRY:
        handler_warm(handler, order);
        break;
    default: /* meant for a job that has just ended */
        break;
    }
}

int main(void)
{
    struct runner runner;
    struct handler handler = {.runner = &runner};

    if (runner_init(&runner) < 0) {
        fputs("tpoold-runner: only tpoold can start this program\n", stderr);
        return EX_USAGE;
    }
    json_setup();
    /* The daemon can exit and start again, but a job's result would die with its runner. */
    wait_for_memory(60);

    while (runner.control >= 0 && !runner.is_going_down) {
        struct order order;
        await_order(&runner, &handler);
        if (order_receive(runner.control, &order) < 0)
            break;
        runner_set_busy(true);
        obey(&runner, &handler, &order);
        runner_set_busy(runner.is_going_down);
        order_free(&order);
    }

    /* The next daemon takes a free lock to mean that the resources are free too, and will not wait
     * long for that. */
    if (runner.limits.options.holds_resources) {
        runner.kill_grace = MIN(runner.kill_grace, HOLDING_GRACE);
        handler_stop(&handler, runner.kill_grace);
    }
    /* The journal is complete. The next daemon need not wait for a slow handler to exit. */
    flock(RUNNER_JOURNAL, LOCK_UN);
    handler_stop(&handler, runner.kill_grace);
    spawner_free(runner.spawner);
    spawner_free(runner.cancel_spawner);
    return 0;
}
