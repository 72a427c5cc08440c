/*
 * tpoold.conf. Loading reads a file and looks up names, so it is not for the event loop. A loaded
 * config never changes, and any thread that holds a reference may read it.
 *
 * Problems are added to `problems`, a line each, as `FILE:LINE: what is wrong`.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/machine.h"
#include "pool/policy.h"
#include "wire/needs.h"

#define POOL_NAME_MAX 32
#define DEFAULT_POOL "default"
#define SECTION_KEYS_MAX 40
#define GPUS_MAX 64

enum sync_mode {
    SYNC_FULL,
    SYNC_NORMAL,
};

enum on_stop {
    STOP_LEAVE,
    STOP_DRAIN,
    STOP_CANCEL,
};

enum show_jobs {
    SHOW_OWN,
    SHOW_ALL,
};

enum confine {
    CONFINE_CPUS = 1,
    CONFINE_GPUS = 2,
};

/* Who is asking, as the kernel tells it. */
struct caller {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    bool admin;               /* root, or the daemon's own user */
    char ulimit_out_of_reach; /* the letter of one that the daemon cannot give a job, or 0 */
};

/* What was written for a key, and where. Line 0 is not in the file. */
struct setting {
    char *text;
    int line;
};

struct account {
    const char *name; /* NULL if none was named */
    id_t id;
};

struct allow_list {
    const char *text; /* NULL lets everyone in */
    uid_t *users;
    size_t user_count;
    gid_t *groups;
    size_t group_count;
};

struct variables {
    const char *text;
    struct buffer strings; /* NAME=VALUE */
};

struct daemon_config {
    struct setting settings[SECTION_KEYS_MAX];
    const char *socket;
    const char *state_dir;
    struct account socket_group;
    double tick;
    enum sync_mode sync;
    enum on_stop on_stop;
    double keep_finished;
    double keep_usage;
    enum show_jobs show_jobs;
    int64_t max_finished;
    int64_t max_total_output;
    int64_t max_total_input;
    int64_t max_jobs_per_user;
    unsigned log_level;
};

struct machine_config {
    struct setting settings[SECTION_KEYS_MAX];
    double cpus;
    double memory;
    struct gpu_list {
        bool is_auto;
        struct buffer names; /* strings */
    } gpus;
    const char *gpu_variable;
    unsigned skip_busy_gpus;
    unsigned confine;
    struct cpu_threads threads; /* with CONFINE_CPUS */
};

/* The GPUs that the budget has now, which may have been found since the config was loaded. */
struct gpu_sizes {
    bool is_known; /* false until they have first been looked for */
    size_t count;
    int64_t memory[GPUS_MAX]; /* 0 if it is not known */
};

struct pool_config {
    struct setting settings[SECTION_KEYS_MAX];
    char name[POOL_NAME_MAX + 1];
    struct policy policy;
    double timeout; /* never above max_timeout */
    double max_timeout;
    double kill_grace;
    double linger; /* INFINITY is `never`, so not at all */
    int64_t max_output;
    int64_t nice;
    struct account user;
    struct allow_list allow;
    const char *handler;
    unsigned ready; /* its handler says when it has loaded */
    double start_timeout;
    int64_t max_jobs_per_worker;
    unsigned cluster; /* Slurm; `launcher` is then srun */
    const char *cluster_options;
    const char *launcher, *cancel_command;
    const char *overflow;
    const char *on_failure, *on_finish;
    struct variables env;
    const char *cwd;
    int64_t retries;
    struct needs needs;
    double max_load; /* these three are 0 if they are off */
    double min_free_memory;
    double start_interval;
};

/* For all of a user's jobs together. A cap of INFINITY is none. */
struct user_rules {
    double max_running, max_cpus, max_memory, max_gpus;
    double share;
};

enum config_flag {
    CONFIG_OPTIONAL = 1, /* there need be no file */
    CONFIG_LENIENT = 2,  /* a user or group that does not exist stands for nobody */
};

struct user_config {
    struct setting settings[SECTION_KEYS_MAX];
    char *name; /* "" for every user, or a user's, or "@" and a group's */
    int line;
    id_t id;
    struct user_rules rules; /* NAN for what it does not set; minus a share of the GPUs */
};

struct config {
    _Atomic unsigned references;
    char *path;
    struct daemon_config daemon;
    struct machine_config machine;
    json_t *resources;         /* counts by name */
    struct pool_config *pools; /* the first is the default pool */
    size_t pool_count;
    struct user_config *users;
    size_t user_count;
    struct config *base; /* if it is derived from that: it then owns only its one pool's needs */
    bool lacks_names;    /* some stand for nobody; see CONFIG_LENIENT */
    /* For hooks: the default pool's settings, and the same as far as any user may have them. They
     * own nothing. */
    struct pool_config hooks, plain_hooks;
};

#define AUTO_CONFIG __attribute__((cleanup(config_unref)))

/* These give NULL if there was an error. Warnings are reported either way. */
struct config *config_load(const char *path, unsigned flags, struct buffer *problems);
struct config *config_parse(const char *path, const struct buffer *text, struct buffer *problems);
/* From the settings that the store has of a pool. */
struct config *config_restore(const struct buffer *text, struct buffer *problems);
/* A copy in which one pool has other values. `changes` holds strings: a key, its value, a key... */
struct config *config_amend(const struct config *config, const char *pool,
                            const struct buffer *changes, struct buffer *problems);

/* A config whose one pool is like that of `base`, but is for handlers of a user's own that have
 * these needs. */
FRESH struct config *config_derive(struct config *base, const struct pool_config *pool,
                                   const struct needs *needs);

struct config *config_ref(struct config *config);
void config_unref(struct config **reference);

const struct pool_config *config_find_pool(const struct config *config, const char *name);
/* Whether a job with these needs could ever run in that pool. Without `gpus`, any will do. */
bool config_covers(const struct config *config, const struct gpu_sizes *gpus,
                   const struct pool_config *pool, const struct needs *job,
                   struct refusal *refusal);
/* Whether the two would start different handlers. */
bool config_handlers_differ(const struct pool_config *a, const struct pool_config *b);
bool config_allows(const struct pool_config *pool, const struct caller *caller);
/* Each key comes from the user's own section; or else the last of their groups'; or else [user]. */
struct user_rules config_user_rules(const struct config *config, size_t gpus,
                                    const struct caller *user);
/* Whether a job with these needs could ever run under that user's caps. */
bool config_caps_cover(const struct config *config, const struct gpu_sizes *gpus,
                       const struct caller *user, const struct pool_config *pool,
                       const struct needs *job, struct refusal *refusal);

/* The effective settings, as a valid file. */
void config_print(const struct config *config, struct buffer *out);
/* One pool's, as a valid file on its own: so without `overflow`, which names another. */
void config_print_alone(const struct pool_config *pool, struct buffer *out);

/* Whether anything in it depends on which uid has which name. */
bool config_names_users(const struct config *config);
