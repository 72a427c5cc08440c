/* Whatever the line, a refusal is itself one line of valid JSON. */
#include "fuzz.h"
#include "server/fields.h"
#include "server/ops.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct connection connection = {.caller.admin = true};
    AUTO_JSON json_t *json = NULL;
    struct request request = {.connection = &connection};
    struct spec spec = {0};
    AUTO_FREE char *why = NULL;

    json_count_values((const char *)data, size);
    if (json_parse((const char *)data, size, &json, &why) < 0)
        refuse(&request.refusal, ERROR_BAD_REQUEST, "%s", why);
    request.json = json;
    if (json && op_identify(&request) && (request.op->flags & OP_JOB_FIELDS))
        spec_read(&spec, json, &request.refusal);

    if (request.refusal.error) {
        AUTO_BUFFER struct buffer line = {0};
        refusal_print(&line, &request.refusal, json_object_get(json, "tag"));
        AUTO_JSON json_t *reply = json_loads(line.data, JSON_ALLOW_NUL, NULL);
        assert(reply && strchr(line.data, '\n') == line.data + line.size - 1);
    }
    refusal_clear(&request.refusal);
    spec_free(&spec);
    return 0;
}
