#include "cli/programs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/program.h"
#include "base/shell.h"

#define TIMES_MAX 1000
#define SCRIPT_ENDINGS " .bash .jl .js .lua .m .php .pl .py .r .R .rb .sh .ts "

/* The PATH that the job had is not shown, so the caller's stands for it. */
static double modified_at(const json_t *job, const char *word, bool is_program, json_t *times)
{
    AUTO_BUFFER struct buffer path = {0};
    struct stat status;

    if (*word != '/' && (!is_program || strchr(word, '/'))) {
        json_to_bytes(json_get(job, "cwd"), &path);
        buffer_add_text(&path, "/");
    }
    buffer_add_text(&path, word);
    if (json_object_size(times) == TIMES_MAX)
        json_object_clear(times);
    if (!json_get(times, path.data)) {
        AUTO_FREE char *found =
            strchr(path.data, '/') ? xstrdup(path.data)
                                   : program_find(getenv("PATH") ? getenv("PATH") : "", word, true);
        bool exists = found && stat(found, &status) == 0 && S_ISREG(status.st_mode);
        json_object_set_new_nocheck(
            times, path.data,
            json_real(exists ? (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9
                             : 0));
    }
    return json_get_number(times, path.data);
}

/* A script that is the job's item is what it works on. */
static bool is_script(const json_t *job, const char *word)
{
    const char *ending = strrchr(word, '.');
    AUTO_JSON json_t *text = json_from_text(word);

    return ending && shell_is_among(SCRIPT_ENDINGS, ending, strlen(ending)) &&
           !json_equal(text, json_get(json_get(job, "columns"), "item"));
}

static bool has_changed(const json_t *job, const char *word, bool is_program, json_t *times)
{
    return *word && (is_program || is_script(job, word)) &&
           modified_at(job, word, is_program, times) > json_get_number(job, "started_at");
}

char *programs_find_changed(const json_t *job, json_t *times)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!json_get(job, "started_at"))
        return NULL;
    for (size_t i = 0; i < json_array_size(json_get(job, "argv")); i++) {
        buffer_resize(&text, 0);
        json_to_bytes(json_array_get(json_get(job, "argv"), i), &text);
        if (has_changed(job, buffer_text(&text), i == 0, times))
            return buffer_take(&text);
    }

    buffer_resize(&text, 0);
    json_to_bytes(json_get(job, "command"), &text);
    bool is_program = true;
    for (const char *at = buffer_text(&text); *at; at += *at != '\0') {
        AUTO_FREE char *word = xstrndup(at, strcspn(at, " \t\n;&|()<>'\"`"));
        if (has_changed(job, word, is_program, times))
            return TAKE(word);
        at += strlen(word);
        is_program = (*at && strchr("\n;&|(`", *at)) ||
                     (is_program && *at != '>' && *at != '<' &&
                      (!*word || strchr(word, '=') ||
                       shell_is_among(" do else env exec if nice then time ", word, strlen(word))));
    }
    return NULL;
}
