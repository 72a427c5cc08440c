#include "cli/fillable.h"

static const enum fill fills[FIELD_COUNT] = {
    [FIELD_NAME] = FILL_TITLE,          [FIELD_LABELS] = FILL_TITLE,
    [FIELD_SET_ENV] = FILL_VARIABLE,    [FIELD_CWD] = FILL_DIRECTORY,
    [FIELD_STDOUT_PATH] = FILL_PATTERN, [FIELD_STDERR_PATH] = FILL_PATTERN,
    [FIELD_TIMEOUT] = FILL_AMOUNT,      [FIELD_CPUS] = FILL_AMOUNT,
    [FIELD_MEMORY] = FILL_AMOUNT,       [FIELD_GPUS] = FILL_AMOUNT,
    [FIELD_GPU_MEMORY] = FILL_AMOUNT,   [FIELD_USES] = FILL_AMOUNT,
};

enum fill fill_of(const struct flag *flag)
{
    if (flag->type == &value_paths)
        return FILL_FILE;
    return flag->field ? fills[field_find(flag->field)] : FILL_NONE;
}

bool is_fillable(const struct flag *flag)
{
    return fill_of(flag) != FILL_NONE;
}
