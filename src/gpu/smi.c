#include "gpu/smi.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sys/stat.h>

#include "base/account.h"
#include "base/text.h"
#include "base/units.h"

#define DEADLINE 20
#define REAP_PAUSE_MS 2
#define CELLS_MAX 7
#define CARDS_QUERY                                                                                \
    "--query-gpu=index,uuid,memory.total,memory.used,utilization.gpu,compute_mode,name"
#define CSV "--format=csv,noheader,nounits"
#define LOST "Unable to determine the device handle"
/* WSL has it where systemd's PATH does not lead. */
#define WSL_PROGRAM "/usr/lib/wsl/lib/nvidia-smi"
#define BUSY_MIN 80
/* A CUDA context alone takes more than this, and an idle MPS server less. */
#define COMPUTING_MIN (100 * (int64_t)MIB)

bool gpu_program_computes(const struct gpu_program *program, const struct card *card)
{
    return program->draws ? program->memory > MAX(card->busy >= BUSY_MIN ? 0 : card->memory / 4,
                                                  1024 * (int64_t)MIB)
                          : program->memory < 0 || program->memory >= COMPUTING_MIN;
}

void smi_stop(const struct smi *smi)
{
    pid_t pid = smi->pid;
    if (pid > 0)
        kill(-pid, SIGKILL);
}

static int spawn(struct smi *smi, const char *const words[3], int output)
{
    char *const *argv =
        (char *const *)(const char *const[]){"nvidia-smi", words[0], words[1], words[2], NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    int error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv, environ);
    if (error == ENOENT)
        error = posix_spawn(&pid, WSL_PROGRAM, &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    smi->pid = error ? 0 : pid;
    return -error;
}

static bool reap(struct smi *smi, int *status)
{
    if (smi->pid > 0 && waitpid(smi->pid, status, WNOHANG) != 0)
        smi->pid = 0;
    return smi->pid == 0;
}

/* Reads until the process has exited, and gives its status; or -1, once it has had to be killed. */
static int collect(struct smi *smi, int fd, struct buffer *out)
{
    double deadline = clock_seconds(CLOCK_MONOTONIC) + DEADLINE;
    struct pollfd input = {fd, .events = POLLIN};
    int status = 0;

    while (out->size < MIB && clock_seconds(CLOCK_MONOTONIC) < deadline) {
        if (poll(&input, 1, input.fd < 0 ? REAP_PAUSE_MS : 100) > 0)
            input.fd = buffer_read(out, fd, 64 * KIB) > 0 ? fd : -1;
        else if (reap(smi, &status))
            return status;
    }
    smi_stop(smi);
    for (int i = 0; i < 50 && !reap(smi, &status); i++)
        poll(NULL, 0, REAP_PAUSE_MS);
    return -1;
}

/* One that cannot even be killed is the last until it has gone. */
static int run(struct smi *smi, const char *const words[3], struct buffer *out)
{
    int ends[2], status;

    if (!reap(smi, &status))
        return explain(&smi->failure, -EBUSY, "nvidia-smi hangs, and cannot be killed");
    if (pipe2(ends, O_CLOEXEC) < 0)
        return explain(&smi->failure, -EIO, "nvidia-smi cannot be run: %s", strerror(errno));

    AUTO_CLOSE int input = ends[0];
    int r = spawn(smi, words, ends[1]);
    close(ends[1]);
    smi->is_missing = r == -ENOENT;
    if (r < 0)
        return r == -ENOENT
                   ? explain(&smi->failure, r, "nvidia-smi is not on the daemon's PATH")
                   : explain(&smi->failure, r, "nvidia-smi cannot be run: %s", strerror(-r));
    status = collect(smi, input, out);
    if (status < 0)
        return out->size >= MIB
                   ? explain(&smi->failure, -EIO, "nvidia-smi has printed more than 1 MiB")
                   : explain(&smi->failure, -EIO, "nvidia-smi has not answered in %d s", DEADLINE);
    AUTO_BUFFER struct buffer line = {0};
    text_escape(&line, buffer_text(out), MIN(strcspn(buffer_text(out), "\n"), 200));
    return status == 0
               ? 0
               : explain(&smi->failure,
                         strstr(buffer_text(out), LOST) ||
                                 strstr(buffer_text(out), "No devices were found")
                             ? -ENODEV
                             : -EIO,
                         "nvidia-smi has failed%s%s", line.size ? ": " : "", buffer_text(&line));
}

/* What is not known is written in brackets, as [N/A] and [Not Supported] are; and then NAN. */
static bool read_cell(const char *cell, double *number)
{
    *number = NAN;
    return *cell == '[' || strcmp(cell, "N/A") == 0 ||
           (parse_number(cell, number) == 0 && *number < 0x1p31);
}

static int64_t bytes_of(double mebibytes, int64_t unknown)
{
    return isnan(mebibytes) ? unknown : (int64_t)(mebibytes * MIB);
}

static bool take_card(struct smi *smi, char *const cells[])
{
    double index, memory, used, busy;
    char name[16];

    if (!read_cell(cells[0], &index) || !read_cell(cells[2], &memory) ||
        !read_cell(cells[3], &used) || !read_cell(cells[4], &busy))
        return false;
    snprintf(name, sizeof(name), "%.0f", isnan(index) ? (double)smi->cards.count : index);
    struct card *card = cards_find(&smi->cards, name) ? NULL : cards_add(&smi->cards, name);
    if (card) {
        snprintf(card->uuid, sizeof(card->uuid), "%s", *cells[1] == '[' ? "" : cells[1]);
        snprintf(card->model, sizeof(card->model), "%s", *cells[6] == '[' ? "" : cells[6]);
        card->is_exclusive = strstr(cells[5], "Exclusive");
        for (size_t i = 1; i < CELLS_MAX; i++)
            card->is_lost |=
                *cells[i] == '[' && (strstr(cells[i], "reset") || strstr(cells[i], "lost") ||
                                     strstr(cells[i], "Error"));
        card->memory = bytes_of(memory, 0);
        card->memory_used = bytes_of(used, -1);
        card->busy = busy;
    }
    return true;
}

static bool take_program(struct smi *smi, char *const cells[])
{
    double pid, memory;

    if (!read_cell(cells[1], &pid) || !read_cell(cells[2], &memory))
        return false;
    struct gpu_program *program = APPEND(smi->programs, smi->program_count);
    *program =
        (struct gpu_program){.pid = isnan(pid) ? 0 : (pid_t)pid, .memory = bytes_of(memory, -1)};
    snprintf(program->uuid, sizeof(program->uuid), "%s", cells[0]);

    AUTO_FREE char *process = xasprintf("/proc/%d", program->pid);
    AUTO_USER_ENTRY struct user_entry user = {0};
    struct stat found;
    if (stat(process, &found) < 0)
        return true;
    if (user_entry_read(found.st_uid, &user) == 0 && user.name)
        snprintf(program->user, sizeof(program->user), "%s", user.name);
    else
        snprintf(program->user, sizeof(program->user), "%u", found.st_uid);
    return true;
}

/* Nothing is quoted, so the last cell is the one that may hold a comma. `card` may be NULL. Gives
 * -ENODEV if there is word of a lost card; it then has taken the rows of any others. */
static int ask(struct smi *smi, const char *query, const char *card, size_t width,
               bool (*take)(struct smi *smi, char *const cells[]))
{
    AUTO_BUFFER struct buffer out = {0};
    AUTO_FREE char *option = card ? xasprintf("--id=%s", card) : NULL;
    int r = run(smi, (const char *const[]){query, CSV, option}, &out);
    bool lacks_card = r == -ENODEV || strstr(buffer_text(&out), LOST);

    for (char *rest = out.data, *line; r == 0 && rest && (line = strtok_r(rest, "\r\n", &rest));) {
        char *cells[CELLS_MAX];
        size_t count = 0;
        if (strstr(line, LOST))
            continue;
        for (; line && count < width; count++) {
            cells[count] = count + 1 < width ? strsep(&line, ",") : line;
            cells[count] += strspn(cells[count], " ");
        }
        if (count == 1 && strncmp(cells[0], "No running", 10) == 0)
            continue;
        if (count < width || !take(smi, cells))
            r = explain(&smi->failure, -EIO, "nvidia-smi has given a line that makes no sense");
    }
    return lacks_card ? -ENODEV : r;
}

/* One lost card may make it fail for all, so those that it has not listed are asked one by one. */
static void find_lost(struct smi *smi, const struct cards *known)
{
    struct cards all = {0};

    for (const struct card *card = known->items; card < known->items + known->count; card++) {
        const char *id = strchr(card->uuid, '?') || !*card->uuid ? card->name : card->uuid;
        if (!cards_find(&smi->cards, id))
            ask(smi, CARDS_QUERY, id, CELLS_MAX, take_card);
        const struct card *now = cards_find(&smi->cards, id);
        all.items[all.count] = now ? *now : *card;
        all.items[all.count++].is_lost |= !now;
    }
    if (all.count >= smi->cards.count)
        smi->cards = all;
    if (smi->cards.count > 0)
        free(TAKE(smi->failure));
}

/* Only the long report says which programs draw: a "Type" with a G follows their "Process ID". */
static void find_drawing(struct smi *smi)
{
    AUTO_BUFFER struct buffer out = {0};
    long pid = 0;

    if (run(smi, (const char *const[]){"--query", "--display=PIDS", NULL}, &out) < 0)
        free(TAKE(smi->failure));
    for (char *rest = out.data, *line; rest && (line = strtok_r(rest, "\n", &rest));) {
        const char *label = line + strspn(line, " \t"), *value = strchr(label, ':');
        if (value && strncmp(label, "Process ID", 10) == 0)
            pid = strtol(value + 1, NULL, 10);
        for (size_t i = 0; value && strncmp(label, "Type", 4) == 0 && i < smi->program_count; i++)
            smi->programs[i].draws |= smi->programs[i].pid == pid && strchr(value, 'G');
    }
}

static void read_programs(struct smi *smi)
{
    static const char query[] = "--query-compute-apps=gpu_uuid,pid,used_memory,process_name";
    int r = ask(smi, query, NULL, 4, take_program);

    if (r == -ENODEV && smi->failure) {
        for (const struct card *card = smi->cards.items; card < smi->cards.items + smi->cards.count;
             card++)
            if (!card->is_lost)
                ask(smi, query, card->uuid, 4, take_program);
        free(TAKE(smi->failure));
    }
    if (!smi->failure && smi->program_count > 0)
        find_drawing(smi);
}

void smi_read(struct smi *smi, const struct cards *known)
{
    free(TAKE(smi->failure));
    free(TAKE(smi->programs));
    smi->program_count = smi->cards.count = 0;

    int r = ask(smi, CARDS_QUERY, NULL, CELLS_MAX, take_card);
    if (r == -ENODEV || (r == 0 && smi->cards.count < known->count))
        find_lost(smi, known);
    else if (r < 0)
        smi->cards.count = 0;
    if (smi->cards.count > 0)
        read_programs(smi);
    else if (!smi->failure)
        explain(&smi->failure, 0, "nvidia-smi has listed no GPU");
}
