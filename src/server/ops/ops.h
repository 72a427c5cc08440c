/* The table of ops, which drives dispatch and the checks of a request's members. */
#pragma once

#include "server/internal.h"
#include "store/ledger.h"
#include "wire/values.h"

enum op_flag {
    OP_ADMIN = 1,
    OP_JOB_FIELDS = 2,
    OP_FILTERS = 4,
    OP_SELECTOR = 8,
    OP_CURRENT = 16, /* it is not for jobs that have been replaced */
};

struct param {
    const char *name;
    const struct value_type *type;
    bool required;
};

typedef void op_fn(struct request *request);

struct op {
    const char *name;
    op_fn *start;
    unsigned flags;
    struct param params[13]; /* ends with an empty one */
};

op_fn op_hello, op_status, op_metrics, op_events, op_history, op_usage;
op_fn op_submit, op_defaults, op_edit;
op_fn op_show, op_list, op_log, op_follow, op_forget, op_step, op_wait;
op_fn op_cancel, op_hold, op_release, op_signal, op_requeue, op_retry, op_clean;
op_fn op_expedite, op_drain, op_undrain;
op_fn op_batch, op_recall, op_batches, op_limit, op_hook, op_input, op_restart;
op_fn op_pause, op_resume, op_set, op_reload;

/* Gives the request its op, or a refusal. */
bool op_identify(struct request *request);
/* Whether it may start before earlier requests are answered. A line without an op may. */
bool op_is_pipelined(const struct op *op);
/* A submission's work that can begin as soon as it is read. */
void submit_prepare(struct request *request);

/* Replies once all earlier writes are stored. It takes the request's state. */
void request_reply_when_stored(struct request *request);
/* The configured pool that the request names. If there is none, the request is refused. */
const struct pool_config *request_pool(struct request *request);
/* Adds to the record that was written last why its job is not running yet. */
void record_put_reason(struct buffer *out, const struct request *request, int64_t id);
/* The same for a running job's pid, its usage and its own output files. */
void record_put_usage(struct buffer *out, const struct request *request, int64_t id);
/* The members that describe a pool's settings, as in `status`. */
void pool_put_settings(struct buffer *out, const struct pool_config *pool);

extern const struct value_type value_days;

struct usage_request {
    struct ledger_query query;
    struct request *request;
};

/* A query of all time, for the usage that the caller may see. It is the request's state. */
struct ledger_query *usage_begin(struct request *request, unsigned keys, size_t period_count);
