/*
 * Runs a foreground job's command with all that this process has: its descriptors, terminal,
 * process group, limits and namespaces. Between the two stands a keeper, for three reasons. It
 * holds the job's processes together if this one is killed. It tells a signal for this process,
 * which is passed on, from one for the whole group, which the command has had already. And it talks
 * to the job's runner; see wire/turn.h.
 */
#pragma once

#include <signal.h>

#include "wire/turn.h"

/* In memory that the three processes share. It is complete once the keeper has gone. */
struct keeper_record {
    _Atomic bool has_started;
    _Atomic bool is_stopped;
    _Atomic int stop; /* the signal with which the caller has yet to stop itself, or 0 */
    struct report end;
    struct note verdict; /* its kind is NOTE_EMPTY if the runner gave none */
};

struct keeper {
    pid_t pid;       /* 0 once it has gone */
    int signals;     /* call keeper_attend() when this is readable */
    int failure;     /* the errno, if it has gone for want of a process or a descriptor */
    bool has_let_go; /* of the command's descriptors; until then, attend to it now and again */
    int last_signal;
    struct keeper_record *record;

    /* As the caller left them. */
    sigset_t mask;
    sighandler_t on_child;
};

/* `argv` is that of main(), and `connection` a descriptor that must end with this process. */
void keeper_start(struct keeper *keeper, int turn, int connection, char **argv);
/* Passes on signals, and stops while the command is stopped. */
void keeper_attend(struct keeper *keeper);
/* If the command never started, signals act on this process again, also one that came meanwhile. */
void keeper_free(struct keeper *keeper);

/* For a child: becomes the order's command. If it cannot, it says why in `error` and gives the
 * status to exit with. */
int become_command(const struct order *order, char error[NOTE_TEXT_SIZE]);
