/* A connection to the daemon that can ride out its restart. What cannot be ridden out exits. */
#pragma once

#include "base/descriptors.h"
#include "cli/command.h"

struct client {
    const struct invocation *invocation;
    char *path;
    int fd;
    struct buffer input, output;
    size_t consumed; /* of the input */
    size_t scanned;
    bool lost;
    struct descriptors files; /* one for each output event that has `size`, in order */
    bool file_in_use;         /* the first is that of the last line that was given out */

    char *store_id;
    bool greeting; /* the next reply is to `hello` */
    int signals;   /* a signalfd, or -1 */
    int signal;    /* the last that came */
    int signal_count;
    bool resized;
};

#define AUTO_CLIENT __attribute__((cleanup(client_close)))

struct client client_open(const struct invocation *invocation);
/* Gives false, and says nothing, if there is no daemon. */
bool client_try_open(struct client *client, const struct invocation *invocation);
/* A second connection to the same daemon, for when the first is held up. */
struct client client_beside(const struct client *other);
void client_close(struct client *client);

/* Notes which store the ids belong to, so that a reconnect can check it. */
void client_greet(struct client *client);
/* SIGINT and SIGTERM then only end client_wait(), and are noted. */
void client_catch_signals(struct client *client);
/* With SIGHUP and SIGQUIT, for work that has to be undone. */
void client_catch_endings(struct client *client);
/* The same, for a viewer: with a hang-up, and a change of the window's size, too. */
void client_catch_terminal_signals(struct client *client);
/* Notes a signal that has come, without waiting, and tells whether one had. */
bool client_take_signal(struct client *client);
/* Whether this process is a job of that daemon; and then its id. */
int64_t client_own_job(const struct client *client);

void client_send(struct client *client, const json_t *request);
/* The next line that has come, or NULL. */
json_t *client_next(struct client *client);
/* Sends and receives what it can. Tells whether `other`, unless that is -1, is readable. */
bool client_wait(struct client *client, int other, double until);
/* Waits for the next line. Gives NULL if the connection is lost. */
json_t *client_receive(struct client *client);
/* The same, for a reply that is followed by `size` bytes. */
json_t *client_receive_with(struct client *client, struct buffer *bytes);
/* After `lost`. What was unanswered has to be sent again. */
void client_reconnect(struct client *client);
/* One try, without the check of the store. */
bool client_try_reconnect(struct client *client);

#define RECONNECT_PATIENCE 120.0

enum call_flag {
    CALL_ONCE = 1,     /* it is not safe to repeat after a lost connection */
    CALL_MAY_FAIL = 2, /* a refusal is returned, and does not exit */
};

/* Sends the request as this op, and gives the reply. */
json_t *client_call(struct client *client, const char *op, json_t *request, unsigned flags);
/* The same without flags, for a request that is made as by json_pack(). */
json_t *client_ask(struct client *client, const char *op, const char *format, ...);
/* Takes the request, which has its op. Gives the reply, or NULL if the connection is lost. */
json_t *client_try_call(struct client *client, json_t *request);
/* Exits if the reply is a refusal. */
void client_check(const struct client *client, const json_t *reply);
bool reply_has_error(const json_t *reply, const char *code);

/* The jobs that a `list` request finds, read a page at a time. Start with `more` true. */
struct pages {
    struct client *client;
    json_t *request;
    bool more;
    json_t *page;
    size_t next;
};

/* Each holds until the next call. Go on until it gives NULL. */
json_t *pages_next(struct pages *pages);

/* The pool's entry in `status`, or NULL. A NULL name is the default pool's. */
json_t *status_pool(const json_t *status, const char *name);
