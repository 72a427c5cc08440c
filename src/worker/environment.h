/* The environment with which a job or a handler starts. For a worker's thread. */
#pragma once

#include "wire/spec.h"
#include "worker/compose.h"

/* Adds the variables as strings. */
bool environment_compose(const struct composer *composer, const struct spec *job,
                         const json_t *holding, struct buffer *env);
