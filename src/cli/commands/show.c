#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/record.h"
#include "cli/selector.h"

static char *as_unless_zero(const json_t *value)
{
    return json_integer_value(value) ? format_list(value) : xstrdup("");
}

static char *as_time(const json_t *value)
{
    return format_time(json_number_value(value));
}

static char *as_duration(const json_t *value)
{
    return xstrdup(approximate_duration(json_number_value(value)).text);
}

static char *as_size(const json_t *value)
{
    return xstrdup(approximate_size(json_number_value(value)).text);
}

static char *as_percent(const json_t *value)
{
    return xasprintf("%.0f%%", json_number_value(value));
}

static char *as_killed(const json_t *value)
{
    return json_integer_value(value) ? xasprintf("%lld killed", json_integer_value(value))
                                     : xstrdup("");
}

static char *as_parents(const json_t *value)
{
    AUTO_JSON json_t *names = json_array();

    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *parent = json_array_get(value, i);
        json_array_append(names, json_is_object(parent) ? json_get(parent, "label") : parent);
    }
    return format_list(names);
}

static char *as_yes(const json_t *value)
{
    return xstrdup(json_is_true(value) ? "yes" : "");
}

static const struct {
    const char *heading, *member;
    char *(*format)(const json_t *value);
} lines[] = {
    {"why", "reason", format_list},
    {"progress", "progress", format_progress},
    {"handler", "handler", format_list},
    {"name", "name", format_list},
    {"hook for", "subject", format_list},
    {"labels", "labels", format_list},
    {"replaced by", "replaced", format_list},
    {"pool", "pool", format_list},
    {"user", "user", format_list},
    {"directory", "cwd", format_list},
    {"--output", "stdout_path", format_list},
    {"--error", "stderr_path", format_list},
    {"output file", "stdout_file", format_list},
    {"error file", "stderr_file", format_list},
    {"appends", "append", as_yes},
    {"expedited", "expedited", as_yes},
    {"preemptible", "preemptible", as_yes},
    {"preempted", "preempted", as_unless_zero},
    {"priority", "priority", as_unless_zero},
    {"after", "after", as_parents},
    {"after any", "after_any", as_parents},
    {"after failed", "after_failure", format_list},
    {"granted", "granted", format_amounts},
    {"GPUs", "devices", format_list},
    {"GPU memory", "gpu_memory", as_size},
    {"cores", "cores", format_list},
    {"timeout", "timeout", as_duration},
    {"retries", "retries", as_unless_zero},
    {"on failure", "on_failure", format_list},
    {"on finish", "on_finish", format_list},
    {"terminal", "tty", as_yes},
    {"submitted", "submitted_at", as_time},
    {"due", "due_at", as_time},
    {"started", "started_at", as_time},
    {"pid", "pid", format_list},
    {"CPU time", "cpu_time", as_duration},
    {"memory", "memory_used", as_size},
    {"GPU busy", "gpu_busy", as_percent},
    {"GPU mean", "gpu_busy_mean", as_percent},
    {"GPU holds", "gpu_memory_used", as_size},
    {"finished", "finished_at", as_time},
    {"exit code", "exit_code", format_list},
    {"signal", "signal", format_list},
    {"result", "result", json_printed},
    {"user time", "cpu_user", as_duration},
    {"system time", "cpu_system", as_duration},
    {"peak memory", "peak_memory", as_size},
    {"largest RSS", "max_rss", as_size},
    {"stdout", "stdout_bytes", as_size},
    {"stderr", "stderr_bytes", as_size},
    {"truncated", "truncated", as_yes},
    {"leftovers", "leftovers", as_killed},
};

/* Takes the text. */
static void print_line(const char *heading, char *text)
{
    AUTO_FREE char *escaped = text_escaped(text);
    if (*escaped)
        printf("%12s  %s\n", heading, escaped);
    free(text);
}

static char *warning_text(const json_t *job)
{
    int signal = signal_of(json_get(job, "warn_signal"));
    AUTO_FREE char *name =
        signal_name(signal) ? xstrdup(signal_name(signal)) : xasprintf("%d", signal);

    return signal ? xasprintf("%s, %s before the timeout", name,
                              format_duration(json_get_number(job, "warn_before")).text)
                  : xstrdup("");
}

/* The pool's settings may have changed since a finished job ran. */
static char *pools_timeout(const json_t *job, const json_t *status)
{
    const json_t *pool = status_pool(status, json_get_text(job, "pool"));
    const json_t *timeout = json_get(pool, "timeout"), *most = json_get(pool, "max_timeout");
    bool is_capped = most && (!timeout || json_number_value(most) < json_number_value(timeout));

    if (json_get(job, "timeout") || json_get(job, "finished_at") || (!timeout && !most))
        return xstrdup("");
    return xasprintf("%s, the pool's %s",
                     format_duration(json_number_value(is_capped ? most : timeout)).text,
                     is_capped ? "max_timeout" : "timeout");
}

/* An attempt that was requeued is stored as cancelled, with an error such as "it was requeued". */
static char *attempt_ending(const json_t *attempt)
{
    static const char start[] = "it was ";
    const char *error = json_get_text(attempt, "error");

    if (!record_is(attempt, "cancelled") || strncmp(error, start, strlen(start)) != 0 ||
        !strstr(error, "requeued"))
        return record_ending(attempt);
    error += strlen(start);
    return strcmp(error, json_get_text(attempt, "act")) == 0 ? record_act(attempt) : xstrdup(error);
}

static void print_job(const json_t *job, const json_t *status)
{
    AUTO_FREE char *ending = record_ending(job);
    bool edited = json_get_bool(job, "edited") && json_get(job, "finished_at");

    print_line("job", format_list(json_get(job, "id")));
    print_line(edited ? "new command" : "command", record_command(job));
    print_line("state",
               xasprintf("%s%s", ending, edited ? ", with the command that it had before" : ""));
    print_line("last act", record_act(job));
    print_line("needs", record_needs(job));
    print_line("timeout", pools_timeout(job, status));
    print_line("warning", warning_text(job));
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        if (json_get(job, lines[i].member))
            print_line(lines[i].heading, lines[i].format(json_get(job, lines[i].member)));
    print_line("ran for", record_run_time(job));

    size_t i;
    json_t *attempt;
    json_array_foreach(json_get(job, "attempts"), i, attempt) {
        AUTO_FREE char *heading =
            xasprintf("attempt %" PRId64, json_get_integer(attempt, "attempt"));
        print_line(heading, attempt_ending(attempt));
    }
}

static int64_t find_by_key(struct client *client)
{
    const struct invocation *invocation = client->invocation;

    expect_no_words(invocation);
    AUTO_JSON json_t *reply = client_ask(client, "show", "{ss}", "key", invocation->options.key);
    return json_get_integer(json_get(reply, "job"), "id");
}

static const struct flag show_flags[] = {
    {"key", 0, "TEXT", "your job that has this key", &value_text, NULL}, {0}};

static int show(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);
    int64_t id = invocation->options.key ? find_by_key(&client) : client_choose_job(&client);
    AUTO_JSON json_t *status = client_call(&client, "status", NULL, 0);
    AUTO_JSON json_t *reply =
        client_ask(&client, "show", "{sIsb}", "id", (json_int_t)id, "shared", true);
    if (invocation->options.json)
        print_json(json_get(reply, "job"));
    else
        print_job(json_get(reply, "job"), status);
    return EXIT_SUCCESS;
}

const struct command command_show = {
    "show",
    "Show a job, and why it is not running yet; without an id, your latest",
    "[OPTIONS] [ID]",
    "  tpool show\n  tpool show --json 7 | jq .max_rss\n",
    {show_flags, json_flag},
    .run = show,
};
