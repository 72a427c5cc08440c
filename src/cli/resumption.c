#include "cli/resumption.h"

#include <fts.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/record.h"
#include "cli/selector.h"

const struct flag resume_flags[] = {
    {"resume", 0, "LABEL", "run only what has not succeeded under this label", &value_text, NULL},
    {"reads", 0, "PATH", "with --resume, run again if this file has changed", &value_paths,
     "reads"},
    {"makes", 0, "PATH", "with --resume, run again if this file is missing", &value_paths, "makes"},
    {"force", 0, NULL, "with --resume, run again in any case", NULL, NULL},
    {"dry-run", 0, NULL, "print what would run, and run nothing", NULL, NULL},
    {0},
};

static json_t *take_member(json_t *object, const char *name)
{
    json_t *member = json_incref(json_get(object, name));

    json_object_del(object, name);
    return member;
}

struct resumption resumption_new(struct invocation *invocation)
{
    bool resumes = invocation->options.resume || invocation->options.key;
    bool names_files = false;
    struct resumption resumption = {
        invocation,
        json_pack("{sIso*so*so*}", "call", (json_int_t)(random_bits() >> 12) + 1, "resume",
                  resumes ? json_true() : NULL, "force",
                  invocation->options.force ? json_true() : NULL, "keep_failure",
                  invocation->options.key ? json_true() : NULL),
        take_member(invocation->request, "reads"),
        .makes = take_member(invocation->request, "makes")};

    for (size_t i = 0; i < json_array_size(invocation->deferred); i++)
        names_files |= flag_at(invocation->command,
                               (size_t)json_integer_value(
                                   json_array_get(json_array_get(invocation->deferred, i), 0)))
                           ->type == &value_paths;
    if (!resumes &&
        (names_files || resumption.reads || resumption.makes || invocation->options.force))
        fail(invocation, EXIT_USAGE, "--reads, --makes and --force need --resume LABEL");
    if (invocation->options.resume &&
        (invocation->options.key || json_get(invocation->request, "key") ||
         json_get(invocation->request, "unique")))
        fail(invocation, EXIT_USAGE, "--resume cannot go with --key or --unique");
    return resumption;
}

void resumption_free(struct resumption *resumption)
{
    json_decref(resumption->members);
    json_decref(resumption->reads);
    json_decref(resumption->makes);
    json_decref(resumption->id_columns);
}

/* A relative path is that of the job. */
static char *full_path(const struct resumption *resumption, const json_t *job, const json_t *given)
{
    AUTO_JSON json_t *here = job_directory(resumption->invocation);
    AUTO_BUFFER struct buffer name = {0};
    struct buffer path = {0};

    json_to_bytes(given, &name);
    if (*name.data != '/')
        json_to_bytes(json_get(job, "cwd") ? json_get(job, "cwd") : here, &path);
    buffer_printf(&path, "/%s", name.data);
    return path.data;
}

static double change_time(const struct stat *status)
{
    return (double)status->st_ctim.tv_sec + (double)status->st_ctim.tv_nsec / 1e9;
}

/* A link anywhere in the path may have been pointed at other files. */
static double last_link_change(const char *path)
{
    AUTO_FREE char *start = xstrdup(path);
    struct stat link;
    double last = 0;

    for (char *end = start + strlen(start); end > start; end = strrchr(start, '/')) {
        *end = '\0';
        if (lstat(start, &link) == 0 && S_ISLNK(link.st_mode))
            last = larger(last, change_time(&link));
    }
    return last;
}

/*
 * The time of the last change to any of the files, or below a directory among them. That of the
 * inode counts, since `mv` and `cp -p` keep the other. What is missing has changed now,
 * unless the job has files to make, and so may have used it up.
 */
static double last_change(const struct resumption *resumption, const json_t *job,
                          const json_t *paths)
{
    double last = 0;

    for (size_t i = 0; i < json_array_size(paths); i++) {
        AUTO_FREE char *path = full_path(resumption, job, json_array_get(paths, i));
        if (access(path, F_OK) < 0 && !json_get(job, "makes") && !resumption->makes)
            return clock_seconds(CLOCK_REALTIME);
        last = larger(last, last_link_change(path));

        FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL, NULL);
        for (const FTSENT *entry; tree && (entry = fts_read(tree));)
            last = entry->fts_info == FTS_NS ? last : larger(last, change_time(entry->fts_statp));
        if (tree)
            fts_close(tree);
    }
    return last;
}

static bool is_any_missing(const struct resumption *resumption, const json_t *job,
                           const json_t *paths)
{
    bool is_missing = false;

    for (size_t i = 0; i < json_array_size(paths) && !is_missing; i++) {
        AUTO_FREE char *path = full_path(resumption, job, json_array_get(paths, i));
        is_missing = access(path, F_OK) < 0;
    }
    return is_missing;
}

/* The same words may mean other files in another directory, and only the user can tell. */
static void adopt_directory(const struct invocation *invocation, const char *label, json_t *here,
                            json_t *there)
{
    AUTO_BUFFER struct buffer own = {0};
    AUTO_BUFFER struct buffer stored = {0};

    json_to_bytes(here, &own);
    json_to_bytes(there, &stored);
    if (!is_same_file(own.data, stored.data))
        fail(
            invocation, EXIT_REFUSED,
            "the batch \"%s\" is in %s, and this is %s; to go on with it, run this there; to start a new one here, give another %s",
            label, stored.data, own.data, invocation->options.key ? "--key" : "label");
    json_object_set(invocation->request, "cwd", there);
}

void resumption_recall(struct resumption *resumption, struct client *client, const char *label,
                       json_t *id_columns)
{
    const struct invocation *invocation = resumption->invocation;
    json_t *here = json_get(invocation->request, "cwd");
    AUTO_JSON json_t *reply =
        client_ask(client, "recall", "{sssOsO*ss*}", "label", label, "id_columns", id_columns,
                   "directory", here, "key", invocation->options.key);
    json_t *there = json_get(reply, "directory");

    if (here && there && !json_equal(here, there)) {
        adopt_directory(invocation, label, here, there);
        json_decref(reply);
        reply = client_ask(client, "recall", "{sssOss*}", "label", label, "id_columns", id_columns,
                           "key", invocation->options.key);
    }
    json_decref(id_columns);
    resumption->id_columns = json_incref(json_get(reply, "id_columns"));
    resumption->last_number = json_get_integer(reply, "last_number");
}

static void check_awaited(const struct invocation *invocation, const json_t *label)
{
    const json_t *labels = json_get(invocation->request, "labels");
    bool is_own = invocation->options.resume && json_is_string(label) &&
                  strcmp(json_string_value(label), invocation->options.resume) == 0;

    for (size_t i = 0; i < json_array_size(labels); i++)
        is_own |= json_equal(label, json_array_get(labels, i));
    if (is_own)
        fail(
            invocation, EXIT_USAGE,
            "given again, this batch would wait for itself, since it has the label \"%s\"; wait for the label of the step before",
            json_string_value(label));
}

void resumption_look(struct resumption *resumption, struct client *client, bool shares_directory)
{
    json_t *request = resumption->invocation->request;
    double finished_at = client_resolve_labels(client, request);

    for (const char *const *field = (const char *const[]){"after", "after_any", NULL};
         *field && resumption->invocation->options.resume; field++)
        for (size_t i = 0; i < json_array_size(json_get(request, *field)); i++)
            check_awaited(resumption->invocation,
                          json_get(json_array_get(json_get(request, *field), i), "label"));

    if (json_get(resumption->members, "resume"))
        resumption->changed_at = larger(
            finished_at, shares_directory ? last_change(resumption, NULL, resumption->reads) : 0);
}

void resumption_describe(const struct resumption *resumption, json_t *job)
{
    AUTO_JSON json_t *reads = take_member(job, "reads");
    double now = clock_seconds(CLOCK_REALTIME);
    /* With a directory of its own, a job has other files under the same names. */
    double changed_at =
        larger(larger(resumption->changed_at, last_change(resumption, job, reads)),
               json_get(job, "cwd") ? last_change(resumption, job, resumption->reads) : 0);

    AUTO_JSON json_t *makes = take_member(job, "makes");

    json_object_update(job, resumption->members);
    if (changed_at > 0)
        json_object_set_new(job, "changed_at", json_real(changed_at));
    if (is_any_missing(resumption, job, makes) ||
        is_any_missing(resumption, job, resumption->makes))
        json_object_set_new(job, "missing_at", json_real(now));
}

void resumption_print(const json_t *job, const json_t *reply)
{
    AUTO_FREE char *line = record_raw_command(job);
    AUTO_FREE char *escaped = isatty(STDOUT_FILENO) ? text_escaped(line) : NULL;

    if (!json_get_bool(reply, "duplicate"))
        printf("%s%s%s\n", escaped ? escaped : line, json_get(reply, "cause") ? "  # " : "",
               json_get_text(reply, "cause"));
}
