#include "base/given.h"

#include <inttypes.h>
#include <string.h>

char *given_mark(const char *variable)
{
    return xasprintf(GIVEN_MARK "%.*s=%016" PRIx64 ":", (int)strcspn(variable, "="), variable,
                     hash_bytes(variable, strlen(variable)));
}
