/* Each fuzzer defines this. libFuzzer calls it, or else replay.c does for each file of a corpus. */
#pragma once

#include <assert.h>

#include "base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
