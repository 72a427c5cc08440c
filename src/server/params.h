/* What the members of a request may be. */
#pragma once

#include "base/json.h"

#define TEXT_BYTES_MAX 1024

/* Each gives NULL if the value will do, and else what it must be. */
typedef const char *check_fn(const json_t *value);

check_fn check_id, check_ids, check_count, check_seconds, check_bool, check_text, check_states,
    check_stream, check_order, check_signal, check_settings;

/* A bit for each state that a valid value names. */
unsigned states_of(const json_t *value);
/* The signal that the value names, or 0. */
int signal_of(const json_t *value);

/* In the order of enum search_order. Ends with NULL. */
extern const char *const order_names[];
