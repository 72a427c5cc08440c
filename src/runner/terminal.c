#include "runner/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* More keys than this are dropped while the job does not read, as a real terminal drops them. */
#define UNREAD_KEYS_MAX (16 * MIB)

static void resize(const struct terminal *terminal, struct window window)
{
    ioctl(terminal->master, TIOCSWINSZ,
          &(struct winsize){.ws_row = window.rows, .ws_col = window.columns});
}

int terminal_open(struct terminal *terminal, struct window window)
{
    struct termios modes;

    terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (terminal->master < 0 || unlockpt(terminal->master) < 0 ||
        tcgetattr(terminal->master, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    tcsetattr(terminal->master, TCSANOW, &modes);
    resize(terminal, window.rows ? window : (struct window){24, 80});
    return ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

/* A viewer that has just come needs the screen drawn again, even if the size is the same. */
void terminal_type(struct terminal *terminal, const struct order *order)
{
    const struct buffer *keys = &order->parts[PART_INPUT];

    if (terminal->master < 0)
        return;
    if (order->header.window.rows) {
        pid_t foreground = tcgetpgrp(terminal->master);
        resize(terminal, order->header.window);
        if (foreground > 0)
            killpg(foreground, SIGWINCH);
    }
    if (terminal->keys.size < UNREAD_KEYS_MAX)
        buffer_add(&terminal->keys, keys->data, keys->size);
}

void terminal_flush(struct terminal *terminal)
{
    ssize_t written = write(terminal->master, terminal->keys.data, terminal->keys.size);
    buffer_drop(&terminal->keys, (size_t)MAX(written, 0));
}

void terminal_close(struct terminal *terminal)
{
    close_fd(&terminal->master);
    buffer_free(&terminal->keys);
}
