/* Numbers, durations, sizes and signals as people write them. For any thread. */
#pragma once

#include "base/util.h"

/* The longest duration short of `never`: a hundred years. */
#define DURATION_MAX 3155760000.0

struct label {
    char text[32];
};

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *value);
/* `4` or `0.5`, and nothing below 0. */
int parse_number(const char *text, double *value);
/* `250ms`, `1h30m`, `1.5 h`, `48:00:00`, `2-00:00:00` or bare seconds. `never` is INFINITY. */
int parse_duration(const char *text, double *seconds);
/* `64K`, `1.5 GiB` or bare bytes, in powers of 1024. */
int parse_size(const char *text, int64_t *bytes);
/* No program fits in less, and Slurm reads a bare number as megabytes. */
#define BARE_MEMORY_MIN (4 * MIB)
/* For a bare number from 1 to below `least`: how to write each size that it may mean. Else NULL. */
char *size_doubt(const char *text, size_t least);
/* `TERM`, `sigterm` or `15`. */
int parse_signal(const char *text, int *number);
/* Such as "TERM", or NULL. */
const char *signal_name(int number);

/* These two parse back to the same value. */
struct label format_duration(double seconds);
struct label format_size(int64_t bytes);

/* These two round, to be read at a glance. */
struct label approximate_duration(double seconds);
struct label approximate_size(double bytes);
