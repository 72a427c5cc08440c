#include "cli/record.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "wire/needs.h"
#include "wire/shell_text.h"
#include "wire/state.h"

bool record_is(const json_t *job, const char *state)
{
    return strcmp(json_get_text(job, "state"), state) == 0;
}

bool record_has_result(const json_t *job)
{
    return record_is(job, "succeeded") && json_object_get(job, "result") &&
           !json_get(job, "argv") && !json_get(job, "command");
}

char *record_raw_command(const json_t *job)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer filled = {0};
    struct buffer line = {0};

    words_quote(&line, json_get(job, json_get(job, "argv") ? "argv" : "shell"));
    if (json_to_bytes(json_get(job, "command"), &text) == 0) {
        shell_text_fill(&filled, text.data, json_get(job, "parameters"));
        buffer_add_text(&line, line.size ? " -c " : "");
        (line.size ? text_quote : buffer_add_text)(&line, buffer_text(&filled));
    } else if (line.size == 0 && !json_get_bool(job, "shared")) {
        json_print(&line, json_object_get(job, "payload"));
    }
    return buffer_take(&line);
}

char *record_command(const json_t *job)
{
    AUTO_FREE char *text = record_raw_command(job);
    return text_escaped(text);
}

char *record_title(const json_t *job)
{
    return json_get(job, "name") ? text_escaped(json_get_text(job, "name")) : record_command(job);
}

const char *record_state(const json_t *job)
{
    if (json_get_bool(job, "frozen") && record_is(job, "running"))
        return "frozen";
    return json_get_bool(job, "hold") ? "held" : json_get_text(job, "state");
}

char *record_act(const json_t *job)
{
    return json_get(job, "acted_by")
               ? xasprintf("%s by %s", json_get_text(job, "act"), json_get_text(job, "acted_by"))
               : xstrdup("");
}

char *record_needs(const json_t *job)
{
    AUTO_JSON json_t *needs = json_pack("{sO*sO*sO*}", "cpus", json_get(job, "cpus"), "memory",
                                        json_get(job, "memory"), "gpus", json_get(job, "gpus"));

    json_object_update(needs, json_get(job, "uses"));
    return format_amounts(needs);
}

char *record_ending(const json_t *job)
{
    AUTO_FREE char *act = record_act(job);
    const char *state = record_is(job, json_get_text(job, "act")) && *act ? act
                        : json_get_bool(job, "hold") ? json_get_text(job, "state")
                                                     : record_state(job);
    int signal = (int)json_get_integer(job, "signal");
    if (json_get(job, "error"))
        return xasprintf("%s (%s)", state, json_get_text(job, "error"));
    if (signal && record_is(job, "failed"))
        return xasprintf("%s (signal %d, %s)", state, signal, strsignal(signal));
    if (json_get_integer(job, "exit_code"))
        return xasprintf("%s (exit code %" PRId64 ")", state, json_get_integer(job, "exit_code"));
    return xstrdup(state);
}

char *record_summary(const json_t *job, bool with_command)
{
    AUTO_FREE char *ending = record_ending(job);
    AUTO_FREE char *title = with_command ? record_command(job) : record_title(job);
    return xasprintf("job %" PRId64 " %s: %.*s", json_get_integer(job, "id"), ending,
                     (int)text_prefix_size(title, 300), title);
}

int record_conclude(const json_t *job, bool quietly)
{
    int code = (int)json_get_integer(job, "exit_code"),
        signal = (int)json_get_integer(job, "signal");
    bool plain =
        record_is(job, "succeeded") || (record_is(job, "failed") && !json_get(job, "error"));
    AUTO_FREE char *ending = record_ending(job);

    if (!plain && !quietly)
        say("job %" PRId64 ": %s", json_get_integer(job, "id"), ending);
    if (record_is(job, "succeeded"))
        return EXIT_SUCCESS;
    if (record_is(job, "timed_out"))
        return EXIT_TIMED_OUT;
    return signal ? EXIT_SIGNAL_BASE + signal : code ? code : EXIT_RUN_FAILED;
}

char *record_run_time(const json_t *job)
{
    double end = json_get(job, "finished_at") ? json_get_number(job, "finished_at")
                                              : clock_seconds(CLOCK_REALTIME);
    return xstrdup(json_get(job, "started_at")
                       ? approximate_duration(end - json_get_number(job, "started_at")).text
                       : "");
}

char *format_time(double time)
{
    char text[64] = "";
    struct tm local;
    if (sizeof(time_t) < sizeof(int64_t) && time > INT32_MAX)
        return xasprintf("@%.0f", time);
    if (localtime_r(&(time_t){(time_t)time}, &local))
        strftime(text, sizeof(text), "%F %T", &local);
    return xstrdup(text);
}

char *format_list(const json_t *value)
{
    struct buffer text = {0};
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        buffer_add_text(&text, i ? ", " : "");
        if (item && json_to_bytes(item, &text) < 0)
            json_print(&text, item);
    }
    return buffer_take(&text);
}

char *format_drain(const json_t *drain)
{
    AUTO_FREE char *time = format_time(json_get_number(drain, "by"));
    AUTO_FREE char *message = text_escaped(json_get_text(drain, "message"));

    return xasprintf("draining: %s%s%s%s%s",
                     json_get(drain, "by") ? "only jobs start whose timeout ends by "
                                           : "no job starts",
                     json_get(drain, "by") ? time : "",
                     !json_get_bool(drain, "requeue") ? ""
                     : json_get(drain, "by")
                         ? " or that have --warn or --preemptible, and what still runs is requeued"
                         : ", and what still runs is requeued",
                     *message ? ": " : "", message);
}

char *format_amounts(const json_t *amounts)
{
    struct buffer text = {0};
    const char *name;
    json_t *amount;

    json_object_foreach((json_t *)amounts, name, amount) {
        AUTO_FREE char *part = json_is_string(amount)
                                   ? xstrdup("auto memory")
                                   : amount_text(name, json_number_value(amount));
        buffer_printf(&text, "%s%s", text.size ? ", " : "", part);
    }
    return buffer_take(&text);
}

static void add_ids(struct buffer *out, const json_t *ids)
{
    for (size_t i = 0; i < MIN(json_array_size(ids), 8); i++)
        buffer_printf(out, "%s%lld",
                      i                          ? ","
                      : json_array_size(ids) > 1 ? "jobs "
                                                 : "job ",
                      json_integer_value(json_array_get(ids, i)));
    buffer_add_text(out, json_array_size(ids) > 8 ? "..." : "");
}

char *format_resource(const json_t *resource)
{
    const char *name = json_get_text(resource, "name");
    double used = json_get_number(resource, "used"), total = json_get_number(resource, "total");
    struct buffer text = {0};
    size_t i;
    json_t *device;

    if (strcmp(name, "memory") == 0)
        buffer_printf(&text, "%-10s %7s of %-7s ", name, approximate_size(used).text,
                      approximate_size(total).text);
    else
        buffer_printf(&text, "%-10s %7.10g of %-7.10g ", name, used, total);
    if (!json_get(resource, "devices"))
        add_ids(&text, json_get(resource, "jobs"));
    json_array_foreach(json_get(resource, "devices"), i, device) {
        buffer_printf(&text, "%s%s: ", i ? "  " : "", json_get_text(device, "name"));
        add_ids(&text, json_get(device, "jobs"));
        if (json_array_size(json_get(device, "jobs")) == 0)
            buffer_add_text(&text, json_get_number(device, "used") > 0 ? "in use"
                                   : json_get_bool(device, "lost")     ? "lost"
                                   : json_get_bool(device, "taken")    ? "in use outside the queue"
                                                                       : "free");
    }
    while (text.data[text.size - 1] == ' ')
        buffer_resize(&text, text.size - 1);
    return buffer_take(&text);
}

char *format_next(const json_t *status)
{
    struct buffer text = {0};
    size_t i;
    json_t *job;

    json_array_foreach(json_get(status, "next"), i, job) {
        AUTO_FREE char *user = text_escaped(json_get_text(job, "user"));
        buffer_printf(&text, "%s job %" PRId64 " of %s",
                      i ? "," : "next:", json_get_integer(job, "id"), user);
    }
    return buffer_take(&text);
}

const char *pool_condition(const json_t *pool)
{
    if (json_get(pool, "error"))
        return "failing";
    if (json_get_bool(pool, "paused"))
        return "paused";
    if (json_get(pool, "overload"))
        return "throttled";
    return json_get_bool(pool, "removed") ? "removed" : "active";
}

char *record_tag(const json_t *job)
{
    struct buffer tag = {0};
    const char *name;
    json_t *value;

    if (!json_get(job, "columns"))
        return json_get(job, "name") ? record_title(job)
                                     : xasprintf("%" PRId64, json_get_integer(job, "id"));
    json_object_foreach(json_get(job, "columns"), name, value) {
        buffer_add_text(&tag, tag.data ? " " : "");
        json_to_bytes(value, &tag);
    }
    return buffer_take(&tag);
}

json_t *state_list(unsigned states)
{
    json_t *names = json_array();
    for (enum job_state state = 0; state < JOB_STATES_NAMED; state++)
        if (states & 1U << state)
            json_array_append_new(names, json_string(job_state_names[state]));
    return names;
}

char *format_counts(const json_t *counts)
{
    struct buffer text = {0};
    const char *state;
    json_t *count;

    json_object_foreach((json_t *)counts, state, count)
        buffer_printf(&text, "%s%lld %s", text.size ? ", " : "", json_integer_value(count), state);
    return buffer_take(&text);
}

bool tell_of_incomplete(const char *label, const json_t *reply)
{
    AUTO_BUFFER struct buffer quoted = {0};

    if (!json_get_bool(reply, "incomplete"))
        return false;
    text_quote(&quoted, label);
    say("a batch with the label \"%s\" is incomplete: an item was refused, or its map or sweep was stopped or is still submitting",
        label);
    say("to finish that batch, give it again with --resume %s; to forget it: tpool clean --label %s",
        quoted.data, quoted.data);
    return true;
}

bool tell_of_expired(const char *label, const json_t *reply, const char *consequence)
{
    AUTO_FREE char *counts = format_counts(json_get(reply, "expired"));

    if (*counts)
        say("jobs with the label \"%s\" have expired (%s), and %s; see keep_finished and max_finished in tpoold.conf(5)",
            label, counts, consequence);
    return *counts;
}

char *format_progress(const json_t *progress)
{
    return !progress                  ? xstrdup("")
           : json_is_string(progress) ? xstrdup(json_string_value(progress))
                                      : json_printed(progress);
}
