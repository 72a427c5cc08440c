/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    bool on_terminal;
    bool drawn;
};

/* `note` follows the counts. */
void progress_draw(struct progress_bar *bar, int64_t done, int64_t total, const char *note);
/* Call before anything else is printed. */
void progress_erase(struct progress_bar *bar);
