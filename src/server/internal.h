/* What the files of this module share. Each file calls only those that come before it here. */
#pragma once

#include "base/descriptors.h"
#include "base/json_out.h"
#include "server/server.h"
#include "store/query.h"
#include "wire/refusal.h"
#include "wire/spec.h"
#include <event2/buffer.h>

TAILQ_HEAD(requests, request);

/* What one user's connections are charged with. */
struct account_usage {
    LIST_ENTRY(account_usage) link;
    uid_t uid;
    struct server *server;
    struct reconfiguration review; /* of the names in the config, when the uid has a new one */
    LIST_HEAD(, connection) connections;
    size_t connection_count;
    size_t bytes;
    size_t unread; /* of those, the output that waits for the clients */
};

struct server {
    struct server_setup setup;
    struct loop *loop;
    struct store *store;
    struct jobs *jobs;

    struct event *listener;
    double names_sought_at;
    bool accept_failed;
    bool frozen;
    int hangups; /* an epoll set of the connections that are not being read */
    struct event *hangup_event;

    LIST_HEAD(, account_usage) accounts;
    size_t connection_count;
    LIST_HEAD(, connection) subscribers;
};

struct connection {
    struct server *server;
    struct account_usage *account;
    LIST_ENTRY(connection) link;
    struct caller caller;
    pid_t pid;      /* the client's */
    bool is_vetted; /* until then it is not served */
    bool knows_within, knows_process;
    int64_t within;      /* the running job that the client is part of, or 0 */
    struct spec process; /* the fields that its jobs get from the client's process */
    struct spec defaults;
    struct deferred *step;

    int fd; /* -1 once it is closed; it is freed when nothing refers to it */
    struct event *readable, *writable;
    struct evbuffer *input, *output;
    uint64_t bytes_queued;      /* all that has ever been put in `output` */
    size_t scanned;             /* so much input is known to hold no newline */
    bool skipping;              /* the rest of a line that is too long */
    struct request *incomplete; /* the bytes that come next are its input */
    bool takes_descriptors;
    struct descriptors passing; /* they go with the next bytes that are sent */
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
    TAILQ_HEAD(, follower) unsent_followers;  /* their last line is still in `output` */
    TAILQ_HEAD(, follower) keeping_followers; /* they keep a job's output until `forget` */
    unsigned reads_underway;
    bool subscribed;
    LIST_ENTRY(connection) subscriber_link;

    size_t held_bytes; /* memory that is kept for it, beside its buffers */
    size_t charged, charged_unread;
};

struct request {
    TAILQ_ENTRY(request) link;
    struct connection *connection;
    json_t *json;        /* a submission drops it once its fields are read */
    const struct op *op; /* NULL if the line could not be used */
    struct refusal refusal;
    size_t bytes;
    struct buffer input; /* the bytes that followed its line */
    size_t missing;      /* how many of those have yet to come */
    bool started, proceeded, answered, is_sent;
    void (*sent)(const struct request *request); /* called once its reply has gone, or NULL */
    json_t *tag;
    struct buffer reply;
    struct buffer trailer; /* bytes that follow the reply's line */

    /* The op's own. `release` is called when the request is freed, and `state` is freed after. */
    void *state;
    void (*release)(struct request *request);
    /* It waits for something that may never come, and may be released at any time. */
    bool parked;
};

/* connection.c */
void refusal_print(struct buffer *out, const struct refusal *refusal, const json_t *tag);
void connection_wake(struct connection *connection);
void connection_watch_hangup(struct connection *connection, bool watch);
void connection_hang_up(struct connection *connection);
/* Closes it at once. The refusal, if it is given and can be sent, tells the client why. */
void connection_close(struct connection *connection, const struct refusal *refusal);
void connection_send(struct connection *connection, const struct buffer *lines);
/* A client that is behind misses it. */
void connection_send_progress(struct connection *c, int64_t id, const char *progress);
void connection_send_job(struct connection *connection, const char *record, bool output_kept);
int64_t connection_within(struct connection *connection);
const struct spec *connection_process(struct connection *connection);
/* Whether so much output is unread that no more requests are taken. */
bool connection_is_behind(const struct connection *connection);
void server_charge(struct connection *connection);
void server_forget(struct connection *connection);

/* request.c */
void request_free(struct request *request);
FRESH void *request_state(struct request *request, size_t size, void (*release)(struct request *));
/* Lets later requests start before this one is answered. */
void request_proceed(struct request *request);
void request_park(struct request *request);
/* Gives the reply, for members to be added to. */
struct buffer *request_begin_reply(struct request *request);
/* Sends it, begun or not. */
void request_reply(struct request *request);
void request_refuse(struct request *request, const struct refusal *refusal);
#define request_fail(request, ...)                                                                 \
    (refuse(&(request)->refusal, __VA_ARGS__), request_refuse(request, &(request)->refusal))
/* Whose jobs the caller may see and change. */
int64_t request_visible_user(const struct request *request);

/* fetch.c: one of the caller's jobs, as it is now. */
/* Lets the query find other users' jobs, if the request asks for that and `show_jobs` allows it. */
void request_share(const struct request *request, struct query *query);
typedef void fetched_fn(struct request *request, const struct job_summary *job, const char *record);
/* Refuses the request if there is no such job. */
void request_fetch(struct request *request, int64_t id, fetched_fn *fetched);
/* Gives NULL instead. */
void request_try_fetch(struct request *request, int64_t id, fetched_fn *fetched);

/* events.c */
void events_observe(struct server *server);
void events_unsubscribe(struct connection *connection);

/* dispatch.c, which comes after the ops */
struct connection *connection_open(struct server *server, struct account_usage *account, int fd,
                                   const struct caller *caller);
