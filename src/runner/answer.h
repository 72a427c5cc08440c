/* The line with which a handler answers a job. */
#pragma once

#include "base/util.h"

enum answer_kind {
    ANSWER_RESULT,      /* the text is JSON */
    ANSWER_ERROR,       /* the text is the handler's */
    ANSWER_FINAL_ERROR, /* the same, and the job is not to be retried */
    ANSWER_PROGRESS,    /* the text is JSON that fits a note, and the answer is still to come */
    ANSWER_READY,
    ANSWER_INVALID, /* the text says what is wrong with the line */
};

/* The caller frees *text. */
enum answer_kind answer_parse(const char *line, size_t size, int64_t id, char **text);
