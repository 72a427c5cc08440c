/* tpool top. ncurses restores the terminal on SIGINT and SIGTERM, and reports a resize as a key. */
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/record.h"
#include "cli/view/table.h"
#include "cli/views.h"

#define SAMPLES_MAX 512
/* Rates are averaged over so many samples. */
#define RATE_SAMPLES 10
#define LABEL_WIDTH 18

struct top {
    struct client client;
    json_t *samples; /* for each pool's name, its entries from `status`, each with an "at" */
    json_t *status;
    json_t *running, *queued;
    bool unicode;
    int row;
};

static bool shows_all(const struct top *top)
{
    return strcmp(json_get_text(top->status, "show_jobs"), "all") == 0;
}

/* Draws as much of the text as fits the next row. */
static void PRINTF(3, 4) draw(struct top *top, attr_t look, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);

    size_t size = 0;
    for (int width = 0; text[size];) {
        wchar_t c = L'?';
        size_t length = mbrtowc(&c, text + size, MB_CUR_MAX, &(mbstate_t){0});
        if (length > MB_CUR_MAX)
            text[size] = '?';
        width += MAX(wcwidth(c), 0);
        if (width > COLS)
            break;
        size += length > MB_CUR_MAX ? 1 : length;
    }
    attrset((int)look);
    if (top->row < LINES)
        mvaddnstr(top->row++, 0, text, (int)size);
}

static void draw_chart(struct top *top, const json_t *samples, const char *key, double scale,
                       int colour)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {" ", "_", ".", ":", "-", "=", "+", "*", "#"};
    size_t count = json_array_size(samples);
    size_t first = count - MIN(count, (size_t)MAX(COLS - LABEL_WIDTH, 0));
    AUTO_BUFFER struct buffer chart = {0};

    for (size_t i = first; i < count; i++)
        scale = fmax(scale, json_get_number(json_array_get(samples, i), key));
    for (size_t i = first; i < count; i++) {
        size_t level = (size_t)ceil(8 * json_get_number(json_array_get(samples, i), key) / scale);
        buffer_add_text(&chart, (top->unicode ? blocks : plain)[level]);
    }
    draw(top, COLOR_PAIR(colour), "  %-7s %7" PRId64 " %s", key,
         json_get_integer(json_array_get(samples, count - 1), key), buffer_text(&chart));
}

static double recent_growth(const json_t *samples, const char *key)
{
    size_t last = json_array_size(samples) - 1;
    return fmax(0,
                json_get_number(json_array_get(samples, last), key) -
                    json_get_number(json_array_get(samples, last - MIN(last, RATE_SAMPLES)), key));
}

static void draw_pool(struct top *top, const json_t *pool)
{
    const json_t *samples = json_get(top->samples, json_get_text(pool, "name"));
    double started = recent_growth(samples, "started");
    double max = json_get_number(pool, "max");

    draw(top, A_BOLD, "%s  %s %" PRId64 "-%.0f, %s  %.1f jobs/s  wait %s%s%s",
         json_get_text(pool, "name"), json_get_text(pool, "policy"), json_get_integer(pool, "min"),
         max, pool_condition(pool),
         recent_growth(samples, "finished") / fmax(recent_growth(samples, "at"), 1e-3),
         started > 0 ? approximate_duration(recent_growth(samples, "waited") / started).text : "-",
         json_get(pool, "target") ? "  limited by " : "", json_get_text(pool, "limited_by"));
    /* An adaptive pool is usually far below its max. */
    for (size_t i = 0; json_get(pool, "target") && i < json_array_size(samples); i++)
        max = fmax(i ? max : 1, fmax(json_get_number(json_array_get(samples, i), "target"),
                                     json_get_number(json_array_get(samples, i), "workers")));
    if (json_get(pool, "target"))
        draw_chart(top, samples, "target", max, COLOR_MAGENTA);
    draw_chart(top, samples, "workers", max, COLOR_BLUE);
    draw_chart(top, samples, "busy", max, COLOR_GREEN);
    draw_chart(top, samples, "queued", 1, COLOR_YELLOW);
    top->row++;
}

/* `cells` are the user, the GPUs, and the rest of the row. */
static void draw_row(struct top *top, attr_t look, const char *const cells[3])
{
    bool has_users = shows_all(top), has_gpus = false;
    const char *first = NULL;
    size_t i;
    json_t *job;

    json_array_foreach(json_get(top->running, "jobs"), i, job) {
        first = first ? first : json_get_text(job, "user");
        has_users = has_users || strcmp(first, json_get_text(job, "user")) != 0;
        has_gpus = has_gpus || json_array_size(json_get(job, "devices")) > 0;
    }
    AUTO_FREE char *user = text_escaped(cells[0]);
    AUTO_FREE char *gpus = text_escaped(cells[1]);
    draw(top, look, "%-*.*s%-*.*s%-*s", has_users * 11, has_users * 10, user, has_gpus * 19,
         has_gpus * 18, gpus, look == A_REVERSE ? COLS : 0, cells[2]);
}

static void draw_running(struct top *top, const json_t *job)
{
    AUTO_FREE char *time = record_run_time(job);
    AUTO_FREE char *title = record_title(job);
    AUTO_FREE char *progress = format_progress(json_get(job, "progress"));
    AUTO_FREE char *shown = text_escaped(progress);
    if (*shown)
        explain(&title, 0, "[%s] %s", shown, title);
    AUTO_FREE char *pid = format_list(json_get(job, "pid"));
    AUTO_FREE char *gpus = format_list(json_get(job, "devices"));
    if (json_get(job, "gpu_busy"))
        explain(&gpus, 0, "%s %.0f%%", gpus, json_get_number(job, "gpu_busy"));
    if (json_get(job, "gpu_memory_used"))
        explain(&gpus, 0, "%s %s", gpus,
                approximate_size(json_get_number(job, "gpu_memory_used")).text);
    AUTO_FREE char *rest = xasprintf(
        "%8" PRId64 " %-10.10s %7s %7s %7s %7s  %s%s", json_get_integer(job, "id"),
        json_get_text(job, "pool"), pid, time,
        json_get(job, "cpu_time") ? approximate_duration(json_get_number(job, "cpu_time")).text
                                  : "",
        json_get(job, "memory_used") ? approximate_size(json_get_number(job, "memory_used")).text
                                     : "",
        json_get_bool(job, "frozen") ? "(frozen) " : "", title);

    draw_row(top, A_NORMAL, (const char *const[]){json_get_text(job, "user"), gpus, rest});
}

static void draw_queued(struct top *top, const json_t *job)
{
    AUTO_FREE char *needs = record_needs(job);
    AUTO_FREE char *reason = text_escaped(json_get_text(job, "reason"));
    AUTO_FREE char *rest =
        xasprintf("%8" PRId64 " %-10.10s %s%s%s%s", json_get_integer(job, "id"),
                  json_get_text(job, "pool"), json_get_bool(job, "expedited") ? "(expedited) " : "",
                  needs, *needs && *reason ? ": " : "", reason);

    draw_row(top, A_NORMAL, (const char *const[]){json_get_text(job, "user"), "", rest});
}

static void draw_jobs(struct top *top, const json_t *reply, const char *heading,
                      void (*draw_job)(struct top *top, const json_t *job))
{
    size_t i;
    json_t *job;

    top->row++;
    draw_row(top, A_REVERSE, (const char *const[]){"USER", "GPUS", heading});
    json_array_foreach(json_get(reply, "jobs"), i, job)
        draw_job(top, job);
}

static void draw_screen(struct top *top)
{
    size_t i;
    json_t *item;
    erase();
    top->row = 0;
    draw(top, A_NORMAL, "tpool top: %s (q quits)",
         top->client.lost ? "the daemon is away" : top->client.path);
    if (json_get(top->status, "drain")) {
        AUTO_FREE char *drain = format_drain(json_get(top->status, "drain"));
        draw(top, A_BOLD, "%s", drain);
    }
    top->row++;
    json_array_foreach(json_get(top->status, "pools"), i, item)
        draw_pool(top, item);
    json_array_foreach(json_get(top->status, "resources"), i, item) {
        AUTO_FREE char *line = format_resource(item);
        if (json_get_number(item, "total") + json_get_number(item, "used") > 0)
            draw(top, A_NORMAL, "%s", line);
    }
    AUTO_FREE char *next = format_next(top->status);
    if (*next)
        draw(top, A_NORMAL, "%s", next);
    draw_jobs(top, top->running, "      ID POOL           PID    TIME     CPU  MEMORY  RUNNING",
              draw_running);
    if (json_array_size(json_get(top->queued, "jobs")) > 0)
        draw_jobs(top, top->queued, "      ID POOL       QUEUED FOR", draw_queued);
    refresh();
}

static json_t *list_jobs(struct top *top, const char *state)
{
    return client_try_call(&top->client, json_pack("{sssssiso*}", "op", "list", "state", state,
                                                   "limit", LINES, "shared", json_true()));
}

static void sample(struct top *top)
{
    if (top->client.lost)
        client_try_reconnect(&top->client);
    json_decref(TAKE(top->status));
    json_decref(TAKE(top->running));
    json_decref(TAKE(top->queued));
    if (top->client.lost)
        return;
    top->status = client_try_call(&top->client, json_pack("{ss}", "op", "status"));
    top->running = list_jobs(top, "running");
    top->queued = shows_all(top) ? list_jobs(top, "queued") : NULL;

    size_t i;
    json_t *pool;
    json_array_foreach(json_get(top->status, "pools"), i, pool) {
        const char *name = json_get_text(pool, "name");
        if (!json_get(top->samples, name))
            json_object_set_new(top->samples, name, json_array());
        json_t *samples = json_get(top->samples, name);
        json_object_set_new(pool, "at", json_real(clock_seconds(CLOCK_MONOTONIC)));
        json_array_append(samples, pool);
        if (json_array_size(samples) > SAMPLES_MAX)
            json_array_remove(samples, 0);
    }
}

static void watch(struct top *top, double interval)
{
    for (double next = 0;;) {
        if (clock_seconds(CLOCK_MONOTONIC) >= next) {
            sample(top);
            next = clock_seconds(CLOCK_MONOTONIC) + interval;
        }
        draw_screen(top);
        timeout(poll_timeout(next));
        if (getch() == 'q' || !isatty(STDIN_FILENO))
            return;
    }
}

int view_top(struct invocation *invocation)
{
    expect_no_words(invocation);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        fail(invocation, EXIT_USAGE, "top needs a terminal; try tpool status");
    struct top top = {.client = client_open(invocation), .samples = json_object()};
    json_decref(client_call(&top.client, "hello", NULL, 0));

    setlocale(LC_CTYPE, "");
    top.unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    /* The archive's ncurses knows only /usr/share/terminfo. */
    setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo", false);
    initscr();
    cbreak();
    noecho();
    curs_set(0);
    if (colour_is_wanted() && start_color() == OK && use_default_colors() == OK)
        for (short colour = COLOR_RED; colour <= COLOR_WHITE; colour++)
            init_pair(colour, colour, -1);
    watch(&top, invocation->options.interval
                    ? fmax(json_number_value(invocation->options.interval), 0.05)
                    : 1);
    endwin();

    client_close(&top.client);
    json_decref(top.samples);
    json_decref(top.status);
    json_decref(top.running);
    json_decref(top.queued);
    return EXIT_SUCCESS;
}
