#include "cli/view/tune_report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/view/table.h"

#define CHART_WIDTH 40

static struct label duration_of(const json_t *object, const char *key)
{
    return approximate_duration(json_get_number(object, key));
}

static void add_row(struct table *table, const json_t *report, const char *heading,
                    const json_t *trial)
{
    bool replayed = json_get(trial, "max");
    if (!trial)
        return;
    table_add(table, "%s", heading);
    if (replayed)
        table_add(table, "%s %" PRId64 "-%" PRId64, json_get_text(trial, "policy"),
                  json_get_integer(trial, "min"), json_get_integer(trial, "max"));
    else
        table_add(table, "-");
    table_add(table, "%s", duration_of(trial, "median_wait").text);
    table_add(table, "%s", duration_of(trial, "p95_wait").text);
    table_add(table, replayed ? "%" PRId64 : "-", json_get_integer(trial, "rejections"));
    table_add(table, replayed ? "%.1f" : "-", json_get_number(trial, "average_workers"));
    table_add(table, replayed ? "%" PRId64 : "-", json_get_integer(trial, "peak_workers"));
    if (json_get_bool(report, "handler"))
        table_add(table, replayed ? "%" PRId64 : "-", json_get_integer(trial, "cold_starts"));
    else
        table_add(table, "%s%s",
                  replayed ? approximate_size(json_get_number(trial, "peak_memory")).text : "-",
                  json_get_number(trial, "peak_memory") > json_get_number(report, "memory")
                      ? " (too much)"
                      : "");
}

static void print_table(const json_t *report)
{
    const struct column columns[] = {
        {"", COLUMN_TEXT},
        {"SETTINGS", COLUMN_TEXT},
        {"MEDIAN", COLUMN_NUMBER},
        {"95% WAIT", COLUMN_NUMBER},
        {"REJECTED", COLUMN_NUMBER},
        {"WORKERS", COLUMN_NUMBER},
        {"PEAK", COLUMN_NUMBER},
        {json_get_bool(report, "handler") ? "COLD STARTS" : "MEMORY", COLUMN_NUMBER},
        {0},
    };
    struct table table = table_new(columns);
    size_t i;
    json_t *trial;
    add_row(&table, report, "observed", json_get(report, "observed"));
    add_row(&table, report, "present", json_get(report, "present"));
    add_row(&table, report, "tried", json_get(report, "tried"));
    add_row(&table, report, json_get_bool(json_get(report, "goal"), "met") ? "advised" : "nearest",
            json_get(report, "recommended"));
    json_array_foreach(json_get(report, "alternatives"), i, trial)
        if (!json_equal(trial, json_get(report, "present")))
            add_row(&table, report, "other", trial);
    table_print(&table);
}

static void print_chart(const json_t *trials)
{
    double longest = 1e-3;
    size_t i;
    json_t *trial;
    json_array_foreach(trials, i, trial)
        longest = fmax(longest, json_get_number(trial, "p95_wait"));
    puts("\n max  95% wait");
    json_array_foreach(trials, i, trial) {
        printf("%4" PRId64 "  %8s ", json_get_integer(trial, "max"),
               duration_of(trial, "p95_wait").text);
        for (long n = lround(CHART_WIDTH * json_get_number(trial, "p95_wait") / longest); n > 0;
             n--)
            putchar('#');
        putchar('\n');
    }
}

static void print_advice(const json_t *report)
{
    const json_t *goal = json_get(report, "goal");
    const json_t *trial = json_get(report, "recommended");
    if (!json_get_bool(goal, "met")) {
        printf("\nThe goal of %s cannot be met with this machine's CPUs and memory.\n",
               duration_of(goal, "p95_wait").text);
        return;
    }
    printf("\nTo keep 95%% of waits within %s, put this in tpoold.conf:\n\n"
           "[pool %s]\nmin = %" PRId64 "\nmax = %" PRId64 "\n",
           duration_of(goal, "p95_wait").text, json_get_text(report, "pool"),
           json_get_integer(trial, "min"), json_get_integer(trial, "max"));
}

void tune_report_print(const json_t *report)
{
    size_t i;
    json_t *note;
    printf("Pool %s: %" PRId64 " jobs over %s, on %" PRId64 " CPUs.\n",
           json_get_text(report, "pool"), json_get_integer(report, "jobs"),
           duration_of(report, "span").text, json_get_integer(report, "cpus"));
    json_array_foreach(json_get(report, "notes"), i, note)
        puts(json_string_value(note));
    putchar('\n');
    print_table(report);
    if (json_get(report, "alternatives"))
        print_chart(json_get(report, "alternatives"));
    if (json_get(report, "goal"))
        print_advice(report);
}
