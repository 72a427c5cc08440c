#include "server/ops.h"

#include "base/text.h"
#include "server/fields.h"

#define REQUIRED(name, check)                                                                      \
    {                                                                                              \
        name, check, true                                                                          \
    }
#define OPTIONAL(name, check)                                                                      \
    {                                                                                              \
        name, check, false                                                                         \
    }
#define SELECTS (OP_FILTERS | OP_SELECTOR)

static const struct param filter_params[] = {
    OPTIONAL("pool", check_text),
    OPTIONAL("state", check_states),
    OPTIONAL("label", check_text),
    OPTIONAL("ids", check_ids),
    OPTIONAL("all", check_bool),
    OPTIONAL("except", check_id),
    {0},
};

static const struct op ops[] = {
    {"submit", op_submit, .flags = OP_JOB_FIELDS},
    {"defaults", op_defaults, .flags = OP_JOB_FIELDS},
    {"edit", op_edit, OP_JOB_FIELDS, {REQUIRED("id", check_id)}},
    {"hello", op_hello, .flags = 0},
    {"status", op_status, .flags = 0},
    {"metrics", op_metrics, .flags = 0},
    {"events", op_events, .flags = 0},
    {"show", op_show, 0, {REQUIRED("id", check_id)}},
    {"list",
     op_list,
     OP_FILTERS,
     {OPTIONAL("after_id", check_count), OPTIONAL("limit", check_id),
      OPTIONAL("order", check_order)}},
    {"log",
     op_log,
     0,
     {REQUIRED("id", check_id), OPTIONAL("attempt", check_id), OPTIONAL("stream", check_stream),
      OPTIONAL("offset", check_count), OPTIONAL("tail", check_count),
      OPTIONAL("follow", check_bool)}},
    {"follow",
     op_follow,
     0,
     {REQUIRED("id", check_id), OPTIONAL("attempt", check_id),
      OPTIONAL("stdout_offset", check_count), OPTIONAL("stderr_offset", check_count)}},
    {"wait", op_wait, SELECTS, {OPTIONAL("timeout", check_seconds)}},
    {"cancel", op_cancel, .flags = SELECTS},
    {"retry", op_retry, .flags = SELECTS},
    {"clean", op_clean, .flags = SELECTS},
    {"hold", op_hold, .flags = SELECTS},
    {"release", op_release, .flags = SELECTS},
    {"signal", op_signal, SELECTS, {REQUIRED("signal", check_signal)}},
    {"pause", op_pause, OP_ADMIN, {OPTIONAL("pool", check_text)}},
    {"resume", op_resume, OP_ADMIN, {OPTIONAL("pool", check_text)}},
    {"set",
     op_set,
     OP_ADMIN,
     {OPTIONAL("pool", check_text), REQUIRED("values", check_settings),
      OPTIONAL("dry_run", check_bool)}},
    {"reload", op_reload, .flags = OP_ADMIN},
    {"history",
     op_history,
     OP_ADMIN,
     {OPTIONAL("pool", check_text), OPTIONAL("since", check_seconds),
      OPTIONAL("after_id", check_count)}},
};

bool op_is_pipelined(const struct op *op)
{
    return !op || op->start == op_submit;
}

static const struct op *find_op(const char *name, struct refusal *refusal)
{
    struct suggestion nearest = {.typed = name};
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
        if (strcmp(ops[i].name, name) == 0)
            return &ops[i];
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
        suggestion_offer(&nearest, ops[i].name);
    refuse(refusal, ERROR_BAD_REQUEST, "unknown op \"%.64s\"; did you mean \"%s\"?", name,
           nearest.best);
    return NULL;
}

static const struct param *find_param(const struct param *params, const char *name)
{
    while (params->name && strcmp(params->name, name) != 0)
        params++;
    return params->name ? params : NULL;
}

/* A member that is null counts as absent. Job fields are checked as they are read. */
static bool check_member(const struct op *op, const char *name, const json_t *value,
                         struct refusal *refusal)
{
    if (strcmp(name, "op") == 0 || strcmp(name, "tag") == 0 ||
        ((op->flags & OP_JOB_FIELDS) && job_field_find(name) >= 0))
        return true;
    const struct param *param = find_param(op->params, name);
    if (!param && (op->flags & OP_FILTERS))
        param = find_param(filter_params, name);
    if (!param)
        return refuse(refusal, ERROR_BAD_REQUEST, "unknown field \"%.64s\" for %s", name, op->name);
    const char *expected = json_is_null(value) ? NULL : param->check(value);
    return !expected || refuse(refusal, ERROR_BAD_REQUEST, "\"%s\" must be %s", name, expected);
}

static bool has_selector(const json_t *json)
{
    return json_get(json, "ids") || json_get(json, "pool") || json_get(json, "state") ||
           json_get(json, "label") || json_get_bool(json, "all");
}

static bool check_members(const struct op *op, json_t *json, struct refusal *refusal)
{
    const char *name;
    json_t *value;
    json_object_foreach(json, name, value)
        if (!check_member(op, name, value, refusal))
            return false;
    for (const struct param *param = op->params; param->name; param++)
        if (param->required && !json_get(json, param->name))
            return refuse(refusal, ERROR_BAD_REQUEST, "%s needs \"%s\"", op->name, param->name);
    if ((op->flags & OP_SELECTOR) && !has_selector(json))
        return refuse(
            refusal, ERROR_BAD_REQUEST,
            "%s needs a selector: \"ids\", \"pool\", \"state\", \"label\" or \"all\":true",
            op->name);
    return true;
}

bool op_identify(struct request *request)
{
    struct refusal *refusal = &request->refusal;
    const char *name = json_c_string(json_object_get(request->json, "op"));
    if (!json_is_object(request->json))
        return refuse(refusal, ERROR_BAD_REQUEST, "a request must be a JSON object");
    if (!name)
        return refuse(refusal, ERROR_BAD_REQUEST, "a request needs \"op\", a string");

    const struct op *op = find_op(name, refusal);
    if (op && (op->flags & OP_ADMIN) && !request->connection->caller.admin)
        return refuse(refusal, ERROR_DENIED, "%s is only for the user who runs the daemon", name);
    if (!op || !check_members(op, request->json, refusal))
        return false;
    request->op = op;
    return true;
}
