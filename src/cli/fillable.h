/* The job options in which a batch fills in placeholders. */
#pragma once

#include "wire/fields.h"

enum fill fill_of(const struct flag *flag);
bool is_fillable(const struct flag *flag);
