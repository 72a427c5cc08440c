#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/buffer.h"

#define BAR_WIDTH 24

void progress_draw(struct progress_bar *bar, int64_t done, int64_t total, const char *note)
{
    AUTO_BUFFER struct buffer line = {0};
    struct winsize window = {0};

    buffer_add_text(&line, "[");
    for (int64_t i = 0; i < BAR_WIDTH; i++)
        buffer_add_text(&line, total > 0 && (i + 1) * total <= done * BAR_WIDTH ? "#" : "-");
    buffer_printf(&line, "] %" PRId64 "/%" PRId64 "%s", done, total, note);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line.data);
    bar->drawn = true;
}

void progress_erase(struct progress_bar *bar)
{
    if (bar->drawn)
        fputs("\r\033[K", stderr);
    bar->drawn = false;
}
