#include "cli/views.h"

#include "cli/flags.h"

const struct command command_list = {
    "list",
    "List unfinished jobs and the latest finished; with options, all that match",
    "[OPTIONS] [ID|LABEL...]",
    "  tpool list\n  tpool list --state failed --json\n",
    {selector_flags, json_flag},
    .run = view_list,
};

const struct command command_status = {
    "status",
    "Show each pool's workers and queue",
    "[OPTIONS]",
    "  tpool status\n",
    {json_flag},
    .run = view_status,
    .is_about_daemon = true,
};

static const struct flag top_flags[] = {
    {"interval", 'd', "DURATION", "the time between samples, instead of 1s", &value_duration, NULL},
    {0},
};

const struct command command_top = {
    "top",
    "Watch the pools and the running jobs",
    "[OPTIONS]",
    "  tpool top -d 250ms\n",
    {top_flags},
    .run = view_top,
    .is_about_daemon = true,
};

static const struct flag tune_flags[] = {
    {"since", 0, "DURATION", "how far back to look, instead of 7d", &value_duration, "since"},
    {"wait", 0, "DURATION", "find settings that keep 95% of waits below this", &value_duration,
     NULL},
    {"try", 0, "KEY=VALUE,...", "replay with these settings", &value_words, NULL},
    {0},
};

const struct command command_tune = {
    "tune",
    "Replay a pool's history with other settings",
    "[OPTIONS]",
    "  tpool tune --wait 5s\n  tpool tune --try min=2,max=16,policy=queue-first\n",
    {pool_flag, tune_flags, json_flag},
    .run = view_tune,
};

static const struct flag results_flags[] = {
    {"csv", 0, NULL, "print a table for a spreadsheet", NULL, NULL},
    {"excel", 0, NULL, "the same, marked so that Excel reads its accents", NULL, NULL},
    {"sort", 0, "COLUMN", "sort the rows by it; -COLUMN reverses", &value_text, NULL},
    {0},
};

const struct command command_results = {
    "results",
    "Print a row for each job: its columns, how it ended, and its last line",
    "[OPTIONS] [ID|LABEL...]",
    "  tpool results lr --sort val.loss\n  tpool results lr --csv > lr.csv\n",
    {selector_flags, results_flags, json_flag},
    .run = view_results,
};

const struct command command_batches = {
    "batches",   "Show each label's jobs by state, and its time left",
    "[OPTIONS]", "  tpool batches\n",
    {json_flag}, .run = view_batches,
};

static const struct flag usage_flags[] = {
    {"since", 0, "TIME", "from then, such as monday, 2027-03-01 or 7d", &value_text, NULL},
    {"until", 0, "TIME", "up to then", &value_text, NULL},
    {"by", 0, "user|pool|day", "what has a row, instead of each user", &value_text, NULL},
    {"user", 0, "NAME", "only this user's jobs", &value_text, "user"},
    {"csv", 0, NULL, "print a table for a spreadsheet", NULL, NULL},
    {0},
};

const struct command command_usage = {
    "usage",
    "Show who has reserved and used how much",
    "[OPTIONS] [PERIOD]",
    "  tpool usage last month\n  tpool usage --since 7d --by day --user ann\n",
    {usage_flags, json_flag},
    .run = view_usage,
};
