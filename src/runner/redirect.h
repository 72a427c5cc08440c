/*
 * A job's own output files. The tree's helper opens them with the user's rights, hands them to the
 * job's first process, and then watches them grow. So the runner never waits on their disk.
 * In a file that other jobs append to, a job's part cannot be told afterwards. So there the job
 * writes to a pipe, and the helper passes that on to the file and to the runner's capture.
 */
#pragma once

#include "runner/process_tree.h"
#include "wire/order.h"
#include "wire/redirection.h"

struct redirect {
    struct redirection redirection;
    struct helper_report *report; /* shared with the helper; NULL if the job has no such files */
    int file;                     /* the attempt's STREAM_REDIRECTION */
};

/* Starts the helper. Gives the socket that stands in for each such stream, or a negative errno. */
int redirect_begin(struct redirect *redirect, const struct order *order, struct process_tree *tree,
                   const int captures[STREAM_COUNT]);
/* Why the helper could not pass output on to a shared file, or NULL. */
char *redirect_failure(const struct redirect *redirect);
/* For the job's process: replaces the socket with the files. Gives false, errno and the stream. */
bool redirect_receive(const struct order *order, enum stream *failed);
/* Stores what the helper has seen. Gives false if the disk would not take it. */
bool redirect_save(struct redirect *redirect);
bool redirect_has_opened(const struct redirect *redirect);
void redirect_end(struct redirect *redirect);
