/* NVIDIA's cards: which there are, and which of them a process may use. */
#pragma once

#include "base/buffer.h"

#define CARDS_MAX 64

struct card {
    char name[64]; /* for CUDA_VISIBLE_DEVICES: its index by PCI order, or as it was written */
    char uuid[64], model[96];
    int minor;                   /* of its device file, or -1 */
    int64_t memory, memory_used; /* 0 and -1 if they are not known */
    double busy;                 /* in percent, or NAN */
    bool is_exclusive;           /* one process at a time may compute on it */
    bool is_lost;                /* it does not answer, as when it has fallen off the bus */
};

struct cards {
    struct card items[CARDS_MAX];
    size_t count;
};

/* Adds one of which only the name is known. Gives NULL if there are too many. */
struct card *cards_add(struct cards *cards, const char *name);
/* By its index, or by the start of its UUID; or NULL. */
const struct card *cards_find(const struct cards *cards, const char *name);

/* Those in /proc whose files in /dev can be opened. `root` is where those two are. It may block. */
void cards_read_proc(struct cards *cards, const char *root);
/* Those that CUDA would show to a process with this CUDA_VISIBLE_DEVICES, which may be NULL. */
void cards_select_visible(struct cards *selected, const struct cards *all, const char *variable);
/* A card for each of the names, whether or not it is among all. */
void cards_select_named(struct cards *selected, const struct cards *all,
                        const struct buffer *names);
