#include "base/log.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};

/* A process has one standard error, and so one threshold for it. */
static _Atomic enum log_level threshold = LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

/* Children inherit the variable, so systemd.exec(5) has it compared with the stream itself. */
static bool under_journal(void)
{
    const char *expected = getenv("JOURNAL_STREAM");
    struct stat stream;
    if (!expected || fstat(STDERR_FILENO, &stream) < 0)
        return false;
    AUTO_FREE char *found =
        xasprintf("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return strcmp(expected, found) == 0;
}

static void emit(enum log_level level, const char *prefix, const char *text, size_t size)
{
    static const char *const priorities[] = {"<3>", "<4>", "<6>", "<7>"};
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_text(&line, under_journal() ? priorities[level] : prefix);
    text_escape(&line, text, size);
    buffer_add_text(&line, "\n");
    write_all(STDERR_FILENO, line.data, line.size);
}

void log_at(enum log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    emit(level, "tpoold: ", text, strlen(text));
}

void log_report(enum log_level level, const char *report)
{
    while (*report && level <= threshold) {
        size_t size = strcspn(report, "\n");
        emit(level, "", report, size);
        report += size + (report[size] == '\n');
    }
}
