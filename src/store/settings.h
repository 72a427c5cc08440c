/*
 * What the store keeps beside jobs: pools, users, limits, estimates and a drain. The loop saves
 * them, with writes that nothing waits for. They are read at the start.
 */
#pragma once

#include "store/store.h"
#include "wire/estimates.h"

/* Without settings, the pool is forgotten. */
void settings_save_pool(struct store *store, const char *name, bool paused, const char *settings);
/* Adds the pool's stored settings, and tells whether it is paused. */
bool settings_read_pool(struct db *db, const char *name, struct buffer *settings);

void settings_save_name(struct store *store, uint32_t uid, const char *name);
/* For the caller to free; or NULL. */
char *settings_read_name(struct db *db, uint32_t uid);
/* Moves all that the store has of the user to a uid that no account has, and gives that. */
uint32_t settings_retire_user(struct db *db, uint32_t uid);
void settings_save_usage(struct store *store, const struct user_usage *usage);
/* For each user who has had a job. The caller frees the array. */
size_t settings_read_usages(struct db *db, struct user_usage **usages);

void settings_save_estimate(struct store *store, const struct run_estimate *estimate);
/* Keeps the latest so many. */
void settings_forget_estimates(struct store *store, int64_t kept);
/* Oldest first, for the caller to free. */
size_t settings_read_estimates(struct db *db, struct run_estimate **estimates);

struct stored_limit {
    uint32_t uid;
    char *label;
    size_t most; /* 0 removes the limit */
    bool for_batch, by_admin;
};

void settings_save_limit(struct store *store, const struct stored_limit *limit);
/* All limits; or only those of batches that have no job left and began before `over_before`. The
 * caller frees all. */
size_t settings_read_limits(struct db *db, double over_before, struct stored_limit **limits);

struct drain {
    bool is_on;
    double by; /* NAN if no job may start */
    bool requeues;
    char *message; /* or NULL */
};

void settings_save_drain(struct store *store, const struct drain *drain);
/* The caller frees the message. */
struct drain settings_read_drain(struct db *db);

/* Clients may be following the jobs from this id up. */
void settings_save_watched_from(struct store *store, int64_t id);
