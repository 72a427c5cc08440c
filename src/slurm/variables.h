/* The environment by which a job learns of itself, and by which its submitter instructs it. */
#pragma once

#include "base/json.h"

/* For the supervisor, from the submitter. */
#define OWN_PREFIX "TPOOL_SLURM_"
#define OWN_INPUT OWN_PREFIX "INPUT"       /* the pattern of --input */
#define OWN_WARNING OWN_PREFIX "WARNING"   /* [B:]NUMBER, from --signal */
#define OWN_ON_BEGIN OWN_PREFIX "ON_BEGIN" /* shell text */
#define OWN_ON_REQUEUE OWN_PREFIX "ON_REQUEUE"
/* For srun, from the supervisor. */
#define OWN_JOB OWN_PREFIX "JOB"     /* the id of the job that the SLURM_ variables describe */
#define OWN_SRUN OWN_PREFIX "SRUN"   /* the pid of the srun that is the whole job */
#define OWN_STEPS OWN_PREFIX "STEPS" /* a file that has a byte for each step so far */

void variable_put(json_t *variables, const char *name, const char *format, ...) PRINTF(3, 4);
void variable_export(const char *name, const char *format, ...) PRINTF(2, 3);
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
