/* Why a request is turned down: one of the protocol's codes, and words for people. */
#pragma once

#include "base/util.h"

enum error {
    ERROR_NONE,
    ERROR_BAD_REQUEST,
    ERROR_TOO_LARGE,
    ERROR_NOT_FOUND,
    ERROR_DENIED,
    ERROR_QUEUE_FULL,
    ERROR_CALLER_RUNS,
    ERROR_QUOTA,
    ERROR_STORAGE,
    ERROR_TIMEOUT,
    ERROR_WRONG_STATE,
    ERROR_BAD_CONFIG,
    ERROR_STOPPING,
    ERROR_NOT_FOREGROUND,
};

extern const char *const error_names[];

struct refusal {
    enum error error;
    char *message;
    int64_t unknown_job; /* or 0 */
};

#define AUTO_REFUSAL __attribute__((cleanup(refusal_clear)))

/* Always gives false: `return refuse(...)`. */
bool refuse(struct refusal *refusal, enum error error, const char *format, ...) PRINTF(3, 4);
bool refuse_for_storage(struct refusal *refusal, const char *failure);
/* For a change that has been made in memory. */
bool refuse_as_unstored(struct refusal *refusal, const char *failure);
bool refuse_unknown_job(struct refusal *refusal, int64_t id);
bool refuse_unknown_pool(struct refusal *refusal, const char *name);
void refusal_clear(struct refusal *refusal);
