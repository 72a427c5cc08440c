/* What a worker is given to do. */
#pragma once

#include "config/config.h"

struct assignment {
    struct config *config; /* the worker takes a reference */
    const struct pool_config *pool;
    unsigned slot;
    int64_t id; /* 0 if it is only to start the handler */
    uint32_t attempt;
    /* NULL, or what it holds of the budget: {"granted":{RESOURCE:AMOUNT...},"cores":[NUMBER...],
     * "devices":[NAME...],"minors":[NUMBER or null...]}, with a minor for each of those GPUs. */
    char *holding;
    /* NULL unless jobs hold GPUs: {"all":"NAME,NAME...","held":[[NAME,UUID]...]}. */
    char *other_gpus;
    bool is_followed;    /* so the pool's `max_output` does not hold */
    unsigned batch_slot; /* from 1, among its batch's running jobs; 0 stands for `slot` + 1 */
    double auto_memory;  /* what `--memory auto` means to the pool's launcher, if it has one */
    bool is_foreground;
    bool is_trial;         /* of the handler, which gets no job */
    const char *user_name; /* under which the daemon knows the job's user, or NULL */
};

enum ending {
    ENDING_OUTCOME,   /* to be recorded */
    ENDING_UNSTARTED, /* nothing of the job ran; the outcome's error, if any, is what to put right
                       */
    ENDING_NO_USER,   /* the same, because its user's account is gone or cannot be looked up */
    ENDING_NO_PLACE,  /* the same, because its directory is away */
    ENDING_LEFT,      /* it runs on, for the next daemon */
};
