#include "slurm/inside/mpi.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/process.h"
#include "base/program.h"
#include "slurm/inside/supervisor.h"
#include "slurm/variables.h"

static const char *search_path(void)
{
    return getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin";
}

/* The MPI library that the file loads, by way of any others; or NULL. */
static char *library_of(const char *file)
{
    AUTO_BUFFER struct buffer list = {0};

    process_output(
        (const char *const[]){"/bin/sh", "-c", "exec ldd \"$0\" 2> /dev/null", file, NULL}, &list);
    for (char *rest = list.data, *line; rest && (line = strtok_r(rest, "\n", &rest));) {
        const char *path = strstr(line, "=> /");
        if (path && (strstr(line, "\tlibmpi.so") || strstr(line, "\tlibmpich.so")))
            return xstrndup(path + 3, strcspn(path + 3, " "));
    }
    return NULL;
}

static bool is_mpi4py(const char *word)
{
    AUTO_BUFFER struct buffer script = {0};

    if (strlen(word) > 3 && strcmp(word + strlen(word) - 3, ".py") == 0)
        buffer_read_file(&script, AT_FDCWD, word, 4 * MIB);
    const char *text = script.size ? buffer_text(&script) : word;
    return strstr(text, "import mpi4py") || strstr(text, "from mpi4py") ||
           strncmp(word, "mpi4py", 6) == 0;
}

/* It is beside the library, or else Debian's name tells whose it is. Open MPI's is libmpi.so.40. */
static char *find_launcher(const char *library)
{
    AUTO_FREE char *copy = library ? xstrdup(library) : NULL;
    AUTO_FREE char *beside = copy ? xasprintf("%s/../bin/mpiexec", dirname(copy)) : NULL;

    if (beside && access(beside, X_OK) == 0)
        return TAKE(beside);
    char *named =
        library ? program_find(search_path(),
                               strstr(library, "libmpi.so.4") ? "mpiexec.openmpi" : "mpiexec.mpich",
                               false)
                : NULL;
    return named ? named : program_find(search_path(), "mpiexec", false);
}

void mpi_add_launcher(const struct call *call, int tasks, struct buffer *words)
{
    const char *kind = call_option(call, "mpi");
    bool is_wanted = kind;
    AUTO_FREE char *library = NULL;

    if (tasks == 1 || (kind && strcmp(kind, "none") == 0))
        return;
    /* The program may stand behind one such as env or time, which then comes before any option. */
    for (char **word = call->words; *word && word < call->words + 4 && !library; word++) {
        AUTO_FREE char *file =
            strchr(*word, '/') ? xstrdup(*word) : program_find(search_path(), *word, false);
        library = word == call->words || (file && access(file, X_OK) == 0)
                      ? library_of(file ? file : *word)
                      : NULL;
        is_wanted |= library || is_mpi4py(*word);
    }
    if (!is_wanted)
        return;

    AUTO_FREE char *launcher = find_launcher(library);
    AUTO_FREE char *self = helper_path(SLURM_PROGRAM);
    if (!launcher)
        die("the tasks are MPI ranks, and there is no mpiexec to start them; put it on PATH, or give --mpi=none for copies that are on their own");
    for (const char *const *option = (const char *const[]){"output", "error", NULL}; *option;
         option++)
        if (call_option(call, "label") ||
            (call_option(call, *option) && strstr(call_option(call, *option), "%t")))
            die("--label and %%t cannot be honoured for MPI ranks, whose output mpiexec gathers");
    buffer_add_string(words, launcher);
    buffer_add_string(words, "-n");
    buffer_printf_string(words, "%d", tasks);
    buffer_add_string(words, self);
    buffer_add_string(words, SUPERVISE_RANK);
}

void mpi_export_settings(void)
{
    static const char *const settings[][2] = {
        {"HYDRA_LAUNCHER", "fork"},
        {"HYDRA_RMK", "user"},
        {"I_MPI_HYDRA_BOOTSTRAP", "fork"},
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_hwloc_base_binding_policy", "none"},
        {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
        {"PRTE_MCA_hwloc_default_binding_policy", "none"},
        {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        setenv(settings[i][0], settings[i][1], false);
}

int mpi_rank(void)
{
    return (int)variable_number("OMPI_COMM_WORLD_RANK", variable_number("PMI_RANK", 0));
}
