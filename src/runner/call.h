/* A job that is a payload: one line to the warm handler, and one line back. */
#pragma once

#include "runner/handler.h"

void call_run(struct handler *handler, const struct order *order);
