/* The daemon's log: lines on standard error, with control characters escaped. For any thread. */
#pragma once

#include "base/util.h"

enum log_level {
    LEVEL_ERROR,
    LEVEL_WARNING,
    LEVEL_INFO,
    LEVEL_DEBUG,
};

extern const char *const log_level_names[];

void log_set_level(enum log_level level);
/* Makes this file standard error. At 1 MiB it is renamed to PATH.old, and begun again. Call before
 * any thread starts. */
int log_to_file(const char *path);
void log_at(enum log_level level, const char *format, ...) PRINTF(2, 3);
/* Logs each line of a report on its own, with no prefix that would hide a leading FILE:LINE. */
void log_report(enum log_level level, const char *report);

#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)
