/* What tells the jobs of a batch apart. The store holds both kinds, so neither can change. */
#pragma once

#include "base/json.h"
#include "wire/spec.h"

/* A number that differs for jobs whose fields IN_DIGEST do. For the thread that owns the spec. */
double digest_of(const struct spec *spec);

/* The name of the item that has these values, which are strings. A line that comes again has a
 * newline and its count after that. */
FRESH char *item_name(const struct buffer *values);
/* The same for the cells of the columns that are named. */
FRESH char *item_name_of_row(const json_t *columns, const json_t *names);

/* The same for what shapes a job's own handler. Each call of a batch gets new ones, which have its
 * new code. */
double digest_of_handler(const struct spec *spec, int64_t call);
