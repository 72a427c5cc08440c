/* The environment by which a job learns of itself, and by which its submitter instructs it. */
#pragma once

#include "base/json.h"

/* For the supervisor, from the submitter. */
#define OWN_PREFIX "TPOOL_SLURM_"
#define OWN_INPUT OWN_PREFIX "INPUT"       /* the pattern of --input */
#define OWN_WARNING OWN_PREFIX "WARNING"   /* [B:]NUMBER, from --signal */
#define OWN_ON_BEGIN OWN_PREFIX "ON_BEGIN" /* shell text */
#define OWN_ON_REQUEUE OWN_PREFIX "ON_REQUEUE"
#define OWN_LOGIN OWN_PREFIX "LOGIN" /* the script is to have the user's login environment */
/* For srun, from the supervisor. */
#define OWN_JOB OWN_PREFIX "JOB"   /* the id of the job that the SLURM_ variables describe */
#define OWN_SRUN OWN_PREFIX "SRUN" /* the pid of the srun that is the whole job */
#define OWN_DIRECTORY OWN_PREFIX "DIRECTORY" /* see inside/directory.h */
#define OWN_GPUS                                                                                   \
    OWN_PREFIX "GPUS" /* the job's or the task's, as the variable that shows them has them */
/* For a rank, from srun: those of the step, and how many of them each task sees. */
#define OWN_STEP_GPUS OWN_PREFIX "STEP_GPUS"
#define OWN_TASK_GPUS OWN_PREFIX "TASK_GPUS"
#define OWN_GPU_TASKS OWN_PREFIX "GPU_TASKS" /* so many tasks in a row see the same */
#define OWN_STEPS OWN_PREFIX "STEPS" /* in a task: the directory for the steps that it starts */

void variable_put(json_t *variables, const char *name, const char *format, ...) PRINTF(3, 4);
void variable_export(const char *name, const char *format, ...) PRINTF(2, 3);
/* Exports it with the daemon's mark, so that a job which this one submits does not get it. */
void variable_give(const char *name, const char *value);
/* Whether it has the value that it was given so. */
bool variable_is_given(const char *name);
int64_t variable_number(const char *name, int64_t otherwise);

/* Takes from this process's environment all that describes a job around it. */
void variables_forget_job(void);
/* Exports those that are known only once a job runs. */
void variables_export_job(void);

/*
 * Reads the value of --export. Adds the variables that it names to the object, and tells whether
 * all others are passed on too.
 */
bool variables_choose(const char *export, json_t *variables);
