#include "worker/launcher.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/shell.h"
#include "base/text.h"
#include "worker/identity.h"

bool launcher_is_srun(const char *launcher)
{
    for (const char *at = launcher; at && (at = strstr(at, "srun")); at++)
        if ((at == launcher || strchr(" /", at[-1])) && strchr(" \t", at[4]))
            return true;
    return false;
}

/* In the daemon's PATH, because the job's is its submitter's to choose. */
static char *find_program(const char *name, size_t size)
{
    AUTO_FREE char *path = xasprintf("%s:" ROOT_PATH, getenv("PATH") ? getenv("PATH") : "");
    char *rest = path;

    for (const char *directory; (directory = strtok_r(rest, ":", &rest));) {
        AUTO_FREE char *file = xasprintf("%s/%.*s", directory, (int)size, name);
        if (*file == '/' && access(file, X_OK) == 0)
            return TAKE(file);
    }
    return NULL;
}

/* To srun a lone colon starts another part of the job, so such words go through a shell. */
static void hide_colons(struct buffer *argv)
{
    AUTO_BUFFER struct buffer script = {0};
    bool any = false;

    FOR_EACH_STRING(word, argv)
        any = any || strcmp(word, ":") == 0;
    if (!any)
        return;
    FOR_EACH_STRING(word, argv) {
        buffer_add_text(&script, script.size ? " " : "exec ");
        text_quote(&script, word);
    }
    buffer_resize(argv, 0);
    buffer_printf_string(argv, "/bin/sh");
    buffer_printf_string(argv, "-c");
    buffer_add_string(argv, script.data);
}

/* The job's words reach the launcher as parameters, so the shell never reads them. */
int launcher_wrap(const char *launcher, struct buffer *argv, char **why)
{
    AUTO_BUFFER struct buffer script = {0};
    size_t size;
    const char *name = shell_first_program(launcher, &size);

    if (shell_names_program(name, size) && !memchr(name, '/', size)) {
        AUTO_FREE char *file = find_program(name, size);
        if (!file)
            return explain(why, -ENOENT, "the launcher's program %.*s is not in the daemon's PATH",
                           (int)size, name);
        buffer_add(&script, launcher, (size_t)(name - launcher));
        text_quote(&script, file);
        launcher = name + size;
    }
    buffer_printf(&script, "%s \"$@\"", launcher);
    if (launcher_is_srun(script.data))
        hide_colons(argv);

    struct buffer words = *argv;
    *argv = (struct buffer){0};
    buffer_add_string(argv, "/bin/sh");
    buffer_add_string(argv, "-c");
    shell_exec_last(argv, script.data);
    buffer_add(argv, "", 1);
    buffer_add_string(argv, "launcher");
    buffer_add(argv, words.data, words.size);
    buffer_free(&words);
    return 0;
}
