#include "wire/refusal.h"

#include <inttypes.h>

const char *const error_names[] = {
    "",         "bad_request",    "too_large",   "not_found",
    "denied",   "queue_full",     "caller_runs", "quota",
    "storage",  "timeout",        "wrong_state", "bad_config",
    "stopping", "not_foreground",
};

bool refuse(struct refusal *refusal, enum error error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = xvasprintf(format, arguments);
    va_end(arguments);
    free(refusal->message);
    *refusal = (struct refusal){.error = error, .message = message};
    return false;
}

bool refuse_for_storage(struct refusal *refusal, const char *failure)
{
    return refuse(refusal, ERROR_STORAGE, "the store failed: %s", failure);
}

bool refuse_as_unstored(struct refusal *refusal, const char *failure)
{
    return refuse(refusal, ERROR_STORAGE,
                  "done, but it cannot be stored yet and a restart would undo it: %s", failure);
}

bool refuse_unknown_job(struct refusal *refusal, int64_t id)
{
    refuse(refusal, ERROR_NOT_FOUND, "there is no job %" PRId64, id);
    refusal->unknown_job = id;
    return false;
}

bool refuse_unknown_pool(struct refusal *refusal, const char *name)
{
    return refuse(refusal, ERROR_NOT_FOUND, "there is no pool \"%s\"", name);
}

void refusal_clear(struct refusal *refusal)
{
    free(refusal->message);
    *refusal = (struct refusal){0};
}
