/* What the files of this module share. */
#pragma once

#include <event2/buffer.h>
#include <event2/listener.h>

#include "base/json.h"
#include "jobs/refusal.h"
#include "server/server.h"
#include "store/rows.h"
#include "store/spec.h"

TAILQ_HEAD(requests, request);

/* What one user's connections are charged with. */
struct account_usage {
    LIST_ENTRY(account_usage) link;
    uid_t uid;
    LIST_HEAD(, connection) connections;
    size_t connection_count;
    size_t bytes;
};

struct server {
    struct server_setup setup;
    struct loop *loop;
    struct store *store;
    struct jobs *jobs;

    struct evconnlistener *listener;
    bool accept_failed;
    bool frozen;
    int hangups; /* an epoll set of the connections that are not being read */
    struct event *hangup_event;

    LIST_HEAD(, account_usage) accounts;
    size_t connection_count;
    LIST_HEAD(, connection) subscribers;
    RB_HEAD(claim_tree, claim) claims;
    struct config *latest_config; /* the slow reader's, once the server has started */
};

struct connection {
    struct server *server;
    struct account_usage *account;
    LIST_ENTRY(connection) link;
    struct caller caller;
    struct spec defaults;
    struct deferred *step;

    int fd; /* -1 once it is closed; it is freed when nothing refers to it */
    struct event *readable, *writable;
    struct evbuffer *input, *output;
    size_t scanned; /* so much input is known to hold no newline */
    bool skipping;  /* the rest of a line that is too long */
    bool input_ended;
    bool hung_up; /* the client has gone, although requests of its may be left */
    bool hangup_watched;
    bool yielded; /* it goes on once the others have had their turn */

    struct requests queued;   /* the first may have started, and then holds back the rest */
    struct requests underway; /* they hold nothing back; replies leave from the front */
    struct requests spent;
    size_t request_count;
    size_t request_bytes;

    LIST_HEAD(, follower) followers;
    TAILQ_HEAD(, follower) ready_followers;
    unsigned reads_underway;
    bool subscribed;
    LIST_ENTRY(connection) subscriber_link;

    size_t held_bytes; /* memory that is kept for it, beside its buffers */
    size_t charged;
};

struct request {
    TAILQ_ENTRY(request) link;
    struct connection *connection;
    json_t *json;
    const struct op *op; /* NULL if the line could not be used */
    struct refusal refusal;
    size_t bytes;
    bool started, proceeded;
    struct buffer reply;

    /* The op's own. `release` is called when the request is freed, and `state` is freed after. */
    void *state;
    void (*release)(struct request *request);
    /* It waits for something that may never come, and may be released at any time. */
    bool parked;
};

/* server.c */
void server_charge(struct connection *connection);
void server_forget(struct connection *connection);

/* connection.c */
struct connection *connection_open(struct server *server, struct account_usage *account, int fd,
                                   const struct caller *caller);
void connection_wake(struct connection *connection);
void connection_hang_up(struct connection *connection);
/* Closes it at once. The refusal, if it is given and can be sent, tells the client why. */
void connection_close(struct connection *connection, const struct refusal *refusal);
void connection_send(struct connection *connection, const struct buffer *lines);
void connection_send_job(struct connection *connection, const char *record);

/* request.c */
struct request *request_parse(struct connection *connection, const char *line, size_t size);
void request_start(struct request *request);
void request_free(struct request *request);
FRESH void *request_state(struct request *request, size_t size, void (*release)(struct request *));
/* Lets later requests start before this one is answered. */
void request_proceed(struct request *request);
void request_park(struct request *request);
/* `members` is JSON without its braces, and may be empty. */
void request_reply_text(struct request *request, const char *members);
/* Takes the object. */
void request_reply(struct request *request, json_t *members);
void request_refuse(struct request *request, const struct refusal *refusal);
#define request_fail(request, ...)                                                                 \
    (refuse(&(request)->refusal, __VA_ARGS__), request_refuse(request, &(request)->refusal))
void refusal_print(struct buffer *out, const struct refusal *refusal, const json_t *tag);

/* fetch.c: one of the caller's jobs, as it is now. */
typedef void fetched_fn(struct request *request, const struct job_row *row, const char *record);
/* Refuses the request if there is no such job. */
void request_fetch(struct request *request, int64_t id, fetched_fn *fetched);
/* Gives NULL instead. */
void request_try_fetch(struct request *request, int64_t id, fetched_fn *fetched);

/* events.c */
void events_observe(struct server *server);
void events_unsubscribe(struct connection *connection);
