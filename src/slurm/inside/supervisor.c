#include "slurm/inside/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/process.h"
#include "base/program.h"
#include "base/text.h"
#include "slurm/call.h"
#include "slurm/inside/directory.h"
#include "slurm/inside/mpi.h"
#include "slurm/inside/signals.h"
#include "slurm/inside/step.h"
#include "slurm/inside/streams.h"
#include "slurm/variables.h"

/* For so long, what the script leaves may finish, such as the tee of `exec > >(tee log)`. */
#define LEFTOVERS_PATIENCE 1.0

/* Where programs in /tmp may not run, the script is a file in memory. */
static char *keep_script(const struct buffer *script)
{
    char *path = directory_add_file("slurm_script", script, 0700);
    int fd = access(path, X_OK) == 0 ? -1 : memfd_holding(script->data, script->size);

    if (fd >= 0)
        explain(&path, 0, "/proc/%d/fd/%d", getpid(), fd);
    return path;
}

static void give_tmpdir(void)
{
    AUTO_FREE char *own = directory_path(JOB_TMPDIR);
    const char *named = getenv("TMPDIR");
    AUTO_CLOSE int made =
        named && *named == '/' && !directory_holds(named) ? make_directories(named) : -1;

    variable_give("SLURM_TMPDIR", own);
    if (made < 0 || variable_is_given("TMPDIR"))
        variable_give("TMPDIR", own);
}

static void keep_environment(void)
{
    AUTO_BUFFER struct buffer all = {0};

    buffer_add_strings(&all, environ);
    free(directory_add_file(JOB_ENVIRONMENT, &all, 0600));
    free(directory_add_file(JOB_STEP_COUNT, &(struct buffer){0}, 0600));
}

static void set_input(void)
{
    const char *pattern = getenv(OWN_INPUT);
    AUTO_CLOSE int fd = streams_open_file(pattern ? pattern : "none", -1, 0, O_RDONLY);

    if (fd >= 0)
        dup2(fd, STDIN_FILENO);
}

/* A job finds these commands even if its submitter named sbatch by its path, or passed on no PATH.
 */
static void extend_path(const char *links, const char *srun)
{
    const char *path = getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin";
    AUTO_FREE char *found = program_find(path, "srun", false);

    if (!found || !is_same_file(found, srun))
        variable_export("PATH", "%s:%s", links, path);

    /* A login shell's profile sets PATH anew, and bash reads BASH_ENV after that. */
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, "shopt -q login_shell && PATH=");
    text_quote(&text, links);
    buffer_add_text(&text, ":$PATH\n");
    const char *own = getenv("BASH_ENV");
    if (own && *own && !variable_is_given("BASH_ENV")) {
        buffer_add_text(&text, ". ");
        text_quote(&text, own);
    }
    buffer_add_text(&text, "\ntrue\n");
    AUTO_FREE char *file = directory_add_file("bash-env", &text, 0600);
    variable_give("BASH_ENV", file);
}

static void send_mail(void)
{
    const char *requeued = getenv("SLURM_RESTART_COUNT") ? getenv(OWN_ON_REQUEUE) : NULL;
    const char *text = requeued ? requeued : getenv(OWN_ON_BEGIN);
    pid_t pid;

    if (text &&
        posix_spawn(&pid, "/bin/sh", NULL, NULL,
                    (char *const *)(const char *const[]){"sh", "-c", text, NULL}, environ) == 0)
        waitpid(pid, NULL, 0);
}

static _Noreturn void become(const char *program, const char *name, char **argv,
                             const sigset_t *mask)
{
    variable_export("SLURM_TASK_PID", "%d", getpid());
    if (strcmp(argv[0], SUPERVISE_SRUN) == 0 && *program == '/')
        variable_export(OWN_SRUN, "%d", getpid());
    sigprocmask(SIG_SETMASK, mask, NULL);
    argv[0] = (char *)program;
    if (getenv(OWN_LOGIN)) {
        AUTO_BUFFER struct buffer words = {0};
        buffer_add_string(&words, "bash");
        buffer_add_string(&words, "-lc");
        buffer_add_string(&words, "exec \"$0\" \"$@\"");
        buffer_add_strings(&words, argv);
        execv("/bin/bash", buffer_strings(&words));
    }
    execvp(program, argv);

    int error = errno;
    const char *cause = error == ENOENT ? program_explain(program, true) : NULL;
    say("error: cannot run %s: %s", name, cause ? cause : strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

/* The daemon and the terminal signal all the job's processes. Only what was sent to a waiting srun,
 * which its keeper queues, has to be passed on. */
static int await(pid_t child)
{
    const char *warning = getenv(OWN_WARNING);
    bool for_shell = warning && *warning == 'B';
    struct signalfd_siginfo came;
    sigset_t awaited;
    int status;

    sigfillset(&awaited);
    /* sigwait() would unblock the warning, and the daemon warns only processes that block or catch
     * it. */
    AUTO_CLOSE int signals = signalfd(-1, &awaited, SFD_CLOEXEC);
    for (pid_t ended; (ended = waitpid(-1, &status, signals < 0 ? 0 : WNOHANG)) != child;) {
        if (ended > 0 || read(signals, &came, sizeof(came)) <= 0)
            continue;
        if (came.ssi_signo == SUPERVISOR_WARNING && warning)
            signals_send(getpid(), for_shell, (int)strtol(warning + (for_shell ? 2 : 0), NULL, 10));
        else if (came.ssi_code == SI_QUEUE)
            kill(child, (int)came.ssi_signo);
    }
    double until = clock_seconds(CLOCK_MONOTONIC) + LEFTOVERS_PATIENCE;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (ended == 0 &&
            (poll(&(struct pollfd){signals, POLLIN, 0}, 1, poll_timeout(until)) <= 0 ||
             read(signals, &came, sizeof(came)) <= 0))
            break;
    return status;
}

int supervise(int argc, char **argv)
{
    bool is_script = argc > 2 && strcmp(argv[1], SUPERVISE_SCRIPT) == 0;
    bool is_salloc = argc > 2 && strcmp(argv[1], SUPERVISE_SALLOC) == 0;
    AUTO_BUFFER struct buffer script = {0};
    sigset_t all, mask;

    if (argc > 2 && strcmp(argv[1], SUPERVISE_RANK) == 0)
        step_become_task(mpi_rank(), argv + 2);
    if (!getenv("TPOOL_JOB_ID") || argc < 3 ||
        (!is_script && !is_salloc && strcmp(argv[1], SUPERVISE_SRUN) != 0))
        die("this is for tpoold to run; `tpool slurm` prints where sbatch and its kin are");
    if (is_script && buffer_read_all(&script, STDIN_FILENO, JSON_STDIN_MAX) < 0)
        die("cannot read the batch script");

    AUTO_FREE char *links = helper_path(SLURM_COMMANDS);
    AUTO_FREE char *srun = xasprintf("%s/srun", links);
    directory_make();
    AUTO_FREE char *program =
        is_script ? keep_script(&script) : xstrdup(is_salloc ? argv[2] : srun);
    variables_export_job();
    give_tmpdir();
    extend_path(links, srun);
    keep_environment();
    if (is_script)
        set_input();
    send_mail();

    sigfillset(&all);
    sigdelset(&all, SIGTSTP);
    sigdelset(&all, SIGTTIN);
    sigdelset(&all, SIGTTOU);
    sigprocmask(SIG_BLOCK, &all, &mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child == 0)
        become(program, is_script ? "the batch script" : program,
               argv + 1 + (is_script || is_salloc), &mask);
    if (child < 0)
        die("cannot start a process: %s", strerror(errno));
    /* A signal for the whole job that came before the child existed would be lost. */
    if (sigpending(&all) == 0 && sigismember(&all, SIGTERM))
        kill(child, SIGTERM);

    int status = await(child);
    process_signal_descendants(getpid(), SIGKILL);
    directory_remove();
    if (WIFSIGNALED(status))
        die_of_signal(WTERMSIG(status));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}
