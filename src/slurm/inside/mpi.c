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

/* The libraries that a program needs are named near its start. */
static void read_start(const char *file, struct buffer *start)
{
    struct stat found;
    AUTO_CLOSE int fd =
        file && stat(file, &found) == 0 && S_ISREG(found.st_mode) && (found.st_mode & 0111)
            ? open(file, O_RDONLY | O_CLOEXEC)
            : -1;

    buffer_resize(start, 0);
    if (fd >= 0)
        buffer_read(start, fd, 64 * KIB);
}

static bool has(const struct buffer *bytes, const char *text)
{
    return memmem(buffer_text(bytes), bytes->size, text, strlen(text));
}

static char *find_program(const char *word)
{
    return strchr(word, '/') ? xstrdup(word) : program_find(search_path(), word, false);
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

/* The program may stand behind one such as env or time, in shell text, or in a script that starts
 * no ranks itself. */
static char *find_library(char **words, const char *program)
{
    AUTO_BUFFER struct buffer start = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer names = {0};
    char *library = NULL;

    read_start(program, &start);
    if (strncmp(buffer_text(&start), "#!", 2) == 0)
        buffer_add_text(&text, start.data);
    else if (start.size > 0)
        library = library_of(program);
    while (*++words)
        buffer_printf(&text, " %s", *words);
    if (!has(&text, "mpirun") && !has(&text, "mpiexec"))
        list_split(buffer_text(&text), " \t\n;&|\"'", &names);
    FOR_EACH_STRING(name, &names) {
        AUTO_FREE char *file = library ? NULL : find_program(name);
        read_start(file, &start);
        if (has(&start, "libmpi") && strncmp(start.data, "#!", 2) != 0)
            library = library_of(file);
    }
    return library;
}

/* It is beside the library or the interpreter, or else Debian's name tells whose it is. Open MPI's
 * is libmpi.so.40. */
static char *find_launcher(const char *library, const char *program)
{
    AUTO_FREE char *copy = library || program ? xstrdup(library ? library : program) : NULL;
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

    AUTO_FREE char *program = find_program(call->words[0]);
    AUTO_BUFFER struct buffer start = {0};

    /* Open MPI will not start even one rank by itself in a step. */
    read_start(tasks == 1 ? program : NULL, &start);
    if ((tasks == 1 && !has(&start, "libmpi.so.4")) || (kind && strcmp(kind, "none") == 0))
        return;
    library = find_library(call->words, program);
    for (char **word = call->words; *word; word++)
        is_wanted |= library || is_mpi4py(*word);
    if (!is_wanted)
        return;

    AUTO_FREE char *launcher = find_launcher(library, program);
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
