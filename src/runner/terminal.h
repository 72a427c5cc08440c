/* A job's pseudo-terminal, and the keys that it has not read yet. */
#pragma once

#include "wire/order.h"

struct terminal {
    int master; /* or -1 */
    struct buffer keys;
};

/* Gives the job's end, or -1 and errno. */
int terminal_open(struct terminal *terminal, struct window window);
/* Carries out ORDER_TYPE. */
void terminal_type(struct terminal *terminal, const struct order *order);
/* Call when the master is writable. */
void terminal_flush(struct terminal *terminal);
void terminal_close(struct terminal *terminal);
