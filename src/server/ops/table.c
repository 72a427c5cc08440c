#include "server/ops/ops.h"

#include "base/text.h"
#include "wire/fields.h"

#define REQUIRED(name, check)                                                                      \
    {                                                                                              \
        name, check, true                                                                          \
    }
#define OPTIONAL(name, check)                                                                      \
    {                                                                                              \
        name, check, false                                                                         \
    }
#define SELECTS (OP_FILTERS | OP_SELECTOR)

static bool are_pipes(const struct value_type *type UNUSED, const json_t *value)
{
    return json_array_size(value) == 2 && json_is_integer(json_array_get(value, 0)) &&
           json_is_integer(json_array_get(value, 1));
}

static const struct value_type value_pipes = {.accepts = are_pipes, .must_be = "two whole numbers"};

static const struct param filter_params[] = {
    OPTIONAL("pool", &value_text),
    OPTIONAL("state", &value_states),
    OPTIONAL("label", &value_text),
    OPTIONAL("ids", &value_ids),
    OPTIONAL("user", &value_text),
    OPTIONAL("since", &value_time),
    OPTIONAL("all", &value_bool),
    OPTIONAL("except", &value_id),
    OPTIONAL("where", &value_settings),
    OPTIONAL("call", &value_id),
    {0},
};

static const struct op ops[] = {
    {"submit",
     op_submit,
     OP_JOB_FIELDS,
     {OPTIONAL("stdin_size", &value_count), OPTIONAL("dry_run", &value_bool),
      OPTIONAL("count", &value_id), OPTIONAL("item", &value_text), OPTIONAL("number", &value_id),
      OPTIONAL("call", &value_id), OPTIONAL("resume", &value_bool), OPTIONAL("force", &value_bool),
      OPTIONAL("keep_failure", &value_bool), OPTIONAL("changed_at", &value_time),
      OPTIONAL("missing_at", &value_time), OPTIONAL("pipes", &value_pipes)}},
    {"defaults", op_defaults, .flags = OP_JOB_FIELDS},
    {"edit", op_edit, SELECTS | OP_CURRENT, {REQUIRED("changes", &value_fields)}},
    {"hello", op_hello, 0, {OPTIONAL("descriptors", &value_bool)}},
    {"status", op_status, 0, {OPTIONAL("news", &value_bool)}},
    {"metrics", op_metrics, .flags = 0},
    {"usage",
     op_usage,
     0,
     {OPTIONAL("since", &value_time), OPTIONAL("until", &value_time), OPTIONAL("by", &value_text),
      OPTIONAL("days", &value_days), OPTIONAL("user", &value_text)}},
    {"events", op_events, .flags = 0},
    {"show",
     op_show,
     0,
     {OPTIONAL("id", &value_id), OPTIONAL("key", &value_text), OPTIONAL("with_stdin", &value_bool),
      OPTIONAL("shared", &value_bool)}},
    {"list",
     op_list,
     OP_FILTERS,
     {OPTIONAL("after_id", &value_count), OPTIONAL("limit", &value_id),
      OPTIONAL("order", &value_order), OPTIONAL("key_prefix", &value_text),
      OPTIONAL("last_line", &value_bool), OPTIONAL("ids_only", &value_bool),
      OPTIONAL("as_lines", &value_bool), OPTIONAL("only", &value_labels),
      OPTIONAL("shared", &value_bool)}},
    {"batches", op_batches, 0, {OPTIONAL("label", &value_text), OPTIONAL("all", &value_bool)}},
    {"recall",
     op_recall,
     0,
     {REQUIRED("label", &value_text), REQUIRED("id_columns", &value_names),
      OPTIONAL("directory", &value_directory), OPTIONAL("key", &value_text)}},
    {"batch",
     op_batch,
     0,
     {REQUIRED("label", &value_text), OPTIONAL("labels", &value_labels),
      OPTIONAL("complete", &value_bool), OPTIONAL("directory", &value_directory),
      OPTIONAL("id_columns", &value_names)}},
    {"limit",
     op_limit,
     0,
     {REQUIRED("label", &value_text), OPTIONAL("most", &value_id),
      OPTIONAL("for_batch", &value_bool), OPTIONAL("user", &value_text)}},
    {"log",
     op_log,
     0,
     {REQUIRED("id", &value_id), OPTIONAL("attempt", &value_id), OPTIONAL("stream", &value_stream),
      OPTIONAL("offset", &value_offset), OPTIONAL("tail", &value_count),
      OPTIONAL("follow", &value_bool)}},
    {"follow",
     op_follow,
     0,
     {REQUIRED("id", &value_id), OPTIONAL("attempt", &value_id),
      OPTIONAL("stdout_offset", &value_offset), OPTIONAL("stderr_offset", &value_offset),
      OPTIONAL("tail", &value_count), OPTIONAL("follow_limit", &value_id),
      OPTIONAL("foreground", &value_bool), OPTIONAL("pipes", &value_pipes)}},
    {"input",
     op_input,
     0,
     {REQUIRED("id", &value_id), OPTIONAL("data", &value_input),
      OPTIONAL("tty_rows", &value_extent), OPTIONAL("tty_columns", &value_extent)}},
    {"hook",
     op_hook,
     0,
     {REQUIRED("label", &value_text), OPTIONAL("on_failure", &value_word),
      OPTIONAL("on_finish", &value_word), OPTIONAL("cwd", &value_directory),
      OPTIONAL("env", &value_env), OPTIONAL("set_env", &value_variables),
      OPTIONAL("umask", &value_umask), OPTIONAL("name", &value_text)}},
    {"step",
     op_step,
     0,
     {REQUIRED("id", &value_id), REQUIRED("number", &value_count),
      REQUIRED("record", &value_json)}},
    {"forget", op_forget, 0, {REQUIRED("id", &value_id)}},
    {"wait", op_wait, SELECTS | OP_CURRENT, {OPTIONAL("timeout", &value_duration)}},
    {"cancel", op_cancel, .flags = SELECTS},
    {"retry", op_retry, SELECTS | OP_CURRENT, {OPTIONAL("changes", &value_fields)}},
    {"requeue", op_requeue, .flags = SELECTS},
    {"clean", op_clean, SELECTS, {OPTIONAL("expired_only", &value_bool)}},
    {"hold", op_hold, .flags = SELECTS},
    {"release", op_release, .flags = SELECTS},
    {"signal", op_signal, SELECTS, {REQUIRED("signal", &value_signal)}},
    {"expedite", op_expedite, SELECTS | OP_ADMIN, {OPTIONAL("undo", &value_bool)}},
    {"drain",
     op_drain,
     OP_ADMIN,
     {OPTIONAL("by", &value_time), OPTIONAL("requeue", &value_bool),
      OPTIONAL("message", &value_text)}},
    {"undrain", op_undrain, .flags = OP_ADMIN},
    {"pause", op_pause, OP_ADMIN, {OPTIONAL("pool", &value_text)}},
    {"resume", op_resume, OP_ADMIN, {OPTIONAL("pool", &value_text)}},
    {"set",
     op_set,
     OP_ADMIN,
     {OPTIONAL("pool", &value_text), REQUIRED("values", &value_settings),
      OPTIONAL("dry_run", &value_bool)}},
    {"restart",
     op_restart,
     0,
     {OPTIONAL("pool", &value_text), OPTIONAL("force", &value_bool), OPTIONAL("own", &value_bool)}},
    {"reload", op_reload, OP_ADMIN, {OPTIONAL("force", &value_bool)}},
    {"history",
     op_history,
     OP_ADMIN,
     {OPTIONAL("pool", &value_text), OPTIONAL("since", &value_duration),
      OPTIONAL("after_id", &value_count)}},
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
    AUTO_FREE char *hint = suggestion_hint(&nearest);
    refuse(refusal, ERROR_BAD_REQUEST, "unknown op \"%.*s\"%s", (int)text_prefix_size(name, 64),
           name, hint);
    return NULL;
}

static const struct param *find_param(const struct param *params, const char *name)
{
    while (params->name && strcmp(params->name, name) != 0)
        params++;
    return params->name ? params : NULL;
}

/* A member that is null counts as absent. Job fields are checked as they are read. */
static bool check_member(const struct op *op, json_t *request, const char *name, json_t *value,
                         struct refusal *refusal)
{
    if (strcmp(name, "op") == 0 || strcmp(name, "tag") == 0 ||
        ((op->flags & OP_JOB_FIELDS) && field_find(name) >= 0))
        return true;
    const struct param *param = find_param(op->params, name);
    if (!param && (op->flags & OP_FILTERS))
        param = find_param(filter_params, name);
    if (!param)
        return refuse(refusal, ERROR_BAD_REQUEST, "unknown field \"%.*s\" for %s",
                      (int)text_prefix_size(name, 64), name, op->name);

    json_t *usual = json_is_null(value) ? value : value_check(param->type, value);
    if (!usual)
        return refuse(refusal, ERROR_BAD_REQUEST, "\"%s\" must be %s", name, param->type->must_be);
    json_object_set_new(request, name, usual);
    return true;
}

static bool has_selector(const json_t *json)
{
    return json_get(json, "ids") || json_get(json, "pool") || json_get(json, "state") ||
           json_get(json, "label") || json_get(json, "user") || json_get(json, "since") ||
           json_get(json, "where") || json_get_bool(json, "all");
}

static bool check_members(const struct op *op, json_t *json, struct refusal *refusal)
{
    const char *name;
    json_t *value;
    json_object_foreach(json, name, value)
        if (!check_member(op, json, name, value, refusal))
            return false;
    for (const struct param *param = op->params; param->name; param++)
        if (param->required && !json_get(json, param->name))
            return refuse(refusal, ERROR_BAD_REQUEST, "%s needs \"%s\"", op->name, param->name);
    if ((op->flags & OP_SELECTOR) && !has_selector(json))
        return refuse(
            refusal, ERROR_BAD_REQUEST,
            "%s needs a selector: \"ids\", \"pool\", \"state\", \"label\", \"user\", \"since\" or \"all\":true",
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
    if (op && (op->flags & OP_SELECTOR) && !request->connection->caller.admin &&
        strcmp(json_get_text(request->json, "user"), ALL_USERS) == 0)
        return refuse(refusal, ERROR_DENIED, "only the admin may select everyone's jobs");
    if (!op || !check_members(op, request->json, refusal))
        return false;
    request->op = op;
    return true;
}
