#include "runner/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "wire/tty_modes.h"

/* The kernel drops what a line has past 4095 bytes. */
#define LINE_PIECE 4000

static void resize(const struct terminal *terminal, struct window window)
{
    ioctl(terminal->master, TIOCSWINSZ,
          &(struct winsize){.ws_row = window.rows, .ws_col = window.columns});
}

int terminal_open(struct terminal *terminal, const struct order *order)
{
    struct window window = order->header.window;
    struct termios modes;

    terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (terminal->master < 0 || unlockpt(terminal->master) < 0 ||
        tcgetattr(terminal->master, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    tty_modes_parse(order_text(order, TEXT_TTY_MODES), &modes);
    tcsetattr(terminal->master, TCSANOW, &modes);
    resize(terminal, window.rows ? window : (struct window){24, 80});
    return open(ptsname(terminal->master), O_RDWR | O_NOCTTY | O_CLOEXEC);
}

/*
 * When a session's leader exits, the kernel hangs up on the processes that are to linger. So the
 * tree's helper leads the session, until the job is over or the runner's death closes the terminal.
 */
static _Noreturn void lead_session(pid_t go_between)
{
    close_from(0);
    waitpid(go_between, NULL, 0);
    for (;;)
        pause();
}

/* The job is orphaned so that it falls to the runner. Ctrl-Z then cannot stop it for good, either.
 */
pid_t terminal_fork(struct process_tree *tree, int end)
{
    sigset_t others;
    pid_t pid = tree_fork_helper(tree);

    if (pid < 0 || (pid > 0 && read_all(tree->helper.socket, &pid, sizeof(pid)) < 0)) {
        errno = pid < 0 ? -pid : EAGAIN;
        return -1;
    }
    if (pid > 0)
        return pid;

    sigfillset(&others);
    sigdelset(&others, SIGHUP);
    sigprocmask(SIG_BLOCK, &others, NULL);
    setsid();
    ioctl(end, TIOCSCTTY, 0);
    if ((pid = fork()) != 0)
        lead_session(pid);
    pid_t go_between = getpid();
    if (fork() != 0)
        _exit(EXIT_SUCCESS);
    while (getppid() == go_between)
        usleep(100);
    pid = getpid();
    setpgid(pid, pid);
    tcsetpgrp(end, pid);
    write_all(STDIN_FILENO, &pid, sizeof(pid));
    return 0;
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
    buffer_add(&terminal->keys, keys->data, keys->size);
}

static bool is_plain(cc_t key, const struct termios *modes)
{
    return key == _POSIX_VDISABLE || (key != '\r' && !memchr(modes->c_cc, key, NCCS));
}

/*
 * A long line is handed over in pieces, each ended by the key for end of file. That adds nothing to
 * the input if it follows a plain key, since the line is then not empty.
 */
void terminal_flush(struct terminal *terminal)
{
    struct termios modes;
    const char *keys = terminal->keys.data;

    if (tcgetattr(terminal->master, &modes) < 0 || !(modes.c_lflag & ICANON) ||
        modes.c_cc[VEOF] == _POSIX_VDISABLE)
        terminal->line_size = 0;
    if (terminal->line_size >= LINE_PIECE && is_plain(terminal->last_key, &modes)) {
        if (write(terminal->master, &modes.c_cc[VEOF], 1) < 1)
            return;
        terminal->line_size = 0;
    }
    size_t room = terminal->line_size < LINE_PIECE ? LINE_PIECE - terminal->line_size : 1;
    ssize_t written = write(terminal->master, keys, MIN(terminal->keys.size, room));
    for (ssize_t i = 0; i < written; i++) {
        terminal->last_key = (cc_t)keys[i];
        terminal->line_size = keys[i] == '\n' ? 0 : terminal->line_size + 1;
    }
    buffer_drop(&terminal->keys, (size_t)MAX(written, 0));
}

void terminal_close(struct terminal *terminal)
{
    close_fd(&terminal->master);
    buffer_free(&terminal->keys);
    terminal->line_size = 0;
}
