#include "worker/launcher.h"

#include <errno.h>

#include "base/paths.h"
#include "base/program.h"
#include "base/shell.h"
#include "base/text.h"
#include "wire/order.h"
#include "worker/identity.h"

/* The default of its KillWait. */
#define SLURMS_GRACE 30.0

bool launcher_is_srun(const char *launcher)
{
    for (const char *at = launcher; at && (at = strstr(at, "srun")); at++)
        if ((at == launcher || strchr(" /", at[-1])) && strchr(" \t", at[4]))
            return true;
    return false;
}

bool launcher_is_guarded(const struct pool_config *pool)
{
    return pool->launcher && pool->user.name && !pool->handler;
}

/* In the daemon's PATH, because the job's is its submitter's to choose. tpoold's own srun leads to
 * no cluster, and is passed over. */
static char *find_program(const char *name, char **why)
{
    AUTO_FREE char *path = xasprintf("%s:" ROOT_PATH, getenv("PATH") ? getenv("PATH") : "");

    for (char *rest = path, *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *file = program_find(directory, name, true);
        AUTO_FREE char *real = file ? realpath(file, NULL) : NULL;
        if (real && strcmp(basename(real), SLURM_PROGRAM) != 0)
            return TAKE(file);
    }
    explain(why, 0, "the launcher's program %s is not in the daemon's PATH", name);
    return NULL;
}

int launcher_find_slurm(struct buffer *out, char **why)
{
    for (const char *const *name =
             (const char *const[]){"scancel", "scontrol", "squeue", "srun", NULL};
         *name; name++) {
        AUTO_FREE char *file = find_program(*name, why);
        if (!file)
            return -ENOENT;
        buffer_printf(out, "%.*s%s", (int)(strrchr(file, '/') - file), file, name[1] ? ":" : "");
    }
    return 0;
}

int launcher_resolve(const char *text, struct buffer *out, char **why)
{
    size_t size;
    const char *name = shell_first_program(text, &size);

    if (shell_names_program(name, size) && !memchr(name, '/', size)) {
        AUTO_FREE char *word = xstrndup(name, size);
        AUTO_FREE char *file = find_program(word, why);
        if (!file)
            return -ENOENT;
        buffer_add(out, text, (size_t)(name - text));
        text_quote(out, file);
        text = name + size;
    }
    buffer_add_text(out, text);
    return 0;
}

/* To srun a lone colon starts another part of the job, so such words go through a shell. */
static void add_without_colons(struct buffer *argv, const struct buffer *words)
{
    AUTO_BUFFER struct buffer script = {0};
    bool any = false;

    FOR_EACH_STRING(word, words) {
        any = any || strcmp(word, ":") == 0;
        buffer_add_text(&script, script.size ? " " : "exec ");
        text_quote(&script, word);
    }
    if (any)
        shell_add_words(argv, script.data);
    else
        buffer_add(argv, words->data, words->size);
}

/*
 * Later options win, and all of them over variables. The time has only the margin that kill_grace
 * needs, since a timeout is often the most that the partition allows. runner/cluster.c has the
 * script.
 */
static void add_srun_options(const struct pool_config *pool, struct buffer *script)
{
    buffer_printf(script,
                  " --job-name=tpool-$TPOOL_JOB_ID"
                  " ${TPOOL_CPUS:+--cpus-per-task=$TPOOL_CPUS}"
                  " $([ ${TPOOL_GPUS:-0} = 0 ] || echo --gpus=$TPOOL_GPUS)"
                  " ${TPOOL_MEMORY:+--mem=$(((TPOOL_MEMORY + 1023) / 1024))K}"
                  " ${TPOOL_TIMEOUT:+--time=$(((TPOOL_TIMEOUT + %.0f + 59) / 60))} %s"
                  " --ntasks=1 --export=ALL --input=all --output=all --error=all"
                  " \"${BASH:-/bin/sh}\" ${BASH:+--norc -p} -c \"$" NODE_SCRIPT "\" job \"$PWD\"",
                  MAX(pool->kill_grace - SLURMS_GRACE, 0),
                  pool->cluster_options ? pool->cluster_options : "");
}

/* The job's words reach the launcher as parameters, so the shell never reads them. */
int launcher_wrap(const struct pool_config *pool, struct buffer *argv, char **why)
{
    static const char restorer[] = SHELL_WORDS "\0eval \"$TPOOL_ENV\"; exec \"$@\"\0job";
    AUTO_BUFFER struct buffer script = {0};
    int r = launcher_resolve(pool->cluster ? "exec srun" : pool->launcher, &script, why);

    if (r < 0)
        return r;
    if (pool->cluster)
        add_srun_options(pool, &script);
    buffer_add_text(&script, " \"$@\"");

    AUTO_BUFFER struct buffer words = *argv;
    *argv = (struct buffer){0};
    /* dash would drop the functions that the job's environment has for bash. */
    if (pool->cluster) {
        shell_add_default(argv);
        buffer_add_string(argv, "-c");
        buffer_add_string(argv, script.data);
    } else {
        shell_add_words(argv, script.data);
    }
    buffer_add_string(argv, "launcher");
    if (launcher_is_guarded(pool))
        buffer_add(argv, restorer, sizeof(restorer));
    if (launcher_is_srun(script.data))
        add_without_colons(argv, &words);
    else
        buffer_add(argv, words.data, words.size);
    return 0;
}
