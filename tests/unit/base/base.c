#include <math.h>
#include <unistd.h>

#include "base/json.h"
#include "base/moment.h"
#include "base/shell.h"
#include "base/text.h"
#include "base/units.h"
#include "suite.h"
#include "wire/journal.h"

START_TEST(durations)
{
    static const struct {
        const char *text;
        double seconds;
    } good[] = {{"250ms", 0.25}, {"1h30m", 5400}, {"1.5 h", 5400},
                {"7D", 604800},  {"90", 90},      {"Never", INFINITY}};
    static const char *const bad[] = {"",  "-1",    "1h30",      "1,5s",     "1e3",
                                      "s", "1.2.3", "5 parsecs", "99999999d"};
    double seconds;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        ck_assert_int_eq(parse_duration(good[i].text, &seconds), 0);
        ck_assert(seconds == good[i].seconds);
        ck_assert_int_eq(parse_duration(format_duration(seconds).text, &seconds), 0);
        ck_assert(seconds == good[i].seconds);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        ck_assert_int_lt(parse_duration(bad[i], &seconds), 0);
}
END_TEST

START_TEST(sizes)
{
    int64_t bytes;
    ck_assert_int_eq(parse_size("1.5 GiB", &bytes), 0);
    ck_assert_str_eq(format_size(bytes).text, "1536M");
    ck_assert_int_lt(parse_size("1.5", &bytes), 0);
    ck_assert_int_lt(parse_size("10X", &bytes), 0);
}
END_TEST

START_TEST(text)
{
    AUTO_FREE char *escaped = text_escaped("é\033\n\xff\xc2\x9b");
    ck_assert_str_eq(escaped, "é\\x1b\\n\\xff\\xc2\\x9b");
    ck_assert_uint_eq(text_whole_characters("a\xe2\x82", 3), 1);
    ck_assert_uint_eq(text_whole_characters("a\xe2\x82\xac", 4), 4);
}
END_TEST

START_TEST(json_counts_and_reprints)
{
    const char line[] = "{\"a,\\\"[\":[0.1,{},[]],\"b\":1e100}";
    AUTO_JSON json_t *value = NULL;
    AUTO_FREE char *why = NULL;
    AUTO_BUFFER struct buffer printed = {0};
    ck_assert_uint_eq(json_count_values(line, strlen(line)), 6);
    ck_assert_int_eq(json_parse(line, strlen(line), &value, &why), 0);
    json_print(&printed, value);
    ck_assert_str_eq(printed.data, line);
}
END_TEST

START_TEST(a_journal_keeps_the_last_word_on_each_attempt)
{
    AUTO_CLOSE int fd = memfd_holding("", 0);
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    ck_assert_int_eq(journal_format(fd), 0);
    for (uint64_t n = 1; n <= 100; n++) {
        journal_write(fd, &(struct note){.kind = NOTE_STARTED, .sequence = n});
        if (n < 100)
            journal_write(fd, &(struct note){.kind = NOTE_FINISHED, .sequence = n});
    }
    ck_assert_int_eq(journal_read(fd, journal), 0);
    ck_assert(!journal->damaged && journal->count == JOURNAL_SLOTS + 1);
    ck_assert(journal_latest(journal)->kind == NOTE_STARTED &&
              journal_latest(journal)->sequence == 100);

    /* Slot 0 holds attempt 64. With its result damaged, only its start is known. */
    ck_assert_int_eq(pwrite(fd, "x", 1, sizeof(struct note) + 100), 1);
    journal_read(fd, journal);
    ck_assert(journal->damaged && journal->notes[0].kind == NOTE_STARTED &&
              journal->notes[0].sequence == 64);
}
END_TEST

START_TEST(moments)
{
    /* It is Sunday 1 July 2035, 12:00 summer time. */
    const time_t now = 2066896800;
    static const struct {
        const char *text;
        int hours;
    } good[] = {
        {"2035-07-01T12:00", 0},
        {"6pm", 6},
        {"12am", 12},
        {"11:00", 23},
        {"tomorrow noon", 24},
        {"tomorrow", 12},
        {"Friday 8:00", 116},
        {"2035-07-01T12:00:00Z", 2},
        {"2035-07-01T12:00-05:00", 7},
    };
    static const char *const bad[][2] = {
        {"2035-03-25 02:30", "summer time"}, {"27-07-01", "year"}, {"2037-02-29", "no day"}};
    AUTO_FREE char *why = NULL;
    double moment;

    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        ck_assert_msg(parse_moment(good[i].text, now, &moment, &why) == 0, "%s", good[i].text);
        ck_assert_msg(moment == (double)now + 3600.0 * good[i].hours, "%s", good[i].text);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        ck_assert_msg(parse_moment(bad[i][0], now, &moment, &why) < 0 && strstr(why, bad[i][1]),
                      "%s", bad[i][0]);
    ck_assert_int_lt(parse_moment("01/02/2035", now, &moment, &why), 0);
    ck_assert((parse_moment("2040-07-01", now, &moment, &why) == 0) == (sizeof(time_t) > 4));
}
END_TEST

START_TEST(exec_is_added_only_where_it_changes_nothing_else)
{
    static const char *const changed[][2] = {
        {"a 'b; c' 2>&1", "exec a 'b; c' 2>&1"},
        {"cd x && A=1 ./b ${c}\n", "cd x && A=1 exec ./b ${c}\n"},
        {"a | b; c", "a | b; exec c"},
    };
    static const char *const kept[] = {"a | b",
                                       "a & b",
                                       "a &",
                                       "trap x EXIT; a",
                                       "echo a",
                                       "$a",
                                       "a # ; b",
                                       "f() { a; }; f",
                                       "if a; then b; fi",
                                       "cat <<E\na\nE",
                                       "a; ! b",
                                       "exec a",
                                       "",
                                       "A=1",
                                       "a $(b; c)",
                                       "a &> b"};

    for (size_t i = 0; i < ARRAY_SIZE(changed) + ARRAY_SIZE(kept); i++) {
        AUTO_BUFFER struct buffer out = {0};
        bool changes = i < ARRAY_SIZE(changed);
        shell_exec_last(&out, changes ? changed[i][0] : kept[i - ARRAY_SIZE(changed)]);
        ck_assert_str_eq(out.data, changes ? changed[i][1] : kept[i - ARRAY_SIZE(changed)]);
    }
}
END_TEST

SUITE(moments, exec_is_added_only_where_it_changes_nothing_else, durations, sizes, text,
      json_counts_and_reprints, a_journal_keeps_the_last_word_on_each_attempt)
