/* tpool usage: what was reserved beside what was used. */
#include <math.h>
#include <unistd.h>

#include "base/moment.h"
#include "base/period.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/view/spreadsheet.h"
#include "cli/view/table.h"
#include "cli/views.h"

#define HOUR 3600.0
#define BAR_WIDTH 40
#define DAYS_MAX 10000

static const char *const keys[] = {"user", "pool", "day", NULL};
static const char *const key_headings[] = {"USER", "POOL", "DAY"};

/* The members of a row, in the order of --csv. */
static const char *const sums[] = {
    "jobs",
    "attempts",
    "run_seconds",
    "cpu_seconds",
    "cpu_seconds_used",
    "cpu_seconds_unused",
    "memory_byte_seconds",
    "memory_byte_seconds_used",
    "memory_byte_seconds_unused",
    "gpu_seconds",
    "gpu_seconds_used",
    "gpu_seconds_unused",
    "running",
};

static struct label format_time(double time, bool with_clock)
{
    struct label label = {0};
    struct tm local;

    localtime_r(&(time_t){(time_t)time}, &local);
    strftime(label.text, sizeof(label.text), with_clock ? "%F %R" : "%F", &local);
    return label;
}

static void read_bound(struct invocation *invocation, const char *flag, const char *text)
{
    AUTO_FREE char *why = NULL;
    struct period period;
    double moment;

    if (!text)
        return;
    if (parse_period(text, time(NULL), &period) == 0)
        moment = (double)period.start;
    else if (parse_past_moment(text, time(NULL), &moment, &why) < 0)
        fail(invocation, EXIT_USAGE, "--%s \"%s\": %s", flag, text,
             why ? why : "give a time such as \"last month\", monday, 2027-03-01 or 7d");
    json_object_set_new(invocation->request, flag, json_real(fmax(moment, 0)));
}

static void read_period(struct invocation *invocation)
{
    AUTO_BUFFER struct buffer text = {0};
    struct period period;

    for (int i = 0; i < invocation->word_count; i++)
        buffer_printf(&text, "%s%s", i ? " " : "", invocation->words[i]);
    if (parse_period(text.data, time(NULL), &period) < 0)
        fail(invocation, EXIT_USAGE,
             "\"%s\" is not a period such as today, last month, november, 2027-03 or 2027",
             text.data);
    if (invocation->options.since || invocation->options.until)
        fail(invocation, EXIT_USAGE, "give a period, or --since and --until, not both");
    json_object_set_new(invocation->request, "since", json_real(fmax((double)period.start, 0)));
    json_object_set_new(invocation->request, "until", json_real((double)period.end));
}

static double until_of(const json_t *request)
{
    return json_get(request, "until") ? json_get_number(request, "until") : INFINITY;
}

static void read_times(struct invocation *invocation)
{
    if (invocation->word_count > 0)
        read_period(invocation);
    read_bound(invocation, "since", invocation->options.since);
    read_bound(invocation, "until", invocation->options.until);

    double since = json_get_number(invocation->request, "since");
    if (until_of(invocation->request) <= since)
        fail(invocation, EXIT_USAGE, "--until must be after --since");
    if (floor(until_of(invocation->request) / HOUR) == floor(since / HOUR))
        fail(invocation, EXIT_USAGE,
             "usage is kept by the hour, and --since and --until are in the same one");
}

/* Only this process knows the caller's time zone. The days begin with the first that has usage. */
static void add_days(struct client *client, json_t *request)
{
    AUTO_JSON json_t *reply = client_call(client, "usage", request, 0);
    double now = clock_seconds(CLOCK_REALTIME);
    double first = json_get(reply, "first_at") ? json_get_number(reply, "first_at") : now;
    struct period day = period_day((time_t)fmax(first, json_get_number(request, "since")));
    json_t *days = json_array();

    do {
        json_array_append_new(days, json_integer(MAX(day.start, 0)));
        day = period_day(day.end);
    } while ((double)day.start < fmin(now + HOUR, until_of(request)) &&
             json_array_size(days) <= DAYS_MAX);
    json_object_set_new(request, "days", days);
    if (json_array_size(days) > DAYS_MAX)
        fail(client->invocation, EXIT_USAGE, "--by day shows at most %d days; give --since",
             DAYS_MAX);
}

struct report {
    const char *key;
    json_t *rows; /* those that have any usage, sorted by the key */
    size_t count;
};

static void insert_row(struct report *report, json_t *row)
{
    size_t at = report->count++;

    while (at > 0 && strcmp(json_get_text(json_array_get(report->rows, at - 1), report->key),
                            json_get_text(row, report->key)) > 0)
        at--;
    json_array_insert(report->rows, at, row);
}

static struct report report_of(const json_t *reply, const char *key)
{
    struct report report = {key, json_array(), 0};
    size_t i;
    json_t *row;

    json_array_foreach(json_get(reply, "usage"), i, row) {
        if (json_get(row, "day"))
            json_object_set_new(row, "day",
                                json_string(format_time(json_get_number(row, "day"), false).text));
        if (json_get_integer(row, "attempts") > 0 || json_get_number(row, "run_seconds") > 0)
            insert_row(&report, row);
    }
    return report;
}

static void print_csv(const struct report *report)
{
    AUTO_JSON json_t *names = json_pack("{sn}", report->key);

    for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
        json_object_set_new(names, sums[i], json_null());
    print_csv_row(names, NULL);
    for (size_t i = 0; i < report->count; i++)
        print_csv_row(names, json_array_get(report->rows, i));
}

/* Machine time is counted in hours, however many. */
static void add_time(struct table *table, double seconds)
{
    if (seconds >= HOUR)
        table_add(table, "%.1fh", seconds / HOUR);
    else
        table_add(table, "%s", seconds > 0 ? approximate_duration(seconds).text : "-");
}

/* With time that went unused, none used is a measurement. */
static void add_used_time(struct table *table, double used, double unused)
{
    if (used <= 0 && unused > 0)
        table_add(table, "0s");
    else
        add_time(table, used);
}

static void add_share(struct table *table, double part, double whole)
{
    table_add(table, whole > 0 ? "%.0f%%" : "-", whole > 0 ? 100 * part / whole : 0);
}

static void add_key(struct table *table, const struct report *report, const json_t *row)
{
    AUTO_FREE char *text = text_escaped(json_get_text(row, report->key));
    table_add(table, "%s", text);
}

static void print_table(const struct report *report)
{
    struct table table = table_new((const struct column[]){
        {key_headings[text_find(keys, report->key)], COLUMN_TEXT},
        {"JOBS", COLUMN_NUMBER},
        {"RUN", COLUMN_NUMBER},
        {"GPU", COLUMN_NUMBER},
        {"USED", COLUMN_NUMBER},
        {"IDLE", COLUMN_NUMBER},
        {"CPU", COLUMN_NUMBER},
        {"USED", COLUMN_NUMBER},
        {"IDLE", COLUMN_NUMBER},
        {"MEMORY", COLUMN_NUMBER},
        {"USED", COLUMN_NUMBER},
        {"IDLE", COLUMN_NUMBER},
        {0},
    });

    for (size_t i = 0; i < report->count; i++) {
        const json_t *row = json_array_get(report->rows, i);
        double run = json_get_number(row, "run_seconds"), cpu = json_get_number(row, "cpu_seconds");
        double memory[] = {json_get_number(row, "memory_byte_seconds"),
                           json_get_number(row, "memory_byte_seconds_used")};

        add_key(&table, report, row);
        table_add(&table, "%" PRId64, json_get_integer(row, "jobs"));
        add_time(&table, run);
        add_time(&table, json_get_number(row, "gpu_seconds"));
        add_used_time(&table, json_get_number(row, "gpu_seconds_used"),
                      json_get_number(row, "gpu_seconds_unused"));
        add_share(&table, json_get_number(row, "gpu_seconds_unused"),
                  json_get_number(row, "gpu_seconds_used") +
                      json_get_number(row, "gpu_seconds_unused"));
        add_time(&table, cpu);
        add_used_time(&table, json_get_number(row, "cpu_seconds_used"),
                      json_get_number(row, "cpu_seconds_unused"));
        add_share(&table, json_get_number(row, "cpu_seconds_unused"), cpu);
        for (size_t j = 0; j < ARRAY_SIZE(memory); j++)
            table_add(&table, "%s",
                      memory[j] > 0 && run > 0 ? approximate_size(memory[j] / run).text : "-");
        add_share(&table, json_get_number(row, "memory_byte_seconds_unused"), memory[0]);
    }
    table_print(&table);
}

/* Each bar is the member `solid` in #, and then `faint`, which may be "", in -. */
static void print_bars(const struct report *report, const char *heading, const char *solid,
                       const char *faint)
{
    double longest = 0;

    for (size_t i = 0; i < report->count; i++)
        longest = fmax(longest, json_get_number(json_array_get(report->rows, i), solid) +
                                    json_get_number(json_array_get(report->rows, i), faint));
    if (longest <= 0)
        return;

    struct table table =
        table_new((const struct column[]){{"", COLUMN_TEXT}, {heading, COLUMN_TEXT}, {0}});
    for (size_t i = 0; i < report->count; i++) {
        double used = json_get_number(json_array_get(report->rows, i), solid);
        double whole = used + json_get_number(json_array_get(report->rows, i), faint);
        char bar[BAR_WIDTH + 1] = "";

        memset(bar, '-', (size_t)lround(BAR_WIDTH * whole / longest));
        memset(bar, '#', (size_t)lround(BAR_WIDTH * used / longest));
        add_key(&table, report, json_array_get(report->rows, i));
        table_add(&table, "%s", bar);
    }
    putchar('\n');
    table_print(&table);
}

/* The first line gives the hours that were counted. */
static void print_for_terminal(const struct report *report, const json_t *request,
                               const json_t *reply)
{
    double since = fmax(json_get_number(request, "since"), json_get_number(reply, "first_at"));
    double until = floor(until_of(request) / HOUR) * HOUR;

    printf("From %s to %s\n\n", format_time(floor(since / HOUR) * HOUR, true).text,
           until < clock_seconds(CLOCK_REALTIME) ? format_time(until, true).text : "now");
    print_table(report);
    print_bars(report, "GPU TIME", "gpu_seconds", "");
    print_bars(report, "CPU TIME: # USED, - RESERVED BUT IDLE", "cpu_seconds_used",
               "cpu_seconds_unused");
}

int view_usage(struct invocation *invocation)
{
    int by = invocation->options.by ? text_find(keys, invocation->options.by) : 0;

    if (by < 0)
        fail(invocation, EXIT_USAGE, "--by needs user, pool or day, not \"%s\"",
             invocation->options.by);
    if (invocation->options.csv && invocation->options.json)
        fail(invocation, EXIT_USAGE, "give --csv or --json, not both");
    read_times(invocation);

    AUTO_CLIENT struct client client = client_open(invocation);
    if (strcmp(keys[by], "day") == 0)
        add_days(&client, invocation->request);
    json_object_set_new(invocation->request, "by", json_string(keys[by]));
    AUTO_JSON json_t *reply = client_call(&client, "usage", invocation->request, 0);
    struct report report = report_of(reply, keys[by]);

    if (invocation->options.json)
        for (size_t i = 0; i < report.count; i++)
            print_json(json_array_get(report.rows, i));
    else if (invocation->options.csv)
        print_csv(&report);
    else if (report.count == 0)
        say("no usage is recorded for that time");
    else if (isatty(STDOUT_FILENO))
        print_for_terminal(&report, invocation->request, reply);
    else
        print_table(&report);
    json_decref(report.rows);
    return EXIT_SUCCESS;
}
