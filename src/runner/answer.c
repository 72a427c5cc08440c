#include "runner/answer.h"

#include <errno.h>
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "wire/journal.h"

#define QUOTED_BYTES 40

static int check(const json_t *answer, int64_t id, char **why)
{
    const json_t *error = json_get(answer, "error");
    if (!json_is_object(answer))
        return explain(why, -EINVAL, "it is not a JSON object");
    if (json_get_bool(answer, "ready") && !json_get(answer, "id"))
        return 0;
    if (json_get_integer(answer, "id") != id)
        return explain(why, -EINVAL, "its \"id\" is not %" PRId64, id);
    if (!error && !json_object_get(answer, "result") && !json_object_get(answer, "progress"))
        return explain(why, -EINVAL, "it has neither \"result\" nor \"error\"");
    if (error && !json_is_string(error))
        return explain(why, -EINVAL, "its \"error\" is not a string");
    return 0;
}

/* One that is too long becomes a string with its start. Quoting at most doubles that. */
static char *progress_text(const json_t *progress)
{
    AUTO_FREE char *text = json_printed(progress);
    if (strlen(text) < NOTE_TEXT_SIZE)
        return TAKE(text);

    const char *start = text + json_is_string(progress);
    AUTO_JSON json_t *cut =
        json_sprintf("%.*s...", (int)text_prefix_size(start, NOTE_TEXT_SIZE / 2 - 8), start);
    return json_printed(cut);
}

enum answer_kind answer_parse(const char *line, size_t size, int64_t id, char **text)
{
    AUTO_JSON json_t *answer = NULL;
    AUTO_FREE char *why = NULL;
    AUTO_BUFFER struct buffer out = {0};

    if (json_parse(line, size, &answer, &why) < 0 || check(answer, id, &why) < 0) {
        text_escape(&out, line, MIN(size, QUOTED_BYTES));
        *text = xasprintf("the handler's answer is not valid: %s (it begins: %s)", why, out.data);
        return ANSWER_INVALID;
    }
    if (!json_get(answer, "id")) {
        *text = xstrdup("the handler has said that it is ready, and no more");
        return ANSWER_READY;
    }
    if (json_get(answer, "error")) {
        *text = xstrdup(json_get_text(answer, "error"));
        return json_is_true(json_get(answer, "final")) ? ANSWER_FINAL_ERROR : ANSWER_ERROR;
    }
    if (!json_object_get(answer, "result")) {
        *text = progress_text(json_object_get(answer, "progress"));
        return ANSWER_PROGRESS;
    }
    json_print(&out, json_object_get(answer, "result"));
    *text = buffer_take(&out);
    return ANSWER_RESULT;
}
