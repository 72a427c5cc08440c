#include "suite.h"
#include "wire/spec.h"

static bool read_spec(struct spec *spec, const char *text)
{
    AUTO_JSON json_t *request = json_loads(text, JSON_ALLOW_NUL, NULL);
    __attribute__((cleanup(refusal_clear))) struct refusal refusal = {0};
    return spec_read(spec, request, &refusal);
}

START_TEST(own_fields_and_own_work_beat_the_defaults)
{
    struct spec defaults = {0}, spec = {0};
    ck_assert(read_spec(&defaults, "{\"argv\":[\"a\"],\"priority\":3,\"name\":\"d\",\"at\":5}"));
    ck_assert(read_spec(&spec, "{\"payload\":null,\"priority\":0,\"name\":null,\"delay\":1}"));
    spec_inherit(&spec, &defaults);
    spec_free(&defaults);
    ck_assert(!spec_has(&spec, FIELD_ARGV) && !spec_has(&spec, FIELD_AT));
    ck_assert_str_eq(spec_text(&spec, FIELD_PAYLOAD), "null");
    ck_assert_str_eq(spec_text(&spec, FIELD_NAME), "d");
    ck_assert_double_eq(spec_number(&spec, FIELD_PRIORITY), 0);
    spec_free(&spec);
}
END_TEST

START_TEST(an_environment_is_stored_as_strings)
{
    struct spec spec = {0};
    ck_assert(read_spec(&spec, "{\"env\":{\"A\":\"\",\"B\":{\"base64\":\"/w==\"}}}"));
    ck_assert_mem_eq(spec_text(&spec, FIELD_ENV), "A=\0B=\xff", 7);
    ck_assert(!read_spec(&spec, "{\"env\":{\"A\":{\"base64\":\"AA==\"}}}"));
    spec_free(&spec);
}
END_TEST

SUITE(own_fields_and_own_work_beat_the_defaults, an_environment_is_stored_as_strings)
