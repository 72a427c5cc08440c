#include "cli/job.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include "base/program.h"
#include "base/shell.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/keeper.h"
#include "wire/journal.h"
#include "wire/spec.h"
#include "wire/tty_modes.h"

/* For the first bytes of a pipe's writer, which started when this process did. */
#define INPUT_PATIENCE_MS 200

static json_t *environment(const struct invocation *invocation)
{
    json_t *env = json_object();
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (!equals || equals == *variable)
            continue;
        AUTO_FREE char *name = xstrndup(*variable, (size_t)(equals - *variable));
        if (!json_object_get(env, name) &&
            json_object_set_new(env, name, json_from_text(equals + 1)) < 0)
            fail(invocation, EXIT_REFUSED,
                 "a job cannot get the variable %s, whose name is not UTF-8; unset it", name);
    }
    return env;
}

json_t *job_directory(const struct invocation *invocation)
{
    if (json_get(invocation->request, "cwd"))
        return json_incref(json_get(invocation->request, "cwd"));
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!cwd)
        fail(invocation, EXIT_REFUSED, "cannot tell the current directory: %s", strerror(errno));
    return json_from_text(cwd);
}

void job_add_context(const struct invocation *invocation, json_t *request)
{
    json_t *directory = job_directory(invocation);
    mode_t mask = umask(0);
    umask(mask);
    json_object_set_new(request, "cwd", directory);
    json_object_set_new(request, "env", environment(invocation));
    json_object_set_new(request, "umask", json_sprintf("%03o", mask));
}

void job_add_window(json_t *request)
{
    struct winsize window = {0};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !window.ws_row; fd++)
        ioctl(fd, TIOCGWINSZ, &window);
    if (window.ws_row)
        json_object_update_new(
            request, json_pack("{sisi}", "tty_rows", window.ws_row, "tty_columns", window.ws_col));
}

void job_add_terminal(json_t *request)
{
    json_object_set_new(request, "tty", json_true());
    job_add_window(request);
    json_object_set_new(request, "tty_modes", tty_modes_read(STDIN_FILENO));
}

/* A job that waits for others may run in a directory that they make. */
static void check_directory(const struct invocation *invocation)
{
    const json_t *request = invocation->request;
    AUTO_BUFFER struct buffer path = {0};
    struct stat found;

    if (json_to_bytes(json_get(request, "cwd"), &path) < 0 || json_get(request, "after") ||
        json_get(request, "after_any") || json_get(request, "after_failure") ||
        invocation->options.after_each)
        return;
    int error = stat(path.data, &found) < 0 ? errno : S_ISDIR(found.st_mode) ? 0 : ENOTDIR;
    if (error)
        fail(invocation, EXIT_USAGE, "--cwd %s: %s", path.data, strerror(error));
}

void job_check_options(const struct invocation *invocation)
{
    const json_t *timeout = json_get(invocation->request, "timeout");

    check_directory(invocation);
    if (timeout && json_get(invocation->request, "warn_signal") &&
        json_get_number(invocation->request, "warn_before") >= json_number_value(timeout))
        fail(invocation, EXIT_USAGE, "the duration of --warn must be shorter than --timeout");
}

void job_add_input(struct invocation *invocation)
{
    const char *path = invocation->options.input;
    if (!path)
        return;
    AUTO_BUFFER struct buffer data = {0};
    int r = strcmp(path, "-") == 0 ? buffer_read_all(&data, STDIN_FILENO, JSON_STDIN_MAX)
                                   : buffer_read_file(&data, AT_FDCWD, path, JSON_STDIN_MAX);
    if (r == -EFBIG)
        fail(invocation, EXIT_REFUSED,
             "the input is larger than 2 MiB; have the job read the file itself");
    if (r < 0)
        fail(invocation, EXIT_REFUSED, "cannot read %s: %s", path, strerror(-r));
    /* Escapes could make text longer than a line may be, but base64 cannot. */
    json_object_set_new(invocation->request, "stdin",
                        data.size > JSON_LINE_MAX / 8
                            ? json_base64(data.data, data.size)
                            : json_from_bytes(buffer_text(&data), data.size));
}

/* Input may be meant for the job, or for a loop around this command, so it is neither read nor
 * passed over. A pipe that stays silent may be one that a program has left open. */
void job_check_unread_input(const struct invocation *invocation, const char *cause)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    struct stat file;
    int unread = 0;

    if (invocation->options.input || fstat(STDIN_FILENO, &file) < 0 || S_ISCHR(file.st_mode))
        return;
    if (poll(&input, 1, INPUT_PATIENCE_MS) == 0)
        say("%s, so it does not get this input; pass that on with --stdin -, or give </dev/null",
            cause);
    else if (ioctl(STDIN_FILENO, FIONREAD, &unread) == 0 && unread != 0)
        fail(invocation, EXIT_USAGE,
             "%s, so it would not get this input; pass that on with --stdin -, or give </dev/null",
             cause);
}

json_t *job_shell(const struct invocation *invocation)
{
    const char *text = invocation->options.shell;
    json_t *words = json_array();
    wordexp_t split;

    if (text && strchr(text, '/') && access(text, F_OK) == 0) {
        json_array_append_new(words, json_from_text(text));
    } else if (text) {
        if (wordexp(text, &split, WRDE_NOCMD | WRDE_UNDEF) != 0 || split.we_wordc == 0)
            fail(invocation, EXIT_USAGE,
                 "--shell needs a shell and any options, such as 'bash -o pipefail', not \"%s\"",
                 text);
        /* The -c is added anyway. */
        for (size_t i = 0; i < split.we_wordc; i++)
            if (i + 1 < split.we_wordc || strcmp(split.we_wordv[i], "-c") != 0)
                json_array_append_new(words, json_from_text(split.we_wordv[i]));
        wordfree(&split);
    }
    return words;
}

void job_check_program(const struct invocation *invocation, char **words, int count)
{
    const char *program = count == 1 ? words[0] : "";

    if (!strpbrk(program, " \t\n|<>;&"))
        return;
    AUTO_JSON json_t *directory = job_directory(invocation);
    AUTO_BUFFER struct buffer path = {0};
    if (*program != '/')
        json_to_bytes(directory, &path);
    /* Of a path with a placeholder, only the directory can be checked. */
    buffer_printf(&path, "/%.*s", (int)strcspn(program, "{"), program);
    AUTO_FREE char *found = program_find(getenv("PATH") ? getenv("PATH") : "", program, false);
    if (!found && access(path.data, F_OK) < 0)
        fail(invocation, EXIT_USAGE,
             "there is no program named \"%.*s\"; for shell text, put -c before it",
             (int)text_prefix_size(program, 100), program);
}

bool job_add_work(struct invocation *invocation, char **words, int count)
{
    const char *text = invocation->options.command;
    bool payload = json_object_get(invocation->request, "payload");
    if (payload && (text || count > 0))
        fail(invocation, EXIT_USAGE, "give a payload or a command, not both");
    if (invocation->options.shell && !text)
        fail(invocation, EXIT_USAGE, "--shell needs -c");
    if (!text)
        job_check_program(invocation, words, count);

    AUTO_JSON json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_from_text(words[i]));
    if (count > 0)
        json_object_set(invocation->request, text ? "parameters" : "argv", list);
    if (text)
        json_object_update_new(
            invocation->request,
            json_pack("{soso}", "command", json_from_text(text), "shell", job_shell(invocation)));
    return payload || text || count > 0;
}

void job_join_batch(json_t *request, const char *label)
{
    if (!json_get(request, "labels"))
        json_object_set_new(request, "labels", json_array());
    json_array_append_new(json_get(request, "labels"), json_string(label));
    json_object_set_new(request, "batch", json_string(label));
}

/* Keys that start with the time fall together in the store's index. */
json_t *job_transient_key(void)
{
    return json_pack("{sosb}", "key",
                     json_sprintf("tpool-%jx-%016" PRIx64, (uintmax_t)time(NULL), random_bits()),
                     "transient", true);
}

void job_describe(struct invocation *invocation)
{
    json_t *request = invocation->request;
    job_check_options(invocation);
    if (!job_add_work(invocation, invocation->words, invocation->word_count))
        fail(invocation, EXIT_USAGE, "give a command, -c 'SHELL TEXT' or --payload JSON");
    if (!json_object_get(request, "payload") || json_get(request, "handler"))
        job_add_context(invocation, request);
    job_add_input(invocation);
    if (json_get(request, "tty"))
        job_add_terminal(request);
    if (!json_get(request, "key"))
        json_object_update_new(request, job_transient_key());
}

void job_tell_of_reply(const struct invocation *invocation, const json_t *reply)
{
    const json_t *request = invocation->request;
    const char *option = json_get(request, "transient") ? "unique" : "key";

    if (json_get_bool(reply, "duplicate") && json_get(request, option))
        say("job %" PRId64
            " already has --%s \"%s\", so no new job is made, and that one stands for it",
            json_get_integer(reply, "id"), option, json_get_text(request, option));
}

static void add_word(struct buffer *words, const json_t *word)
{
    json_to_bytes(word, words);
    buffer_add(words, "", 1);
}

static void add_words(struct buffer *words, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        add_word(words, json_array_get(list, i));
}

static _Noreturn void become_job(const json_t *request)
{
    struct order order = {0};
    struct buffer *words = &order.parts[PART_ARGV];
    AUTO_JSON json_t *variables = json_copy(json_get(request, "env"));
    char error[NOTE_TEXT_SIZE];
    sigset_t none;

    json_object_update(variables, json_get(request, "set_env"));
    variables_add(variables, &order.parts[PART_ENV]);
    json_to_bytes(json_get(request, "cwd"), &order.parts[PART_CWD]);
    json_to_bytes(json_get(request, "stdin"), &order.parts[PART_INPUT]);
    if (json_get(request, "timeout")) {
        buffer_add_string(words, "timeout");
        buffer_add_string(words, "--kill-after=10");
        add_word(words, json_sprintf("%f", json_get_number(request, "timeout")));
    }
    add_words(words, json_get(request, "argv"));
    if (json_get(request, "command")) {
        add_words(words, json_get(request, "shell"));
        if (json_array_size(json_get(request, "shell")) == 0)
            shell_add_default(words);
        buffer_add_string(words, "-c");
        add_word(words, json_get(request, "command"));
        buffer_add_string(words, "sh");
        add_words(words, json_get(request, "parameters"));
    }
    if (!json_get(request, "foreground") || json_get(request, "stdin"))
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    int status = become_command(&order, error);
    say("%s", error);
    _exit(status);
}

int job_run_here(const json_t *request, const json_t *refusal)
{
    int status;

    if (json_get(request, "stdout_path") || json_get(request, "stderr_path")) {
        say("the queue is full, and a job with --output or --error cannot run here in its stead");
        return EXIT_RUN_FAILED;
    }
    say("%s, so the job runs here", json_get_text(refusal, "message"));
    pid_t pid = fork();
    if (pid == 0)
        become_job(request);
    if (pid < 0 || waitpid(pid, &status, 0) < 0) {
        say("cannot run the job here: %s", strerror(errno));
        return EXIT_RUN_FAILED;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}
