/*
 * The turn of a foreground job: a socket of packets between its runner and its keeper, which is the
 * process of `tpool run` that starts the command. It does not depend on the daemon.
 *
 *   keeper:  REPORT_KEEPER      runner: a file that holds the order
 *   command: REPORT_COMMAND     runner: one byte, once the command is confined and in the journal
 *   keeper:  REPORT_END         runner: the last note, once the job is over; then it closes
 *
 * A client may wait through an upgrade, so the layout of all these cannot change.
 */
#pragma once

#include <sys/socket.h>

#include "wire/order.h"

enum report_kind {
    REPORT_KEEPER,
    REPORT_COMMAND,
    REPORT_CALLER_GONE, /* `tpool run` has been killed */
    REPORT_END,
};

struct report {
    uint32_t kind;
    int32_t status;       /* from wait4() */
    uint32_t interrupted; /* it died of a signal that was meant for `tpool run` */
    uint32_t page_faults;
    uint64_t cpu_user, cpu_system; /* in microseconds */
    uint64_t max_rss;              /* in KiB */
    char error[NOTE_TEXT_SIZE];    /* why the program could not be started, or "" */
};

/* The runner's end is the first. Gives a negative errno on failure. */
int turn_open(int ends[2]);
bool turn_send_report(int turn, const struct report *report);
/* It does not wait. `sender` is the kernel's word. */
bool turn_receive_report(int turn, struct report *report, struct ucred *sender);
/* Only the command's words, environment, directory and input. It does not wait. */
bool turn_send_order(int turn, const struct order *order);
bool turn_receive_order(int turn, struct order *order);
