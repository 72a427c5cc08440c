#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

const char *const log_level_names[] = {"error", "warning", "info", "debug", NULL};

/* A process has one standard error, and so one threshold for it. */
static _Atomic enum log_level threshold = LEVEL_INFO;

static const char *file_path;

int log_to_file(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (!file_path)
        file_path = xstrdup(path);
    return fd < 0 || dup2(fd, STDERR_FILENO) < 0 ? -errno : 0;
}

static void rotate(void)
{
    struct stat file;
    if (!file_path || stat(file_path, &file) < 0 || file.st_size < (off_t)MIB)
        return;
    AUTO_FREE char *old = xasprintf("%s.old", file_path);
    if (rename(file_path, old) == 0)
        log_to_file(file_path);
}

/* The journal and a terminal need no time. */
static void add_time(struct buffer *line)
{
    char text[32];
    struct tm local;
    if (file_path && localtime_r(&(time_t){time(NULL)}, &local) &&
        strftime(text, sizeof(text), "%F %T ", &local))
        buffer_add_text(line, text);
}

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
    rotate();
    add_time(&line);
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
