/*
 * For a tree of <bsd/sys/tree.h> whose nodes mostly come in order, as jobs do. `last` names a
 * pointer to its greatest node, or NULL. A node that goes after that one needs no search.
 */
#pragma once

#include <bsd/sys/tree.h>

/* Gives what RB_INSERT() gives. */
#define TREE_INSERT(name, head, last, node, field, compare)                                        \
    __extension__({                                                                                \
        __typeof__(node) equal = NULL;                                                             \
        if ((last) && compare(node, last) > 0) {                                                   \
            RB_SET(node, last, field);                                                             \
            RB_RIGHT(last, field) = (node);                                                        \
            name##_RB_INSERT_COLOR(head, node);                                                    \
            (last) = (node);                                                                       \
        } else {                                                                                   \
            equal = RB_INSERT(name, head, node);                                                   \
            (last) = (last) ? (last) : (node);                                                     \
        }                                                                                          \
        equal;                                                                                     \
    })

#define TREE_REMOVE(name, head, last, node)                                                        \
    do {                                                                                           \
        (last) = (last) == (node) ? RB_PREV(name, head, node) : (last);                            \
        RB_REMOVE(name, head, node);                                                               \
    } while (0)
