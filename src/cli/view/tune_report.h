/* The findings of `tpool tune`, for people. */
#pragma once

#include "base/json.h"

void tune_report_print(const json_t *report);
