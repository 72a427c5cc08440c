/* Properties of Slurm's syntax, over inputs drawn from a fixed seed. */
#include <math.h>

#include "slurm/syntax/amounts.h"
#include "slurm/syntax/directives.h"
#include "slurm/syntax/filename.h"
#include "slurm/syntax/format.h"
#include "slurm/syntax/ranges.h"
#include "suite.h"

#define TRIALS 2000
/* Check notes each assertion that holds, which would take most of the time. */
#define CHECK(condition, input)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s, for: %s", #condition, input);                                        \
    } while (0)

static int draw(int count)
{
    return (int)(lrand48() % count);
}

static void draw_text(const char *alphabet, struct buffer *out)
{
    buffer_add(out, "", 0);
    for (int size = draw(12); size > 0; size--)
        buffer_add(out, alphabet + draw((int)strlen(alphabet)), 1);
}

START_TEST(each_form_of_a_time_limit_is_rounded_up_to_minutes_and_reads_back)
{
    static const int units[][4] = {{60},          {60, 1},           {3600, 60, 1},
                                   {86400, 3600}, {86400, 3600, 60}, {86400, 3600, 60, 1}};

    for (int trial = 0; trial < TRIALS; trial++) {
        const int *unit = units[draw(ARRAY_SIZE(units))];
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer written = {0};
        double meant = 0, seconds, again;
        for (int i = 0; i < 4 && unit[i]; i++) {
            int number = draw(100);
            buffer_printf(&text, "%s%0*d",
                          i == 0                 ? ""
                          : unit[i - 1] == 86400 ? "-"
                                                 : ":",
                          draw(3), number);
            meant += number * unit[i];
        }
        CHECK(time_limit_parse(text.data, &seconds) == 0, text.data);
        CHECK(meant ? seconds >= meant && seconds < meant + 60 && fmod(seconds, 60) == 0
                    : isinf(seconds),
              text.data);
        time_span_write(&written, seconds, draw(2));
        CHECK(time_limit_parse(written.data, &again) == 0 && again == seconds, written.data);
    }
    for (const char *const *bad = (const char *const[]){"", "1:", ":1", "1-:", "1:2:3:4", "1-2-3",
                                                        "1h", "1.5", "1:2-3", "999999999999", NULL};
         *bad; bad++)
        CHECK(time_limit_parse(*bad, &(double){0}) < 0, *bad);
}
END_TEST

START_TEST(a_time_reads_back_and_a_time_of_day_is_the_next)
{
    setenv("TZ", "UTC-2", true);
    for (int trial = 0; trial < TRIALS; trial++) {
        time_t now = 1700000000 + draw(300000000);
        int hour = draw(24), minute = draw(60);
        AUTO_BUFFER struct buffer text = {0};
        AUTO_FREE char *clock =
            draw(2) ? xasprintf("%02d:%02d", hour, minute)
                    : xasprintf("%d:%02d%s", (hour + 11) % 12 + 1, minute, hour < 12 ? "am" : "PM");
        AUTO_FREE char *offset = xasprintf("now+%dhour", hour);
        double moment;
        time_write(&text, (double)now);
        CHECK(time_parse(text.data, 0, false, &moment) == 0 && moment == now, text.data);
        CHECK(time_parse(clock, now, false, &moment) == 0 && moment >= now && moment < now + 86400,
              clock);
        CHECK(((time_t)moment + 7200) % 86400 == hour * 3600 + minute * 60, clock);
        CHECK(time_parse(offset, now, false, &moment) == 0 && moment == now + hour * 3600L, offset);
    }
    for (const char *const *bad = (const char *const[]){"", "2027-02-30", "25:00", "now+",
                                                        "now+1year", "nowadays", NULL};
         *bad; bad++)
        CHECK(time_parse(*bad, 1800000000, false, &(double){0}) < 0, *bad);
}
END_TEST

START_TEST(a_size_reads_back_in_any_spelling)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        int unit = draw(3);
        int64_t number = draw(5000), megabytes;
        AUTO_FREE char *text = xasprintf("%d%c%.*s", (int)number, "MGTmgt"[unit + 3 * draw(2)],
                                         draw(2), draw(2) ? "b" : "B");
        AUTO_BUFFER struct buffer written = {0};
        CHECK(megabytes_parse(text, &megabytes) == 0 && megabytes == number << 10 * unit, text);
        megabytes_write(&written, megabytes);
        CHECK(megabytes_parse(written.data, &number) == 0 && number == megabytes, written.data);
    }
}
END_TEST

START_TEST(an_array_has_each_index_that_it_names_once_and_reads_back)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer written = {0};
        AUTO_INDEXES struct indexes array = {0};
        AUTO_INDEXES struct indexes again = {0};
        bool named[100] = {false};
        size_t count = 0;
        int64_t id, limit = draw(3);
        for (int ranges = 1 + draw(4); ranges > 0; ranges--) {
            int first = draw(50), last = first + draw(2) * draw(50), step = 1 + draw(2) * draw(5);
            buffer_printf(&text, "%s%d", text.size ? "," : "", first);
            if (last > first)
                buffer_printf(&text, "-%d:%d", last, step);
            for (int index = first; index <= last; index += step)
                count += !named[index], named[index] = true;
        }
        if (limit)
            buffer_printf(&text, "%%%d", (int)limit);
        CHECK(indexes_parse(text.data, &array) == 0 && array.count == count && array.limit == limit,
              text.data);
        for (int index = 0; index < 100; index++)
            CHECK(indexes_have(&array, index) == named[index], text.data);
        buffer_add_text(&written, "37_[");
        indexes_write(&written, &array);
        buffer_add_text(&written, "]");
        CHECK(job_id_parse(written.data, &id, &again) == 0 && id == 37 && again.count == count &&
                  again.limit == limit &&
                  memcmp(again.items, array.items, count * sizeof(int64_t)) == 0,
              written.data);
    }
}
END_TEST

START_TEST(a_directive_gives_its_value_however_it_is_spelt)
{
    static const struct slurm_option options[] = {
        WORKS("job-name", 'J', ONE_VALUE, ""), WORKS("hold", 'H', NO_VALUE, ""), {0}};
    static const char *const spellings[] = {
        "--job-name=", "--job-name ", "--job=", "--j\t", "-J ", "-HJ "};

    for (int trial = 0; trial < TRIALS; trial++) {
        AUTO_BUFFER struct buffer name = {0};
        AUTO_BUFFER struct buffer script = {0};
        AUTO_JSON json_t *values = json_object();
        AUTO_FREE char *why = NULL;
        const char *quote = draw(2) ? "'" : "\"";
        draw_text("a -#'\"\\$=\xff", &name);
        buffer_printf(&script, "#!/bin/sh\n\n # x\n#SBATCH -J early\n#SBATCH %s%s",
                      spellings[draw(ARRAY_SIZE(spellings))], quote);
        for (const char *at = name.data; *at; at++)
            buffer_printf(&script, "%s%c", *at == '\\' || *at == *quote ? "\\" : "", *at);
        buffer_printf(&script, "%s%s\n##SBATCH -J off\ntrue\n#SBATCH -J late", quote,
                      draw(2) ? " # it's -J no" : "");
        CHECK(directives_parse(&(struct option_lists){{options}}, &script, values, &why) == 0,
              script.data);
        CHECK(strcmp(option_get(values, "job-name"), name.data) == 0, script.data);
    }
}
END_TEST

START_TEST(a_name_in_a_file_name_is_never_a_pattern)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        AUTO_BUFFER struct buffer name = {0};
        AUTO_BUFFER struct buffer path = {0};
        AUTO_BUFFER struct buffer filled = {0};
        draw_text("%jxa3", &name);
        CHECK(filename_expand("%x", &(struct filename_facts){.name = name.data, .for_daemon = true},
                              &path),
              name.data);
        filename_expand(path.data, &(struct filename_facts){.id = 7, .name = "again"}, &filled);
        CHECK(strcmp(filled.data, name.data) == 0, name.data);
    }
}
END_TEST

struct row {
    const char *text;
    double number;
};

static double write_cell(const struct row *row, const char *argument, struct buffer *out)
{
    buffer_add_text(out, row->text);
    return argument ? row->number : NAN;
}

static const struct column columns[] = {{'t', 10, "Text", "TEXT", write_cell, NULL, NULL},
                                        {'n', 10, "Number", "NUMBER", write_cell, "", NULL},
                                        {0}};

START_TEST(a_cell_is_as_wide_as_each_syntax_says)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        int width = 1 + draw(12);
        bool right = draw(2);
        enum format_syntax syntax = (enum format_syntax)draw(3);
        AUTO_FREE char *spec =
            syntax == FORMAT_LETTERS ? xasprintf("%%%s%dt ", right ? "." : "", width)
            : syntax == FORMAT_NAMES ? xasprintf("text:%s%d ", right ? "." : "", width)
                                     : xasprintf("TEX%%%s%d", right ? "" : "-", width);
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer line = {0};
        AUTO_FORMAT struct format format = {0};
        AUTO_FREE char *why = NULL;
        draw_text("abc%", &text);
        AUTO_FREE char *wanted = xasprintf("%*.*s \n", right ? width : -width, width, text.data);
        if (syntax == FORMAT_ACCOUNTING && text.size > (size_t)width)
            wanted[width - 1] = '+';
        CHECK(format_parse(&format, columns, syntax, spec, &why) == 0, spec);
        format_write(&format, &(struct row){text.data, 0}, &line);
        CHECK(strcmp(line.data, wanted) == 0, spec);
    }
}
END_TEST

START_TEST(keys_sort_as_their_rows_do)
{
    AUTO_FORMAT struct format order = {0};
    AUTO_FREE char *why = NULL;

    ck_assert_int_eq(format_parse(&order, columns, FORMAT_ORDER, "-t,n", &why), 0);
    for (int trial = 0; trial < TRIALS; trial++) {
        struct row rows[2];
        struct buffer keys[2] = {{0}};
        for (int i = 0; i < 2; i++) {
            rows[i] = (struct row){&"aab"[draw(4)], (draw(2000) - 1000) / 8.0};
            format_write_key(&order, &rows[i], &keys[i]);
        }
        int by_text = strcmp(rows[1].text, rows[0].text),
            found = memcmp(keys[0].data, keys[1].data, MIN(keys[0].size, keys[1].size));
        CHECK(COMPARE(found, 0) ==
                  (by_text ? COMPARE(by_text, 0) : COMPARE(rows[0].number, rows[1].number)),
              rows[0].text);
        buffer_free(&keys[0]);
        buffer_free(&keys[1]);
    }
}
END_TEST

SUITE(each_form_of_a_time_limit_is_rounded_up_to_minutes_and_reads_back,
      a_time_reads_back_and_a_time_of_day_is_the_next, a_size_reads_back_in_any_spelling,
      an_array_has_each_index_that_it_names_once_and_reads_back,
      a_directive_gives_its_value_however_it_is_spelt, a_name_in_a_file_name_is_never_a_pattern,
      a_cell_is_as_wide_as_each_syntax_says, keys_sort_as_their_rows_do)
