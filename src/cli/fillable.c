#include "cli/fillable.h"

enum fill fill_of(const struct flag *flag)
{
    if (flag->type == &value_paths)
        return FILL_FILE;
    return flag->field ? job_fields[field_find(flag->field)].fill : FILL_NONE;
}

bool is_fillable(const struct flag *flag)
{
    return fill_of(flag) != FILL_NONE;
}
