/* map and sweep, which differ only in where their items come from. */
#include "cli/fillable.h"
#include "cli/flags.h"
#include "cli/resumption.h"
#include "cli/views.h"

static const struct flag batch_flags[] = {
    {"null", '0', NULL, "items end with NUL, not with a newline", NULL, NULL},
    {"jobs", 'j', "N", "at most so many at once; or 200% of the CPUs", &value_bytes, NULL},
    {"max-args", 'n', "N", "so many items to a command", &value_id, NULL},
    {"fill", 'X', NULL, "as many items to a command as fit", NULL, NULL},
    {"placeholder", 'I', "TEXT", "TEXT stands for the item, and braces are plain text",
     &value_bytes, NULL},
    {"after-each", 0, "LABEL", "start each job after the same item of that batch has succeeded",
     &value_text, NULL},
    {"keep-order", 'k', NULL, "print output in the order of the input", NULL, NULL},
    {"tag", 0, NULL, "put the item and a tab before each line", NULL, NULL},
    {"line-buffer", 0, NULL, "print whole lines as they come", NULL, NULL},
    {"halt-on-error", 0, NULL, "start no more after the first failure", NULL, NULL},
    {"detach", 0, NULL, "submit all, print the batch's label, and return", NULL, NULL},
    {"key", 0, "TEXT", "a batch repeated with this key makes no new jobs", &value_text, NULL},
    {0},
};

static const struct flag map_flags[] = {
    {"pipe", 0, NULL, "give each job a block of lines as its input", NULL, NULL},
    {"block", 0, "SIZE", "the size of those blocks, instead of 1M", &value_size, NULL},
    {0},
};

static const struct flag sweep_flags[] = {
    {"csv", 0, "FILE|-", "a job for each row, with columns named by the header", &value_bytes,
     NULL},
    {"id", 0, "COLUMNS", "the columns that tell which item a row is", &value_words, NULL},
    {"names", 0, "A,B", "names for the sources", &value_words, NULL},
    {0},
};

const struct command command_map = {
    "map",
    "Run a job for each line of standard input",
    "[OPTIONS] [CMD [ARG...]]",
    "  find . -name '*.wav' -print0 | tpool map -0 flac {}\n"
    "  ls *.png | tpool map -c 'convert {} thumbs/{/.}.jpg'\n"
    "  tpool map --pipe -k gzip < big > big.gz\n",
    {batch_flags, resume_flags, map_flags, job_flags, json_flag},
    .job_options = NOT_FOR_BATCHES,
    .takes_command = true,
    .starts_daemon = true,
    .defers = is_fillable,
    .run = view_batch,
};

const struct command command_sweep = {
    "sweep",
    "Run a job for each combination of values, or each row of a table",
    "[OPTIONS] [CMD [ARG...]] [::: VALUE...]...",
    "  tpool sweep gzip ::: *.log\n"
    "  tpool sweep --resume lr --names lr,size train --lr {lr} --size {size} ::: .1 .01 ::: 32 64\n"
    "  tpool sweep --csv grid.csv --output '{name}.txt' train --lr {lr}\n"
    "  tpool sweep --csv samples.csv --after-each trim --cpus '{threads}' align {sample}\n",
    {batch_flags, resume_flags, sweep_flags, job_flags, json_flag},
    .job_options = NOT_FOR_BATCHES,
    .takes_command = true,
    .starts_daemon = true,
    .defers = is_fillable,
    .run = view_batch,
};
